//===- IntegerKernel.h - The Int4 and Int8 dots ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step multiplies a few columns of all 16 weight rows by one broadcast word
// of activations. A segment's steps are summed exactly, in integers; then one
// conversion and one FMA apply both scales.
//
// Int4 multiplies unsigned weight bytes by signed activation bytes and keeps
// two i16 sums per row. A pair of products is at most 2 * 24 * 128, so it
// never saturates. The sums may wrap on the way, but end at no more than
// 16 * 15 * 128, or 8 * 32 * 128 for 6-bit codes. Int8 multiplies i16 by i16,
// which is exact on -128. Where an instruction sums four byte products in i32,
// Int4 uses that, and has no limit on its codes.
//
// One or two rows of activations read the packed codes directly. More rows
// share a copy decoded into the L1 cache. Both give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_INTEGERKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_INTEGERKERNEL_H

#include "cpu/kernels/Vector.h"

namespace scaleloom::cpu {

template <typename V, DotKernel Kernel, int Length, bool SumsIntegers,
          bool HasSixBits = false>
class IntegerKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using I16 = typename V::I16;
  using U16 = typename V::U16;
  using Sum = std::conditional_t<SumsIntegers, I32, F32>;
  using Activations = Segment<Kernel, Length>;
  using Base::kBytes;
  using Base::kLanes;
  using Base::kParts;

  static constexpr bool kIsInt4 = Kernel == DotKernel::Int4;
  static constexpr int kSteps = Length / (kIsInt4 ? 4 : 2);
  static constexpr int kMaxSegments =
      (kIsInt4 ? kInt4SliceColumns : kInt8SliceColumns) / Length;
  static constexpr int kDirectRows = 2;

  /// Turns a quad of signed bytes into the operand of an Int8 step.
  static SL_INLINE I16 widen(I32 quad, int step) {
    return (step % 2 ? I16(quad) : I16(U16(quad) << 8)) >> 8;
  }

  // Each source yields the weights of one step of a segment.
  struct Nibbles {
    static constexpr int kSegmentBytes = Length * kLanesPerPanel / 2;
    I32 table;

