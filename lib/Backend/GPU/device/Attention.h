//===- Attention.h - What the attention kernels share -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTION_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTION_H

#include "Cache.h"

namespace scaleloom::gpu {

SL_CONFIG(HeadsConfig, heads);

using Floats4 [[clang::ext_vector_type(4)]] = float;

/// The start of a running maximum. It is finite because minus infinity,
/// subtracted from itself, would give NaN.
inline constexpr float kNoScore = -__FLT_MAX__;

inline float maxScore(float a, float b) { return __builtin_fmaxf(a, b); }

/// From a score to the base-2 logarithm of its weight.
inline float getScoreFactor() { return attention.scale * kLog2OfE; }

/// Adds the weight of a head's sink to a row's `total`. `largest` is the score
/// that has the weight 1, times the score factor.
inline float addSink(const Arguments &arguments, uint32_t head, float total,
                     float largest) {
  if (!attention.sinksBuffer)
    return total;
  return total +
         approximateExp2(
             getFloats(arguments, int(attention.sinksBuffer))[head] * kLog2OfE -
             largest);
}

/// The result's buffer, in a kernel whose buffers are the queries, the cache,
/// any sinks and the result.
inline int getResultBuffer() {
  return 2 + attention.isScaled() + (attention.sinksBuffer != 0);
}
/// The result's buffer, in a kernel that has a HeadsConfig.
inline int getHeadsResultBuffer() {
  return heads.cacheBuffer + 1 + attention.isScaled();
}

/// The first key that the token at `position` sees.
inline uint32_t getWindowStart(uint32_t position) {
  return attention.window < attention.context
             ? max(position + 1, attention.window) - attention.window
             : 0;
}

/// Their values are also the numbers of their input buffers.
enum class HeadKind : uint8_t { Query, Key, Value };

/// A whole warp calls this, to apply the norm and RoPE to one head of one row
/// of the call. Every load comes before the norm's sum, so that the warp waits
/// for memory once.
inline HeadShare prepareHead(const Arguments &arguments, HeadKind kind,
                             uint32_t row, uint32_t head) {
  using enum HeadKind;
  auto choose = [&](int forQuery, int forKey, int forValue) {
    const float *query = getFloats(arguments, forQuery),
                *key = getFloats(arguments, forKey),
                *value = getFloats(arguments, forValue);
    return kind == Query ? query : kind == Key ? key : value;
  };
  const uint32_t size = attention.headSize, half = heads.pairs,
                 count = kind == Query ? attention.heads : attention.keyHeads;
  const float *input = choose(0, 1, 2) + (uint64_t(row) * count + head) * size,
              *weights = choose(heads.normsBuffer, heads.normsBuffer + 1,
                                heads.normsBuffer + 1);
  auto weigh = [&](uint32_t column) {
    return heads.normsBuffer ? input[column] * weights[column] : input[column];
  };

  float plain[kMaxColumnsPerLane] = {}, turned[kMaxColumnsPerLane] = {},
        squares = 0;
  forEachHeadColumn([&](uint32_t at, uint32_t column) {
    plain[at] = input[column];
    squares = __builtin_fmaf(plain[at], plain[at], squares);
    turned[at] = weigh(column);
    if (!heads.turnsBuffer || column >= 2 * half)
      return;
    const bool isFirst = heads.isInterleaved ? column % 2 == 0 : column < half;
    const uint32_t distance = heads.isInterleaved ? 1 : half;
    const float *turn = getFloats(arguments, heads.turnsBuffer) +
                        uint64_t(row) * 2 * half +
                        2 * (heads.isInterleaved ? column / 2 : column % half);
    turned[at] = turned[at] * turn[0] +
                 weigh(isFirst ? column + distance : column - distance) *
                     (isFirst ? -turn[1] : turn[1]);
  });
  const float factor =
      heads.normsBuffer
          ? 1 / __builtin_sqrtf(sumWarp(squares) / float(size) + heads.epsilon)
          : 1;
  HeadShare share;
  forEachHeadColumn([&](uint32_t at, uint32_t) {
    share.values[at] = kind == Value ? plain[at] : turned[at] * factor;
  });
  return share;
}

/// A running softmax that takes one key at a time, and reads no other.
struct PlainRow {
  /// Attends to every `step`th key from `first` to `last`, inclusive.
  PlainRow(const float *queries, CachedHead cache, uint32_t first,
           uint32_t last, uint32_t step) {
    float query[kMaxColumnsPerLane] = {};
    forEachHeadColumn(
        [&](uint32_t at, uint32_t column) { query[at] = queries[column]; });
    SL_NO_UNROLL
    for (uint32_t key = first; key <= last; key += step) {
      float score = 0;
      forEachHeadColumn([&](uint32_t at, uint32_t column) {
        score =
            __builtin_fmaf(query[at], cache.load(key, false, column), score);
      });
      score = sumWarp(score);
      const float next = maxScore(largest, score),
                  decay = exponentiate(largest - next),
                  weight = exponentiate(score - next);
      forEachHeadColumn([&](uint32_t at, uint32_t column) {
        sums[at] = __builtin_fmaf(weight, cache.load(key, true, column),
                                  sums[at] * decay);
      });
      total = total * decay + weight;
      largest = next;
    }
  }

