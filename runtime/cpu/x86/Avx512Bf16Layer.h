//===- Avx512Bf16Layer.h - FP8 products for AVX-512 with BF16 -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_X86_AVX512BF16LAYER_H
#define SCALELOOM_RUNTIME_CPU_X86_AVX512BF16LAYER_H

#include "cpu/x86/Avx512VnniLayer.h"

namespace scaleloom::cpu {
namespace { // NOLINT(*-anonymous-namespace-in-header)

struct Avx512Bf16 : Avx512Vnni {
  static constexpr const char *kName = "avx512_bf16";
  static constexpr KernelTraits kTraits = {.sumsByteQuads = true,
                                           .sumsBf16Pairs = true};

  /// `sum` holds f32. The instruction flushes subnormals, but products of FP8
  /// values are never that small.
  static SL_INLINE I32 addBf16Pairs(I32 sum, I32 a, I32 b) {
    return I32(_mm512_dpbf16_ps(F32(sum), __m512bh(a), __m512bh(b)));
  }

  class Bf16Table {
  public:
    explicit Bf16Table(const uint8_t *bytes) {
      std::memcpy(quarters, bytes, sizeof quarters);
    }

    /// Reads four columns of 16 codes, and returns the first two or the last
    /// two as a pair of bf16 in each lane.
    SL_INLINE I32 decodePairs(const uint8_t *columns, int half, int) const {
      // Within each 16 bytes: the half, then four rows, then the column.
      const I32 order =
          I32{0x11011000, 0x13031202, 0x31213020, 0x33233222,
              0x11011000, 0x13031202, 0x31213020, 0x33233222,
              0x11011000, 0x13031202, 0x31213020, 0x33233222,
              0x11011000, 0x13031202, 0x31213020, 0x33233222} +
          I32{0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12} * 0x01010101;
      const __m512i codes =
          _mm512_permutexvar_epi8(__m512i(order), _mm512_loadu_si512(columns));
      const __m512i low =
          _mm512_permutex2var_epi8(quarters[0], codes, quarters[1]);
      const auto high = __m512i(
          I32(_mm512_permutex2var_epi8(quarters[2], codes, quarters[3])) |
          (I32(codes) & int32_t(0x80808080)));
      return I32(half ? _mm512_unpackhi_epi8(low, high)
                      : _mm512_unpacklo_epi8(low, high));
    }

  private:
    __m512i quarters[4];
  };
};

} // namespace
} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_X86_AVX512BF16LAYER_H
