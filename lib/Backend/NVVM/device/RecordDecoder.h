//===- RecordDecoder.h - From a record to MMA registers ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A record of the FragmentLayout is two tiles of 16 rows, each in eight steps
// of 16 columns. Lane 4g + t has rows g and g + 8 of each tile, its low and
// high rows. In a bf16 step it has columns 2t, 2t + 1, 2t + 8 and 2t + 9 of
// those, and in an i8 step columns 4t to 4t + 3 (PTX ISA, "Matrix Fragments for
// mma.m16n8k16"). Even registers are the low row's.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_RECORDDECODER_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_RECORDDECODER_H

#include "Dot.h"
#include "Pairs.h"

namespace scaleloom::gpu {

inline constexpr int kTilesPerStrip = 2, kStepColumns = 16,
                     kStepsPerRecord = kRecordColumns / kStepColumns;

inline bool multipliesIntegers() {
  return dot.rhs.fragments.mma == MmaType::I8;
}
inline bool hasScaling(FragmentScaling scaling) {
  return dot.rhs.fragments.scaling == scaling;
}
/// Whether the weights have an offset that their decoded values lack.
inline bool hasRightOffset() {
  return !hasScaling(FragmentScaling::Rounded) && dot.rhs.numLevels > 0 &&
         dot.rhs.levels[dot.rhs.numLevels - 1].isOffset;
}
/// Whether sums are scaled as they go along K.
inline bool scalesBlocks() {
  return hasScaling(FragmentScaling::PerBlock) ||
         (multipliesIntegers() && dot.lhs.numInnerLevels > 0);
}

/// Signed 4-bit codes stay in the high half of their bytes, which saves
/// extending their signs, and makes them 16 times too large.
inline bool keepsHighNibbles() {
  return multipliesIntegers() && dot.rhs.element.bits == 4 && scalesBlocks() &&
         !hasRightOffset() && (dot.rhs.element.lowest < 0 || dot.rhs.zero == 8);
}

/// Codes are decoded too small (see `getShortfall`), and a folded scale makes
/// up for most of that. It cannot make up for all and still fit a bf16, so the
/// sums stay too small by two to this power.
inline int getFoldingHeadroom() {
  return dot.rhs.fragments.hasNormalizedScales ? 7 : 16;
}

/// What a finished sum must be multiplied by.
inline float getSumCorrection() {
  return hasScaling(FragmentScaling::Folded) ? float(1 << getFoldingHeadroom())
         : keepsHighNibbles()                ? 1.0F / 16
                                             : 1;
}

class RecordDecoder {
public:
  /// `record` is an address in shared memory.
  explicit RecordDecoder(uint32_t record) : record(record) {}

  /// Loads what a step is the first to need. Call it for each, in order.
  void advance(int step) {
    SL_UNROLL
    for (int tile = 0; tile < kTilesPerStrip; ++tile) {
      const int word = step * getWordsPerStep();
      if (word % 4 == 0)
        codes[tile] = atShared<Words<4>>(
            record + getLane() * 16 +
            (tile * kStepsPerRecord * getWordsPerStep() + word) / 4 * 512);
      if (dot.rhs.fragments.codeBits == 6 && step == 0)
        highBits[tile] = atShared<Words<4>>(record + kHighBitsStart +
                                            tile * 512 + getLane() * 16);
      SL_UNROLL
      for (int level = 0; level < dot.rhs.numInnerLevels; ++level)
        loadScales(tile, level, step);
    }
  }

  /// Four registers of bf16 pairs, with their scales unless those are PerBlock.
  void decodeBf16(int tile, int step, uint32_t *pairs) const {
    const bool isFolded = hasScaling(FragmentScaling::Folded);
    const uint32_t folded = isFolded ? getFoldedScales(tile, step) : 0;
    SL_UNROLL
    for (int index = 0; index < 4; ++index) {
      if (dot.rhs.element.isTable) {
        pairs[index] = lookUpPair(tile, step, index);
        continue;
      }
      uint32_t pair = dot.rhs.element.isFloat
                          ? placeFloats(tile, step, index)
                          : widenIntegers(tile, step, index);
      if (isFolded)
        pair = multiplyByHalf(pair, folded, index % 2);
      else if (dot.rhs.element.isFloat && getShortfall() != 0)
        pair = multiplyByHalf(pair, (127 + getShortfall()) << 7, 0);
      pairs[index] = hasScaling(FragmentScaling::Rounded)
                         ? scaleAndRound(pair, tile, step, index % 2)
                         : pair;
    }
  }