    explicit Nibbles(const DotRecipe &recipe) {
      int8_t values[16];
      for (int code = 0; code < 16; ++code)
        values[code] = int8_t(recipe.nibbleValues[code] +
                              (kIsInt4 ? recipe.codeOffset : 0));
      table = V::loadByteTable(values);
    }
    SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
      if constexpr (kIsInt4)
        return Base::loadNibbleQuad(segment, step, part, table);
      return I32(
          widen(Base::loadNibbleQuad(segment, step / 2, part, table), step));
    }
  };

  struct SixBits {
    static constexpr int kSegmentBytes = Length * kLanesPerPanel * 6 / 8;

    explicit SixBits(const DotRecipe &) {}
    SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
      return Base::loadSixBitQuad(segment, step, part);
    }
  };

  template <bool HasZeroPoint> struct Bytes {
    static constexpr int kSegmentBytes = Length * kLanesPerPanel;
    int32_t flips;
    int16_t bias;

    explicit Bytes(const DotRecipe &recipe)
        : flips(Base::getSignFlips(recipe)), bias(Base::getByteBias(recipe)) {}
    SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
      if constexpr (kIsInt4)
        return Base::loadByteQuad(segment, step, part) ^
               (flips ^ int32_t(0x80808080));
      I32 quad = Base::loadByteQuad(segment, step / 2, part);
      if constexpr (HasZeroPoint)
        return I32(widen(quad ^ flips, step) + bias);
      return I32(widen(quad, step));
    }
  };

  struct Decoded {
    static constexpr int kSegmentBytes = kSteps * kCacheLine;

    SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
      return Base::template load<I32>(segment + step * kCacheLine +
                                      part * kBytes);
    }
  };

  /// What one tile of activation rows works on.
  struct Tile {
    const uint8_t *weights;
    const float *scales;
    const uint8_t *lhs;
    Sum *sums;
    uintptr_t ahead;
    int64_t aheadStep;
  };

  template <int Rows, typename Source>
  static SL_INLINE void sumSegment(const Source &source, const uint8_t *weights,
                                   const Activations *const (&lhs)[Rows],
                                   I32 (&dots)[Rows][kParts]) {
    SL_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      I32 w[kParts];
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        w[part] = source.get(weights, step, part);
        V::pin(w[part]);
      }
      SL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        I32 x = Base::splatWord(lhs[row]->values + step * (Length / kSteps));
        I32 start = kIsInt4 ? Base::splatWord(&lhs[row]->start) : I32{};
        SL_UNROLL
        for (int part = 0; part < kParts; ++part) {
          I32 &dot = dots[row][part];
          I32 before = step == 0 ? start : dot;
          if constexpr (kIsInt4 && V::kSumsByteQuads)
            dot = V::addByteQuads(before, w[part], x);
          else if constexpr (kIsInt4)
            dot = I32(U16(before) + V::multiplyBytePairs(w[part], x));
          else
            dot = before + V::multiplyWordPairs(w[part], x);
          V::pin(dot);
        }
      }
    }
  }

  template <int Rows, typename Source>
  __attribute__((noinline)) static void
  multiplyTile(const Slice &slice, const Source source, Tile tile) {
    constexpr bool isDirect = !std::is_same_v<Source, Decoded>;
    Sum sums[Rows][kParts] = {};
    const int64_t lhsStride = slice.lhsStride;
    for (int64_t left = slice.length / Length; left > 0; --left) {
      // Taller tiles need every register for the segment's own sums.
      if constexpr (Rows * kParts * 4 > V::kRegisters)
        asm volatile("" : "+m"(sums));
      Base::prefetch(tile.ahead, isDirect ? Source::kSegmentBytes + kCacheLine

                                          : Decoded::kSegmentBytes / 4);

      const Activations *lhs[Rows];
      SL_UNROLL
      for (int row = 0; row < Rows; ++row)
        lhs[row] =
            reinterpret_cast<const Activations *>(tile.lhs + row * lhsStride);
      I32 dots[Rows][kParts];
      sumSegment<Rows>(source, tile.weights, lhs, dots);

      SL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        SL_UNROLL
        for (int part = 0; part < kParts; ++part) {
          I32 dot = dots[row][part];
          if constexpr (kIsInt4 && !V::kSumsByteQuads)
            dot = V::multiplyWordPairs(dot, I32{} + 0x00010001) +
                  (HasSixBits ? 2 : 0);
          if constexpr (SumsIntegers) {
            sums[row][part] += dot;
          } else {
            F32 scale = Base::template load<F32>(tile.scales + part * kLanes) *
                        Base::splatFloat(&lhs[row]->scale);
            sums[row][part] =
                V::fma(Base::toFloat(dot), scale, sums[row][part]);
          }
        }
      }
      tile.weights += Source::kSegmentBytes;
      tile.scales += kLanesPerPanel;
      tile.lhs += sizeof(Activations);
      tile.ahead += tile.aheadStep;
    }
    SL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        tile.sums[row * slice.sumsStride / kLanes + part] += sums[row][part];
      }
    }
  }

  template <int MaxRows, typename Source>
  static void multiplyRows(int64_t rows, const Slice &slice,
                           const Source &source, const Tile &tile) {
    if (rows >= MaxRows)
      multiplyTile<MaxRows>(slice, source, tile);
    else if constexpr (MaxRows > 1)
      multiplyRows<MaxRows - 1>(rows, slice, source, tile);
  }

  template <typename Source> static void multiplySlice(const Slice &slice) {
    alignas(kCacheLine) float scales[kMaxSegments * kLanesPerPanel];
    if constexpr (!SumsIntegers)
      Base::decodeScales(slice, slice.recipe->scales, Length, 1, scales);

    const Source source(*slice.recipe);
    Tile tile = {slice.codes,
                 scales,
                 slice.lhs,
                 static_cast<Sum *>(slice.sums),
                 reinterpret_cast<uintptr_t>(slice.ahead),
                 slice.aheadStep};
    if (slice.rows <= kDirectRows)
      return multiplyRows<kDirectRows>(slice.rows, slice, source, tile);

    alignas(kCacheLine) I32 decoded[kMaxSegments][kSteps][kParts];
    const int64_t segments = slice.length / Length;
    const uint8_t *codes = slice.codes;
    for (int64_t index = 0; index < segments; ++index) {
      SL_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        SL_UNROLL
        for (int part = 0; part < kParts; ++part) {
          decoded[index][step][part] = source.get(codes, step, part);
        }
      }
      codes += Source::kSegmentBytes;
    }

    // The tiles share the work of prefetching the next slice.
    constexpr int tileRows = V::kIntegerTileRows;
    tile.weights = reinterpret_cast<const uint8_t *>(decoded);
    tile.aheadStep =
        divideCeil(slice.aheadStep, divideCeil(slice.rows, tileRows));
    for (int64_t left = slice.rows; left > 0; left -= tileRows) {
      multiplyRows<tileRows>(left, slice, Decoded(), tile);
      tile.lhs += tileRows * slice.lhsStride;
      tile.sums += tileRows * slice.sumsStride / kLanes;
      tile.ahead += segments * tile.aheadStep;
    }
  }

public:
  static SliceKernel select(const DotRecipe &recipe) {
    if constexpr (!kIsInt4 || (V::kSumsByteQuads && !HasSixBits)) {
      if (recipe.element == ElementType::I8 && recipe.zero == 0)
        return multiplySlice<Bytes<false>>;
      if (getBitWidth(recipe.element) == 8)
        return multiplySlice<Bytes<true>>;
    }
    return multiplySlice<std::conditional_t<HasSixBits, SixBits, Nibbles>>;
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_INTEGERKERNEL_H
