//===- FmaKernel.h - The dot in f32 ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Weights are decoded and scaled to f32, eight columns at a time. A single row
// of activations consumes them in registers, several panels at a time so that
// its FMAs do not wait for one another. More rows share a decoded copy in the
// L1 cache. Both ways give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_FMAKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_FMAKERNEL_H

#include "cpu/kernels/Vector.h"

#include <bit>
#include <cmath>

namespace scaleloom::cpu {

template <typename V> class FmaKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr int kStep = 8;
  static constexpr int kSliceColumns = getMaxSliceColumns(Method::Floats);
  /// A byte is converted to f32 from the top of its lane, which saves a shift.
  /// The result is this many times too large, and a source's `factor` undoes
  /// that.
  static constexpr float kTopByte = 0x1p24F;

  // Each source decodes one type of code. `get` yields one column of a step,
  // and the result times `factor` is the code's value.
  struct Nibbles {
    static constexpr int kBits = 4;
    I32 table;
    float factor;

    explicit Nibbles(const DotRecipe &recipe)
        : table(V::loadByteTable(recipe.nibbleValues.data())),
          factor(float(recipe.unit) / kTopByte) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      I32 quad =
          V::lookupBytes(table, Base::loadNibbleQuad(codes, column / 4, part));
      return Base::toFloat(V::raiseByte(quad, column % 4));
    }
  };

  /// Codes that index a table of floats.
  struct Tabled {
    static constexpr int kBits = 4;
    float table[16];
    float factor = 1;

    explicit Tabled(const DotRecipe &recipe) {
      const float *values = getDecodeTable(recipe.element).data();
      for (int code = 0; code < 16; ++code)
        table[code] = values[code] - float(recipe.zero);
    }
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      const auto word = Base::template load<U32>(codes + part * Base::kBytes);
      return V::lookupFloats(table, word >> (column % 4 * 8 + column / 4 * 4));
    }
  };

  /// 6-bit codes are packed in groups of 16 columns, which is two steps.
  /// `isSecond` says which of the two `codes` points at.
  static SL_INLINE I32 loadSixBits(const uint8_t *codes, int column, int part,
                                   bool isSecond) {
    return isSecond
               ? Base::loadSixBitQuad(codes - kStep * kLanesPerPanel * 6 / 8,
                                      2 + column / 4, part)
               : Base::loadSixBitQuad(codes, column / 4, part);
  }

  struct SixBits {
    static constexpr int kBits = 6;
    float bias;
    float factor = 1 / kTopByte;

    explicit SixBits(const DotRecipe &recipe)
        : bias(float(-recipe.zero) * kTopByte) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part,
                      bool isSecond) const {
      I32 quad = loadSixBits(codes, column, part, isSecond);
      return Base::toFloat(V::raiseByte(quad, column % 4)) + bias;
    }
  };

  /// FP6. A table normalizes the magnitudes, because a plain shift would give
  /// f32 subnormals, and multiplying by one is very slow.
  struct SixBitFloats {
    using U8 = typename V::U8;
    static constexpr int kBits = 6;
    I32 small, large;
    float shortfall, factor = 1;

    explicit SixBitFloats(const DotRecipe &recipe)
        : small(V::loadByteTable(recipe.normalizedFp6.data())),
          large(V::loadByteTable(recipe.normalizedFp6.data() + 16)),
          shortfall(
              std::ldexp(1.0F, 126 + getTiniestExponent(recipe.element))) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part,
                      bool isSecond) const {
      const I32 quad = loadSixBits(codes, column, part, isSecond),
                low = quad & 0x0F0F0F0F;
      const U8 magnitudes = (U8(quad) & 0x10) == 0
                                ? U8(V::lookupBytes(small, low))
                                : U8(V::lookupBytes(large, low));
      const auto bytes = I32(U32(magnitudes) | (U32(quad) << 2 & 0x80808080));
      // The arithmetic shift leaves the sign where it is.
      return F32(U32(V::raiseByte(bytes, column % 4) >> 4) & 0x87F00000) *
             shortfall;
    }
  };

  struct Bytes {
    static constexpr int kBits = 8;
    int32_t flips;
    float bias;
    float factor = 1 / kTopByte;

    explicit Bytes(const DotRecipe &recipe)
        : flips(Base::getSignFlips(recipe)),
          bias(Base::getByteBias(recipe) * kTopByte) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      I32 quad = Base::loadByteQuad(codes, column / 4, part) ^ flips;
      return Base::toFloat(V::raiseByte(quad, column % 4)) + bias;
    }
  };

  template <ElementType Type, int Bits> struct Floats {
    static constexpr int kBits = Bits;
    float factor = Base::getShortfall(Type);

    explicit Floats(const DotRecipe &) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      return Base::template loadFloats<Type>(codes, column * kLanesPerPanel +
                                                        part * kLanes);
    }
  };

  /// The types with E4M3's fields, and any bias. Their NaNs and infinities are
  /// misread: see Range.h.
  struct BiasedE4M3 : Floats<ElementType::E4M3, 8> {
    explicit BiasedE4M3(const DotRecipe &recipe)
        : Floats<ElementType::E4M3, 8>(recipe) {
      this->factor =
          std::ldexp(this->factor, getInfo(recipe.element).minExponent -
                                       getInfo(ElementType::E4M3).minExponent);
    }
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      // Two columns share all but the last instruction of their decoding.
      if constexpr (requires { &V::loadHalfOfE4M3Over256; })
        return V::loadHalfOfE4M3Over256(codes + column / 2 * 2 * kLanesPerPanel,
                                        column % 2);
      else
        return Floats<ElementType::E4M3, 8>::get(codes, column, part, false);
    }
  };

  /// The finite codes of any FP8 type with a sign.
  struct AnyFp8 {
    static constexpr int kBits = 8;
    int shift;
    float leastNormal, factor = 1;

    explicit AnyFp8(const DotRecipe &recipe)
        : shift(23 - getInfo(recipe.element).getMantissaBits()),
          leastNormal(std::ldexp(1.0F, getInfo(recipe.element).minExponent)) {}
    SL_INLINE F32 get(const uint8_t *codes, int column, int part, bool) const {
      const U32 code =
          V::loadU8(codes + column * kLanesPerPanel + part * kLanes);
      // Decode the code both as normal and as subnormal. The smaller value is
      // always the right one.
      const auto normal = F32(((code & 0x7F) << shift) +
                              std::bit_cast<uint32_t>(leastNormal / 2)),
                 subnormal = normal + normal - leastNormal;
      return F32(U32(subnormal < normal ? subnormal : normal) |
                 code >> 7 << 31);
    }
  };

  enum class Rounding : uint8_t { None, ToF16, ToBF16 };

  static SL_INLINE F32 roundToBF16(F32 value) {
    U32 bits = U32(value);
    return F32((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
  }

  /// The log2 of the columns that share one decoded scale: 32, 16, 8 or 1.
  static int getScaleShift(const DotRecipe &recipe) {
    int shift = 5;
    auto fitBlocks = [&](const DotRecipe::Fields &fields) {
      for (const DotRecipe::Field &field : fields.get())
        if (field.numBlocks > 1)
          shift =
              std::min(shift, std::countr_zero(uint64_t(field.blockColumns)));
    };
    fitBlocks(recipe.scales);
    if (recipe.rounding)
      fitBlocks(recipe.offsets);
    return shift < 3 ? 0 : shift;
  }

  /// Decodes and scales a slice's weights. If `Direct`, adds their dot with the
  /// first row to `out`; otherwise writes the weights there. `Panels` can
  /// exceed 1 only if blocks are whole steps and the format does not round.
  template <typename Source, Rounding Round, bool Direct, int Panels = 1>
  __attribute__((noinline)) static void decode(const Slice &slice, F32 *out) {
    static_assert(Panels == 1 || (Direct && Round == Rounding::None));
    constexpr int width = Panels * kParts,
                  maxScales =
                      kSliceColumns * kLanesPerPanel / (Panels > 1 ? kStep : 1);
    const Source source(*slice.recipe);
    const int shift = getScaleShift(*slice.recipe);
    const bool addsOffsets =
        Round != Rounding::None && slice.recipe->offsets.size > 0;
    alignas(kCacheLine) float scales[Panels * maxScales];
    for (int panel = 0; panel < Panels; ++panel)
      Base::decodeScales(slice.getPanel(panel), slice.recipe->scales,
                         1 << shift, source.factor, scales + panel * maxScales);
    alignas(kCacheLine) float offsets[Round == Rounding::None ? 1 : maxScales];
    if (addsOffsets)
      Base::decodeScales(slice, slice.recipe->offsets, 1 << shift, 1, offsets);
    const int64_t scaleStride = Panels == 1 && shift == 0 ? kLanesPerPanel : 0;

    constexpr int stepBytes = kStep * kLanesPerPanel * Source::kBits / 8;
    const uint8_t *codes = slice.codes;
    const auto *lhs = reinterpret_cast<const float *>(slice.lhs);
    const float *secondScales = slice.secondScales;
    const int64_t panelBytes = slice.panelBytes;
    Lookahead ahead(slice, slice.length / kStep);
    F32 sums[width] = {};
    for (int64_t k = 0, end = slice.length; k < end;
         k += kStep, codes += stepBytes) {
      if constexpr (Direct)
        ahead.stream<Panels * stepBytes>();
      // The hardware prefetcher follows only a few streams, so with several
      // panels we prefetch each from the L2 cache into the L1.
      SL_UNROLL
      for (int at = 0; at < (Panels > 1 ? Panels * stepBytes : 0);
           at += kCacheLine)
        prefetch<1>(reinterpret_cast<uintptr_t>(codes) +
                    at / stepBytes * panelBytes + at % stepBytes +
                    8 * kCacheLine);
      const float *scale = scales + (k >> shift) * kLanesPerPanel;
      SL_UNROLL
      for (int j = 0; j < kStep; ++j, scale += scaleStride) {
        SL_UNROLL
        for (int at = 0; at < width; ++at) {
          const int panel = at / kParts, part = at % kParts;
          F32 w = source.get(codes + panel * panelBytes, j, part, k & kStep) *
                  Base::template load<F32>(scale + panel * maxScales +
                                           part * kLanes);
          if constexpr (Round != Rounding::None) {
            w *= Base::template load<F32>(secondScales + part * kLanes);
            if (addsOffsets)
              w += Base::template load<F32>(offsets + (scale - scales) +
                                            part * kLanes);
            w = Round == Rounding::ToF16 ? V::roundToF16(w) : roundToBF16(w);
          }
          if constexpr (Direct)
            sums[at] = V::fma(w, F32(Base::splatWord(lhs + k, j)), sums[at]);
          else
            out[(k + j) * kParts + part] = w;
        }
      }
    }
    SL_UNROLL
    for (int at = 0; at < (Direct ? width : 0); ++at)
      out[at] += sums[at];
  }

  using Copy = F32[kSliceColumns * kParts];

  struct Tile {
    /// A Copy for each panel.
    const F32 *weights;
    const float *lhs;
    F32 *sums;
    Lookahead ahead;
  };

  template <int Rows, int Panels>
  __attribute__((noinline)) static void multiplyTile(const Slice &slice,
                                                     const Tile &start) {
    constexpr int width = Panels * kParts;
    Tile tile = start;
    F32 sums[Rows][width] = {};
    const int64_t stride = slice.lhsStride / int64_t(sizeof(float));
    for (int64_t left = slice.length; left > 0; left -= kStep) {
      tile.ahead.template step<Panels>();
      SL_UNROLL
      for (int j = 0; j < kStep; ++j) {
        SL_UNROLL
        for (int row = 0; row < Rows; ++row) {
          F32 x = F32(Base::splatWord(tile.lhs + row * stride, j));
          SL_UNROLL
          for (int at = 0; at < width; ++at)
            sums[row][at] = V::fma(
                tile.weights[at / kParts * std::extent_v<Copy> + at % kParts],
                x, sums[row][at]);
        }
        tile.weights += kParts;
      }
      tile.lhs += kStep;
    }
    SL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      SL_UNROLL
      for (int at = 0; at < width; ++at)
        tile.sums[row * slice.sumsStride / kLanes + at] += sums[row][at];
    }
  }

  template <int MaxRows, int Panels>
  static void multiplyRows(int64_t rows, const Slice &slice, const Tile &tile) {
    if (rows >= MaxRows)
      multiplyTile<MaxRows, Panels>(slice, tile);
    else if constexpr (MaxRows > 1)
      multiplyRows<MaxRows - 1, Panels>(rows, slice, tile);
  }

  template <int Panels>
  static void multiplyCopy(const Slice &slice, const F32 *copy) {
    const int64_t steps = slice.length / kStep;
    Tile tile = {
        copy, reinterpret_cast<const float *>(slice.lhs),
        static_cast<F32 *>(slice.sums),
        Lookahead(slice, steps * divideCeil(slice.rows, V::kFmaTileRows))};
    for (int64_t left = slice.rows, rows; left > 0; left -= rows) {
      rows = getTileRows(left, V::kFmaTileRows);
      multiplyRows<V::kFmaTileRows, Panels>(rows, slice, tile);
      tile.lhs += rows * slice.lhsStride / int64_t(sizeof(float));
      tile.sums += rows * slice.sumsStride / kLanes;
      tile.ahead.skip(steps);
    }
  }

  template <typename Source, Rounding Round> struct Kernel {
    /// Each vector of sums is a chain of dependent FMAs, and four chains keep
    /// the FMA units busy. But each panel is a separate stream from memory, and
    /// codes of a byte or more are read faster in fewer streams. A rounded
    /// format is bound by its rounding, so it takes one panel.
    static constexpr int kMaxStreams = Source::kBits < 8    ? 4
                                       : Source::kBits < 32 ? 2
                                                            : 1;
    static constexpr int kDirectPanels =
        Round == Rounding::None
            ? std::clamp(std::min(4, 32 / Source::kBits) / kParts, 1,
                         kMaxStreams)
            : 1;
    static_assert(kDirectPanels <= SliceKernel::kMaxPanels);

    static int countPanels(int64_t rows) {
      return rows == 1 ? kDirectPanels : V::kTilePanels;
    }

    static void multiplyRow(const Slice &slice) {
      auto *sums = static_cast<F32 *>(slice.sums);
      if (slice.panels > 1 && getScaleShift(*slice.recipe) > 0)
        return decode<Source, Round, true, kDirectPanels>(slice, sums);
      for (int panel = 0; panel < slice.panels; ++panel)
        decode<Source, Round, true>(slice.getPanel(panel),
                                    sums + panel * kParts);
    }

    static void multiply(const Slice &slice) {
      if (slice.rows == 1)
        return multiplyRow(slice);
      alignas(kCacheLine) Copy copy[V::kTilePanels];
      for (int panel = 0; panel < slice.panels; ++panel)
        decode<Source, Round, false>(slice.getPanel(panel), copy[panel]);
      if (slice.panels == 1)
        multiplyCopy<1>(slice, copy[0]);
      else
        multiplyCopy<V::kTilePanels>(slice, copy[0]);
    }

    static SliceKernel get() { return {multiply, countPanels}; }
  };

  template <typename Source>
  static SliceKernel selectRounding(const DotRecipe &recipe) {
    if (!recipe.rounding)
      return Kernel<Source, Rounding::None>::get();
    return recipe.rounding == ElementType::F16
               ? Kernel<Source, Rounding::ToF16>::get()
               : Kernel<Source, Rounding::ToBF16>::get();
  }

public:
  static SliceKernel select(const DotRecipe &recipe) {
    switch (recipe.element) {
    case ElementType::I8:
    case ElementType::U8:
      return selectRounding<Bytes>(recipe);
    case ElementType::U5:
    case ElementType::U6:
      return selectRounding<SixBits>(recipe);
    case ElementType::E2M3:
    case ElementType::E3M2:
      return selectRounding<SixBitFloats>(recipe);
    case ElementType::E4M3:
    case ElementType::E4M3FNUZ:
    case ElementType::E4M3B11FNUZ:
    case ElementType::E4M3IEEE:
      return selectRounding<BiasedE4M3>(recipe);
    case ElementType::E5M2FNUZ:
    case ElementType::E3M4:
      return selectRounding<AnyFp8>(recipe);
    case ElementType::E5M2:
      return selectRounding<Floats<ElementType::E5M2, 8>>(recipe);
    case ElementType::F16:
      return selectRounding<Floats<ElementType::F16, 16>>(recipe);
    case ElementType::BF16:
      return selectRounding<Floats<ElementType::BF16, 16>>(recipe);
    case ElementType::F32:
      return selectRounding<Floats<ElementType::F32, 32>>(recipe);
    default:
      // With 16 lanes, a table of floats is one instruction.
      if constexpr (kLanes < 16)
        if (!isTable(recipe.element))
          return selectRounding<Nibbles>(recipe);
      return selectRounding<Tabled>(recipe);
    }
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_FMAKERNEL_H