  /// Two registers of four signed bytes, less the zero point.
  void decodeBytes(int tile, int step, uint32_t *quads) const {
    constexpr uint32_t ones = 0x01010101, signs = 0x80 * ones;
    const bool isSigned = dot.rhs.element.lowest < 0;
    SL_UNROLL
    for (int half = 0; half < 2; ++half) {
      if (keepsHighNibbles()) {
        quads[half] = maskAndFlip(getWord(tile, step, 0) << (half ? 0 : 4),
                                  0xF0 * ones, isSigned ? 0 : signs);
        continue;
      }
      const bool isNarrow = dot.rhs.element.bits == 4;
      const uint32_t zero = isNarrow && isSigned ? 8 : dot.rhs.zero,
                     bytes =
                         isNarrow
                             ? maskAndFlip(getWord(tile, step, 0) >> 4 * half,
                                           0x0F * ones, isSigned ? 8 * ones : 0)
                             : getWord(tile, step, half);
      // Biased by 128, no byte carries into the next.
      quads[half] = zero ? (bytes + (128 - zero) * ones) ^ signs : bytes;
    }
  }

  /// The product of a row's scales at a step, or of those of its offset.
  float getProduct(int tile, int step, int half, bool isOffset) const {
    float product = 1;
    SL_UNROLL
    for (int level = dot.rhs.numInnerLevels - 1; level >= 0; --level) {
      if (bool(dot.rhs.levels[level].isOffset) != isOffset)
        continue;
      // Converting an integer to a float is slow. Placing the byte in the
      // mantissa of 2^23 gives 2^23 plus its value, and the FMA subtracts the
      // 2^23.
      const int byte = locateScales(level, step) % 16 + half;
      product =
          dot.rhs.levels[level].element.is(ElementType::U8)
              ? __builtin_fmaf(
                    toFloat(permuteBytes(scales[tile][level][byte / 4],
                                         toBits(0x1p23F), 0x7440 + byte % 4)),
                    product, -0x1p23F * product)
              : product * getScale(tile, level, step, half);
    }
    return product;
  }

private:
  static int getWordsPerStep() { return dot.rhs.fragments.codeBits / 4; }
  uint32_t getWord(int tile, int step, int index) const {
    return codes[tile][(step * getWordsPerStep() + index) % 4];
  }

  static int getScaleBytes(int level) {
    return max(dot.rhs.levels[level].element.bits / 8, 1);
  }
  /// Among a lane's bytes of one level, which alternate between its two rows.
  static int locateScales(int level, int step) {
    return step * kStepColumns / getRecordBlock(dot.rhs.levels[level]) * 2 *
           getScaleBytes(level);
  }

  void loadScales(int tile, int level, int step) {
    const int all = locateScales(level, kStepsPerRecord),
              first = locateScales(level, step);
    if (first % 16 != 0 || (step > 0 && first == locateScales(level, step - 1)))
      return;
    const uint32_t address = record + dot.rhs.fragments.scalesStart[level] +
                             (tile * 8 + getLane() / 4) * all + first;
    Words<4> words = {};
    if (all >= 16)
      words = atShared<Words<4>>(address);
    else if (all == 8)
      words.lo = atShared<Words<2>>(address);
    else
      words[0] =
          all == 4 ? atShared<uint32_t>(address) : atShared<uint16_t>(address);
    scales[tile][level] = words;
  }

  float getScale(int tile, int level, int step, int half) const {
    const int byte =
        locateScales(level, step) % 16 + half * getScaleBytes(level);
    return decode(dot.rhs.levels[level].element,
                  scales[tile][level][byte / 4] >> byte % 4 * 8);
  }

  /// A float code's bits go to the same fields of a bf16, so that subnormals
  /// stay subnormal. It is then too small by two to this power.
  static int getShortfall() { return 126 + dot.rhs.element.minExponent; }

  uint32_t placeFloats(int tile, int step, int index) const {
    constexpr uint32_t signs = 0x80008000;
    if (dot.rhs.element.bits == 16)
      return getWord(tile, step, index);
    if (dot.rhs.element.bits == 8) {
      const uint32_t high = getWord(tile, step, index / 2)
                            << (index % 2 ? 0 : 8);
      return (high & signs) |
             (high & 0x7F007F00) >> (dot.rhs.element.mantissaBits + 1);
    }
    if (dot.rhs.element.bits == 6) {
      // The multiplication copies the top bit of the exponent and the sign to
      // their places, and no two copies meet.
      constexpr uint32_t both = 0x10001;
      const int first = 7 - dot.rhs.element.mantissaBits,
                shift = first - 4 * index;
      const uint32_t word = getWord(tile, step, 0),
                     low = shift < 0 ? word >> -shift : word << shift,
                     high = highBits[tile][step / 2] >>
                                (step % 2 * 4 + index) * 2 &
                            3 * both;
      return (low & (0xF << first) * both) |
             (multiplyAdd(high, 0x10 << first | 1 << 14, 0) &
              (signs | (0x10 << first) * both));
    }
    // See kE2M1Bits. The multiplication copies the last code's bits to their
    // places, and no two copies meet.
    const uint32_t word = getWord(tile, step, 0),
                   placed = index < 3 ? word << 3 * index
                                      : (word >> 7 & 0x00D800D8) *
                                            (1 | 1 << 5 | 1 << 11);
    return placed & (signs | 0x01C001C0);
  }