  static float exponentiate(float score) {
    return approximateExp2(score * getScoreFactor());
  }

  float sums[kMaxColumnsPerLane] = {}, largest = kNoScore, total = 0;
};

//===----------------------------------------------------------------------===//
// A block of a prompt
//===----------------------------------------------------------------------===//

/// Some consecutive rows of one key head and one sequence. Its rows run through
/// the heads of its group and then through the tokens, so a block reads a key
/// once for the whole group, and spans few tokens.
class PromptBlock {
public:
  /// The last rows see the most keys, so their blocks start first.
  PromptBlock(const Arguments &arguments, uint32_t rows)
      : PromptBlock(arguments, rows, getBlock() / attention.keyHeads,
                    divideCeil(attention.getGroup(), rows)) {}

  /// The grid has some blocks to spare.
  bool hasWork() const { return isNeeded; }
  uint32_t countRows() const { return count; }
  CachedHead getCache() const { return {arguments, 1, segment, keyHead}; }

  // A row past the end stands for the last one.
  uint32_t getPosition(uint32_t row) const {
    return segment.getStart() + firstToken +
           getRank(row) / attention.getGroup();
  }
  const float *getQuery(uint32_t row) const { return locate(0, getRank(row)); }

  /// `row` must be below `countRows`.
  float *getResult(uint32_t row) const {
    return locate(getResultBuffer(), firstHead + row);
  }
  /// What a row's sums are divided by. The arguments are as for `addSink`.
  float getDivisor(uint32_t row, float total, float largest) const {
    const uint32_t group = attention.getGroup();
    return addSink(arguments, keyHead * group + getRank(row) % group, total,
                   largest);
  }

  /// The first and the last key that any row sees.
  uint32_t getFirstKey() const { return getWindowStart(getPosition(0)); }
  uint32_t getLastKey() const { return getPosition(count - 1); }

  /// The tiled kernels give a masked key the weight 0, which still gives NaN if
  /// its value is not finite. So if any lane has a result that is not finite,
  /// its warp computes its `rows` again without touching masked keys, stores
  /// them, and returns true.
  bool redoUnless(bool isFinite, uint32_t rows) const {
    if (reduceLanes(uint32_t(isFinite), kWarpSize,
                    [](uint32_t a, uint32_t b) { return a & b; }))
      return false;
    SL_NO_UNROLL
    for (uint32_t row = getWarp() * rows;
         row < min((getWarp() + 1) * rows, count); ++row) {
      const PlainRow plain(getQuery(row), getCache(),
                           getWindowStart(getPosition(row)), getPosition(row),
                           /*step=*/1);
      forEachHeadColumn([&](uint32_t at, uint32_t column) {
        getResult(row)[column] =
            plain.sums[at] /
            getDivisor(row, plain.total, plain.largest * getScoreFactor());
      });
    }
    return true;
  }

private:
  /// With pages, the grid has `perToken` blocks for each token and key head,
  /// and a segment uses the first of its own.
  PromptBlock(const Arguments &arguments, uint32_t rows, uint32_t index,
              uint32_t perToken)
      : arguments(arguments),
        segment(Segment::getOwner(arguments, index / perToken)),
        keyHead(getBlock() % attention.keyHeads) {
    if (attention.isPaged)
      index = segment.getToken(index / perToken) * perToken + index % perToken;
    const uint32_t all = segment.getCount() * attention.getGroup(),
                   blocks = (all + rows - 1) / rows,
                   first = (blocks - 1 - index) * rows;
    firstToken = first / attention.getGroup();
    firstHead = first % attention.getGroup();
    count = min(all - first, rows);
    isNeeded = index < blocks && fitsContext(arguments);
  }

  uint32_t getRank(uint32_t row) const {
    return firstHead + min(row, count - 1);
  }
  /// Only a 32-bit offset differs from lane to lane.
  float *locate(int buffer, uint32_t rank) const {
    const uint32_t group = attention.getGroup(),
                   head = rank / group * attention.heads + rank % group;
    if (attention.isPaged)
      return getFloats(arguments, buffer) +
             (uint64_t(segment.getRow(firstToken + rank / group)) *
                  attention.heads +
              keyHead * group + rank % group) *
                 attention.headSize;
    float *first = getFloats(arguments, buffer) +
                   (uint64_t(firstToken) * attention.heads + keyHead * group) *
                       attention.headSize;
    return first + uint64_t(head * attention.headSize);
  }

  const Arguments &arguments;
  Segment segment;
  uint32_t keyHead, firstToken, firstHead, count;
  bool isNeeded;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTION_H
