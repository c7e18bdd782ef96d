//===- WarpMultiplier.h - Multiplies records by mma.sync --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It goes through a record a chunk at a time: the 64 bytes of each row of
// activations that one ldmatrix loads. Scales that cannot be folded into the
// weights multiply the sum of each span of columns that shares them. An offset
// multiplies the span's sum of activations, which an MMA with ones gives.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPMULTIPLIER_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPMULTIPLIER_H

#include "StripSums.h"

namespace scaleloom::gpu {

inline constexpr int kChunkBytes = 64;

/// The columns that share each staged scale of int8 activations. 0 if they have
/// no scales along K.
inline int getLeftBlock() {
  return multipliesIntegers() && dot.lhs.numInnerLevels > 0
             ? min(getRecordBlock(dot.lhs.levels[0]), kChunkBytes)
             : 0;
}

/// `Left` says where the activations of a record are in shared memory:
/// `locateChunk(group, piece, chunk)` is this lane's row of an ldmatrix, and
/// `locateScales(group, row)` the scales of its first or second row of sums.
template <int MaxGroups> class WarpMultiplier : public StripSums<MaxGroups> {
public:
  template <typename Left> void multiply(uint32_t record, const Left &left) {
    RecordDecoder decoder(record);
    Partial partials[MaxGroups];
    SL_UNROLL
    for (int chunk = 0; chunk < kStepsPerRecord / getChunkSteps(); ++chunk) {
      const Chunk weights = decodeChunk(decoder, chunk);
      SL_UNROLL
      for (int group = 0; group < countGroups(); ++group) {
        limitScheduling(chunk, group);
        multiplyGroup(weights, left, chunk, group, partials[group]);
      }
    }
  }

private:
  static constexpr int kMaxChunkSteps = 4, kMaxPieces = 3;
  /// Adding a small integer to the bits of this float adds it to the value. So
  /// an integer MMA that starts from it gives a float with no conversion.
  static constexpr float kMagic = 0x1.8p23F;

  struct Chunk {
    uint32_t registers[kTilesPerStrip][8];
    /// By step, tile and row.
    float scales[kMaxChunkSteps][kTilesPerStrip][2],
        offsets[kMaxChunkSteps][kTilesPerStrip][2];
  };
  /// A span's sums with each tile, and then with ones.
  struct Partial {
    float sums[kTilesPerStrip + 1][4];
  };

  static int getChunkSteps() { return multipliesIntegers() ? 4 : 2; }

  static int getSpanSteps() {
    // With many groups, a longer span would double the registers.
    int columns =
        countGroups() > 4 ? getChunkSteps() * kStepColumns : kRecordColumns;
    SL_UNROLL
    for (int level = 0; level < dot.rhs.numInnerLevels; ++level)
      columns = min(columns, getRecordBlock(dot.rhs.levels[level]));
    return (getLeftBlock() ? min(columns, getLeftBlock()) : columns) /
           kStepColumns;
  }
  static int getMmaSteps() {
    return multipliesIntegers() ? min(getSpanSteps(), 2) : 1;
  }

  /// ptxas would issue a whole record's MMAs before it scaled their sums, and
  /// spill those. It moves nothing across a profiler's event, which has no
  /// other effect. With few groups it needs that less often.
  static void limitScheduling(int chunk, int group) {
    const bool isMiddle =
        chunk * getChunkSteps() == kStepsPerRecord / 2 && group == 0;
    // Further pieces, or the sums that an offset needs, make longer chains of
    // MMAs.
    const int chains =
        countPieces() + (hasRightOffset() && !multipliesIntegers());
    if (scalesBlocks() &&
        (countGroups() * chains > 2 || (countGroups() == 2 && isMiddle)))
      asm volatile("pmevent 0;" ::: "memory");
  }

  /// Whether kMagic times a weight's scale is exact, so that one FMA can both
  /// convert an integer sum and scale it.
  static bool hasShortScales() {
    int bits = 0;
    SL_UNROLL
    for (int level = 0; level < dot.rhs.numInnerLevels; ++level)
      if (const Element &scale = dot.rhs.levels[level].element;
          !dot.rhs.levels[level].isOffset)
        bits += scale.isFloat ? scale.mantissaBits + 1 : scale.bits;
    return bits <= 22;
  }

  static Chunk decodeChunk(RecordDecoder &decoder, int chunk) {
    Chunk result = {};
    SL_UNROLL
    for (int at = 0; at < getChunkSteps(); ++at) {
      const int step = chunk * getChunkSteps() + at;
      decoder.advance(step);
      SL_UNROLL
      for (int tile = 0; tile < kTilesPerStrip; ++tile) {
        if (multipliesIntegers())
          decoder.decodeBytes(tile, step, result.registers[tile] + 2 * at);
        else
          decoder.decodeBf16(tile, step, result.registers[tile] + 4 * at);
        SL_UNROLL
        for (int half = 0; half < (scalesBlocks() ? 2 : 0); ++half) {
          result.scales[at][tile][half] =
              decoder.getProduct(tile, step, half, /*isOffset=*/false);
          result.offsets[at][tile][half] =
              decoder.getProduct(tile, step, half, /*isOffset=*/true);
        }
      }
    }
    return result;
  }

  /// Of one chunk of a row.
  static Words<4> loadLeftScales(uint32_t row, int chunk) {
    const int count = kChunkBytes / getLeftBlock();
    const uint32_t address = row + chunk * count * 4;
    Words<4> words = {};
    if (count == 4)
      words = atShared<Words<4>>(address);
    else if (count == 2)
      words.lo = atShared<Words<2>>(address);
    else
      words[0] = atShared<uint32_t>(address);
    return words;
  }

  /// The MMA's input sums and its result are separate asm operands, so that a
  /// span can start from shared constants. An integer MMA works on the bits of
  /// `d`.
  static void issue(float (&d)[4], const uint32_t *a, const uint32_t *b) {
    uint32_t c[] = {toBits(d[0]), toBits(d[1]), toBits(d[2]), toBits(d[3])};
#define SL_MMA(TYPES, FACTORS)                                                 \
  asm volatile("mma.sync.aligned." TYPES " {%0, %1, %2, %3}, " FACTORS         \
               ", {%10, %11, %12, %13};"                                       \
               : "=r"(c[0]), "=r"(c[1]), "=r"(c[2]), "=r"(c[3])                \
               : "r"(a[0]), "r"(a[1]), "r"(a[isHalf ? 0 : 2]),                 \
                 "r"(a[isHalf ? 0 : 3]), "r"(b[0]), "r"(b[isHalf ? 0 : 1]),    \
                 "r"(c[0]), "r"(c[1]), "r"(c[2]), "r"(c[3]))
    const bool isHalf = multipliesIntegers() && getMmaSteps() == 1;
    // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
    if (isHalf)
      SL_MMA("m16n8k16.row.col.s32.s8.s8.s32", "{%4, %5}, {%8}");
    else if (multipliesIntegers())
      SL_MMA("m16n8k32.row.col.s32.s8.s8.s32", "{%4, %5, %6, %7}, {%8, %9}");
    else
      SL_MMA("m16n8k16.row.col.f32.bf16.bf16.f32",
             "{%4, %5, %6, %7}, {%8, %9}");
    // NOLINTEND(bugprone-branch-clone)
#undef SL_MMA
    SL_UNROLL
    for (int at = 0; at < 4; ++at)
      d[at] = toFloat(c[at]);
  }

  template <typename Left>
  void multiplyGroup(const Chunk &weights, const Left &left, int chunk,
                     int group, Partial &partial) {
    uint32_t b[kMaxPieces][4];
    SL_UNROLL
    for (int piece = 0; piece < countPieces(); ++piece)
      loadMatrices(b[piece], left.locateChunk(group, piece, chunk));
    Words<4> leftScales[2] = {};
    SL_UNROLL
    for (int row = 0; row < (getLeftBlock() ? 2 : 0); ++row)
      leftScales[row] = loadLeftScales(left.locateScales(group, row), chunk);

    const uint32_t one = multipliesIntegers() ? 0x01010101 : 0x3F803F80,
                   ones[] = {one, one, one, one};
    SL_UNROLL
    for (int at = 0; at < getChunkSteps(); at += getMmaSteps()) {
      const int step = chunk * getChunkSteps() + at,
                word = at * 4 / getChunkSteps();
      if (step % getSpanSteps() == 0)
        clear(partial);
      SL_UNROLL
      for (int piece = 0; piece < countPieces(); ++piece) {
        SL_UNROLL
        for (int tile = 0; tile < kTilesPerStrip; ++tile)
          issue(scalesBlocks() ? partial.sums[tile] : this->sums[tile][group],
                weights.registers[tile] + 2 * word, b[piece] + word);
        if (hasRightOffset())
          issue(partial.sums[kTilesPerStrip], ones, b[piece] + word);
      }
      if (scalesBlocks() && (step + getMmaSteps()) % getSpanSteps() == 0)
        addSpan(weights, at, partial, leftScales, group);
    }
    // Otherwise LLVM sinks the last additions to the end of the loop, and all
    // of their operands stay in registers until then.
    SL_UNROLL
    for (int at = 0; at < (scalesBlocks() ? 4 * kTilesPerStrip : 0); ++at)
      asm volatile("" : "+f"(this->sums[at / 4][group][at % 4]));
  }

  static void clear(Partial &partial) {
    SL_UNROLL
    for (int at = 0; at < 4 * (kTilesPerStrip + 1); ++at)
      partial.sums[at / 4][at % 4] = multipliesIntegers() ? kMagic : 0;
  }

  void addSpan(const Chunk &weights, int step, const Partial &partial,
               const Words<4> (&leftScales)[2], int group) {
    const float bias = multipliesIntegers() ? kMagic : 0;
    SL_UNROLL
    for (int at = 0; at < 4 * kTilesPerStrip; ++at) {
      const int tile = at / 4, half = at / 2 % 2, row = at % 2;
      const float scale = weights.scales[step][tile][half],
                  offset = weights.offsets[step][tile][half],
                  sum = partial.sums[tile][at % 4],
                  plain = partial.sums[kTilesPerStrip][row] - bias;
      float &total = this->sums[tile][group][at % 4];
      if (!getLeftBlock()) {
        total = __builtin_fmaf(sum - bias, scale, total);
        total = hasRightOffset() ? __builtin_fmaf(plain, offset, total) : total;
        continue;
      }
      float term = hasShortScales() ? __builtin_fmaf(sum, scale, -bias * scale)
                                    : (sum - bias) * scale;
      term = hasRightOffset() ? __builtin_fmaf(plain, offset, term) : term;
      total = __builtin_fmaf(
          term, toFloat(leftScales[row][step * kStepColumns / getLeftBlock()]),
          total);
    }
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPMULTIPLIER_H