  /// A table's values, with their scales if those are Rounded. Otherwise bf16
  /// holds them.
  uint32_t lookUpPair(int tile, int step, int index) const {
    const Element &table = dot.rhs.element;
    const uint32_t word = getWord(tile, step, 0);
    if (table.mantissaBits > 7)
      return scaleAndRound(
          {lookUp(table, word, index), lookUp(table, word, index + 4)}, tile,
          step, index % 2);
    const uint32_t pair = permuteBytes(
        lookUpHalves(table, word, /*isHigh=*/true, index / 2),
        lookUpHalves(table, word >> 16, /*isHigh=*/true, index / 2),
        index % 2 ? 0x7632 : 0x5410);
    return hasScaling(FragmentScaling::Rounded)
               ? scaleAndRound(pair, tile, step, index % 2)
               : pair;
  }

  /// Converts integer codes to bf16 by placing each in the mantissa of 128.0
  /// (0x4300), and then subtracting 128 and the zero point.
  uint32_t widenIntegers(int tile, int step, int index) const {
    constexpr uint32_t both = 0x10001, base = 0x4300 * both;
    const int bits = dot.rhs.element.bits, zero = dot.rhs.zero;
    const bool isSigned = dot.rhs.element.lowest < 0;
    const uint32_t low =
        bits == 4 ? getWord(tile, step, 0) >> 4 * index
                  : getWord(tile, step, index / 2) >> 8 * (index % 2);
    if (bits < 8) {
      const uint32_t bias = isSigned ? 1 << (bits - 1) : 0;
      return subtractPairs(
          maskAndFlip(low, ((1 << bits) - 1) * both, base | bias * both),
          base + (bias + zero) * both);
    }
    // The mantissa has seven bits, so the eighth chooses between 128 and 256 to
    // take away. An unsigned code then lacks 128.
    const uint32_t value = subtractPairs(
        maskAndFlip(low, 0x7F * both, base),
        maskAndFlip(low, 0x80 * both, isSigned ? base : base | 0x80 * both));
    return isSigned || zero == 128
               ? value
               : subtractPairs(value, (toBits(float(zero - 128)) >> 16) * both);
  }

  /// The scales of the lane's two rows as a pair of bf16, multiplied by
  /// 2^(shortfall - headroom).
  uint32_t getFoldedScales(int tile, int step) const {
    const int byte = locateScales(0, step) % 16;
    const uint32_t apart =
        permuteBytes(scales[tile][0][byte / 4], 0, byte % 4 ? 0x4342 : 0x4140);
    const bool isNormalized = dot.rhs.fragments.hasNormalizedScales;
    const uint32_t exponent = getShortfall() - getFoldingHeadroom() +
                              (isNormalized ? 127 - fragments::kScaleBias : 0);
    return multiplyAdd(apart, isNormalized ? 1 << 4 : 1 << 7,
                       (exponent << 7) * 0x10001);
  }

  uint32_t scaleAndRound(uint32_t pair, int tile, int step, int half) const {
    if (dot.rhs.numInnerLevels == 1 && dot.rhs.element.bits <= 8 &&
        dot.rhs.levels[0].element.is(ElementType::BF16))
      return multiplyByHalf(
          pair, scales[tile][0][locateScales(0, step) % 16 / 4], half);
    return scaleAndRound({toFloat(pair << 16), toFloat(pair & 0xFFFF0000)},
                         tile, step, half);
  }

  uint32_t scaleAndRound(FloatPair pair, int tile, int step, int half) const {
    auto [low, high] = pair;
    float offset = 1;
    SL_UNROLL
    for (int level = 0; level < dot.rhs.numInnerLevels; ++level) {
      const float scale = getScale(tile, level, step, half);
      if (dot.rhs.levels[level].isOffset) {
        offset *= scale;
      } else {
        low *= scale;
        high *= scale;
      }
    }
    return dot.rhs.numLevels > 0 &&
                   dot.rhs.levels[dot.rhs.numLevels - 1].isOffset
               ? roundToBf16Pair(low + offset, high + offset)
               : roundToBf16Pair(low, high);
  }

  uint32_t record;
  Words<4> codes[kTilesPerStrip] = {}, highBits[kTilesPerStrip] = {};
  Words<4> scales[kTilesPerStrip][MatrixConfig::kMaxLevels] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_RECORDDECODER_H
