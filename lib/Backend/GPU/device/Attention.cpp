//===- Attention.cpp - Attention over a cache -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The cache is every key and then every value, each `[context, key heads,
// size]`.
//
//===----------------------------------------------------------------------===//

#include "Device.h"

using namespace scaleloom::gpu;

SL_CONFIG(AttentionConfig, attention);

static constexpr int kWarps = AttentionConfig::kWarps;

/// The host checks this too, but cannot when a captured graph is launched
/// again.
static bool fitsContext(const Arguments &arguments) {
  return arguments.status->position + arguments.extent <= attention.context;
}

static float *getFloats(const Arguments &arguments, int buffer) {
  return reinterpret_cast<float *>(arguments.buffers[buffer]);
}

extern "C" void slPositions(const Arguments &arguments) {
  forEachItem(arguments.extent, [&](uint64_t token) {
    reinterpret_cast<int32_t *>(arguments.buffers[0])[token] =
        arguments.status->position + int32_t(token);
  });
}

/// The last kernel that a call needs for its state.
extern "C" void slAdvance(const Arguments &arguments) {
  if (getThread() != 0)
    return;
  if (fitsContext(arguments))
    arguments.status->position += int32_t(arguments.extent);
  else
    reportFault(arguments, arguments.extent);
}

/// The buffers are the keys, the values and the cache.
extern "C" void slAppendToCache(const Arguments &arguments) {
  const uint64_t width = uint64_t(attention.keyHeads) * attention.headSize;
  forEachItem(fitsContext(arguments) ? arguments.extent * width : 0,
              [&](uint64_t at) {
                float *cached = getFloats(arguments, 2) +
                                arguments.status->position * width + at;
                cached[0] = getFloats(arguments, 0)[at];
                cached[attention.context * width] = getFloats(arguments, 1)[at];
              });
}

static float exponentiate(float x) {
  return approximateExp2(x * attention.scale * 0x1.715476p0F);
}

/// A block takes one head of one token. Its warps share the keys, and each
/// keeps a running softmax. The buffers are the queries, the cache and the
/// result.
extern "C" void slAttention(const Arguments &arguments) {
  constexpr int maxPerLane = AttentionConfig::kMaxHeadSize / kWarpSize;
  const auto size = uint32_t(attention.headSize),
             heads = uint32_t(attention.heads),
             keyHeads = uint32_t(attention.keyHeads);
  auto forEachColumn = [&](auto visit) {
    SL_UNROLL
    for (uint32_t at = 0; at < divideCeil(size, kWarpSize); ++at)
      if (at * kWarpSize + getLane() < size)
        visit(at, at * kWarpSize + getLane());
  };
  float query[maxPerLane], sums[maxPerLane] = {}, largest = -__builtin_inff(),
                           total = 0;
  forEachColumn([&](uint32_t at, uint32_t column) {
    query[at] = getFloats(arguments, 0)[uint64_t(getBlock()) * size + column];
  });

  const int32_t end =
      fitsContext(arguments)
          ? arguments.status->position + int32_t(getBlock() / heads) + 1
          : 0;
  SL_NO_UNROLL
  for (int32_t token = max(end - attention.window, 0) + int32_t(getWarp());
       token < end; token += kWarps) {
    const float *key =
        getFloats(arguments, 1) +
        (uint64_t(token) * keyHeads + getBlock() % heads / (heads / keyHeads)) *
            size;
    const float *value = key + uint64_t(attention.context) * keyHeads * size;
    float score = 0;
    forEachColumn([&](uint32_t at, uint32_t column) {
      score = __builtin_fmaf(query[at], key[column], score);
    });
    score = sumWarp(score);
    const float next = max(largest, score),
                decay = exponentiate(largest - next),
                weight = exponentiate(score - next);
    forEachColumn([&](uint32_t at, uint32_t column) {
      sums[at] = __builtin_fmaf(weight, value[column], sums[at] * decay);
    });
    total = total * decay + weight;
    largest = next;
  }

  auto locate = [&](uint32_t warp, uint32_t column) -> decltype(auto) {
    return atShared<float>(getSharedBase() + (warp * (size + 2) + column) * 4);
  };
  forEachColumn([&](uint32_t at, uint32_t column) {
    locate(getWarp(), column) = sums[at];
  });
  if (getLane() < 2)
    locate(getWarp(), size + getLane()) = getLane() ? total : largest;
  syncThreads();
  for (uint32_t warp = 0; warp < kWarps; ++warp)
    largest = max<float>(largest, locate(warp, size));
  for (uint32_t column = getThread(); column < size; column += launch.threads) {
    float sum = 0, weights = 0;
    for (uint32_t warp = 0; warp < kWarps; ++warp) {
      const float decay = exponentiate(locate(warp, size) - largest);
      sum += decay * locate(warp, column);
      weights += decay * locate(warp, size + 1);
    }
    getFloats(arguments, 2)[uint64_t(getBlock()) * size + column] =
        sum / weights;
  }
}
