//===- Attention.cpp - The position, the cache, and plain attention -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Attention.h"

using namespace scaleloom::gpu;

// NOLINTBEGIN(readability-identifier-naming): Math.cpp has libm's names.
extern "C" float sl_cosf(float x);
extern "C" float sl_sinf(float x);
// NOLINTEND(readability-identifier-naming)

extern "C" void slPositions(const Arguments &arguments) {
  forEachItem(arguments.extent, [&](uint64_t row) {
    reinterpret_cast<uint32_t *>(arguments.buffers[0])[row] =
        Segment::getOwner(arguments, row).getPosition(row);
  });
}

/// Moves the position on by the call's tokens. It runs after every other kernel
/// that reads the position.
extern "C" void slAdvance(const Arguments &arguments) {
  if (getThread() != 0 || attention.isPaged)
    return;
  if (fitsContext(arguments))
    arguments.status->position += int32_t(arguments.extent);
  else
    reportFault(arguments, arguments.extent);
}

/// The buffers are the positions, the frequencies, and a cosine and a sine for
/// each pair of them.
extern "C" void slRopeTurns(const Arguments &arguments) {
  const uint32_t pairs = attention.headSize / 2;
  forEachItem(arguments.extent * pairs, [&](uint64_t at) {
    const int32_t position =
        reinterpret_cast<int32_t *>(arguments.buffers[0])[at / pairs];
    const float angle = float(position) * getFloats(arguments, 1)[at % pairs];
    getFloats(arguments, 2)[2 * at] = sl_cosf(angle);
    getFloats(arguments, 2)[2 * at + 1] = sl_sinf(angle);
  });
}

/// Has a warp write one key or value to the cache.
static void remember(const Arguments &arguments, int buffer, uint32_t row,
                     uint32_t keyHead, bool isValue, const HeadShare &head) {
  const Segment segment = Segment::getOwner(arguments, row);
  const EncodedHead encoded(head, isValue);
  if (fitsContext(arguments))
    encoded.store({arguments, buffer, segment, keyHead},
                  segment.getPosition(row), isValue);
}

/// A warp takes one head of one token. The buffers are the keys, the values and
/// the cache.
extern "C" void slAppendToCache(const Arguments &arguments) {
  auto append = [&](uint64_t item, bool) {
    const uint64_t index = item / 2;
    const float *keys = getFloats(arguments, 0),
                *values = getFloats(arguments, 1),
                *input =
                    (item % 2 ? values : keys) + index * attention.headSize;
    HeadShare head;
    forEachHeadColumn(
        [&](uint32_t at, uint32_t column) { head.values[at] = input[column]; });
    remember(arguments, 2, index / attention.keyHeads,
             index % attention.keyHeads, item % 2, head);
  };
  forEachItem(arguments.extent * 2 * attention.keyHeads, kWarpSize, append);
}

/// A warp takes one head of one token. Keys and values go to the cache, and
/// queries to the result.
extern "C" void slPrepareHeads(const Arguments &arguments) {
  const uint32_t perToken = attention.heads + 2 * attention.keyHeads;
  auto prepare = [&](uint64_t item, bool) {
    const auto row = uint32_t(item / perToken),
               index = uint32_t(item % perToken);
    if (index < attention.heads) {
      float *query =
          getFloats(arguments, getHeadsResultBuffer()) +
          (uint64_t(row) * attention.heads + index) * attention.headSize;
      const HeadShare head =
          prepareHead(arguments, HeadKind::Query, row, index);
      forEachHeadColumn([&](uint32_t at, uint32_t column) {
        query[column] = head.values[at];
      });
      return;
    }
    const bool isValue = index >= attention.heads + attention.keyHeads;
    const uint32_t keyHead = (index - attention.heads) % attention.keyHeads;
    remember(arguments, heads.cacheBuffer, row, keyHead, isValue,
             prepareHead(arguments, isValue ? HeadKind::Value : HeadKind::Key,
                         row, keyHead));
  };
  forEachItem(arguments.extent * perToken, kWarpSize, prepare);
}

/// For any head size. A block takes one head of one token, and its warps share
/// the keys.
extern "C" void slAttention(const Arguments &arguments) {
  using plain_attention::kWarps;
  if (!fitsContext(arguments))
    return;
  const Segment segment =
      Segment::getOwner(arguments, getBlock() / attention.heads);
  const uint32_t size = attention.headSize,
                 position = segment.getPosition(getBlock() / attention.heads);
  const PlainRow row(getFloats(arguments, 0) + uint64_t(getBlock()) * size,
                     {arguments, 1, segment,
                      getBlock() % attention.heads / attention.getGroup()},
                     getWindowStart(position) + getWarp(), position, kWarps);

  auto locate = [&](uint32_t warp, uint32_t column) -> decltype(auto) {
    return atShared<float>(getSharedBase() + (warp * (size + 2) + column) * 4);
  };
  forEachHeadColumn([&](uint32_t at, uint32_t column) {
    locate(getWarp(), column) = row.sums[at];
  });
  if (getLane() < 2)
    locate(getWarp(), size + getLane()) = getLane() ? row.total : row.largest;
  syncThreads();
  float largest = kNoScore;
  for (uint32_t warp = 0; warp < kWarps; ++warp)
    largest = maxScore(largest, locate(warp, size));
  for (uint32_t column = getThread(); column < size; column += launch.threads) {
    float sum = 0, weights = 0;
    for (uint32_t warp = 0; warp < kWarps; ++warp) {
      const float decay = PlainRow::exponentiate(locate(warp, size) - largest);
      sum += decay * locate(warp, column);
      weights += decay * locate(warp, size + 1);
    }
    getFloats(arguments,
              getResultBuffer())[uint64_t(getBlock()) * size + column] =
        sum / addSink(arguments, getBlock() % attention.heads, weights,
                      largest * getScoreFactor());
  }
}
