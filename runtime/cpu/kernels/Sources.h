//===- Sources.h - Ways to read the weights of one step -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A source yields, for one step of a segment, four bytes for each row of a
// panel. `kBits` is the size of one weight in the memory that it reads.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_SOURCES_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_SOURCES_H

#include "cpu/kernels/Vector.h"

namespace scaleloom::cpu {

/// Turns a quad of signed bytes into the i16 of an even or an odd step.
template <typename V>
SL_INLINE typename V::I16 widenQuad(typename V::I32 quad, int step) {
  using I16 = typename V::I16;
  return (step % 2 ? I16(quad) : I16(typename V::U16(quad) << 8)) >> 8;
}

/// Any 4-bit codes, through a table.
template <typename V, Method Kind> struct Nibbles {
  using I32 = typename V::I32;
  static constexpr int kBits = 4;
  I32 table;

  explicit Nibbles(const DotRecipe &recipe) {
    int8_t values[16];
    for (int code = 0; code < 16; ++code)
      values[code] = int8_t(recipe.nibbleValues[code] + recipe.codeOffset);
    table = V::loadByteTable(values);
  }
  SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
    const int quad = Kind == Method::Bytes ? step : step / 2;
    I32 values = V::lookupBytes(
        table, VectorHelpers<V>::loadNibbleQuad(segment, quad, part));
    return Kind == Method::Bytes ? values : I32(widenQuad<V>(values, step));
  }
};

/// Unsigned codes of 4 or 6 bits, which are multiplied as they are.
template <typename V, int Bits> struct UnsignedCodes {
  static constexpr int kBits = Bits;

  explicit UnsignedCodes(const DotRecipe &) {}
  SL_INLINE typename V::I32 get(const uint8_t *segment, int step,
                                int part) const {
    return Bits == 4 ? VectorHelpers<V>::loadNibbleQuad(segment, step, part)
                     : VectorHelpers<V>::loadSixBitQuad(segment, step, part);
  }
};

/// 6-bit codes less their zero point, as i16. This serves the formats that
/// would overflow the sums of BytePairs.
template <typename V> struct SixBitWords {
  static constexpr int kBits = 6;
  int16_t zero;

  explicit SixBitWords(const DotRecipe &recipe) : zero(int16_t(recipe.zero)) {}
  SL_INLINE typename V::I32 get(const uint8_t *segment, int step,
                                int part) const {
    return typename V::I32(
        widenQuad<V>(VectorHelpers<V>::loadSixBitQuad(segment, step / 2, part),
                     step) -
        zero);
  }
};

/// 8-bit codes. `IsPlain` ones are signed, and have no zero point.
template <typename V, Method Kind, bool IsPlain> struct WholeBytes {
  using Base = VectorHelpers<V>;
  using I32 = typename V::I32;
  static constexpr int kBits = 8;
  int32_t flips;
  int16_t bias;

  explicit WholeBytes(const DotRecipe &recipe)
      : flips(Base::getSignFlips(recipe)), bias(Base::getByteBias(recipe)) {}
  SL_INLINE I32 get(const uint8_t *segment, int step, int part) const {
    I32 quad = Base::loadByteQuad(
        segment, Kind == Method::Bytes ? step : step / 2, part);
    const int32_t toSigned = IsPlain ? 0 : flips;
    if constexpr (Kind == Method::Bytes)
      return quad ^
             (V::kTraits.hasSignedWeights ? toSigned
                                          : toSigned ^ int32_t(0x80808080));
    else
      return I32(widenQuad<V>(quad ^ toSigned, step) +
                 int16_t(IsPlain ? 0 : bias));
  }
};

/// FP8 codes as bf16, through a table of the magnitudes.
template <typename V> struct Fp8Pairs {
  static constexpr int kBits = 8;
  typename V::Bf16Table table;

  explicit Fp8Pairs(const DotRecipe &recipe)
      : table(getBf16Bytes(recipe.element)) {}
  SL_INLINE typename V::I32 get(const uint8_t *segment, int step,
                                int part) const {
    return table.decodePairs(segment + step / 2 * kCacheLine, step % 2, part);
  }
};

/// Reads the copy that another source was decoded into, in the L1 cache.
template <typename V, Method Kind> struct Decoded {
  static constexpr int kBits = Kind == Method::Bytes ? 8 : 16;

  SL_INLINE typename V::I32 get(const uint8_t *segment, int step,
                                int part) const {
    return VectorHelpers<V>::loadByteQuad(segment, step, part);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_SOURCES_H
