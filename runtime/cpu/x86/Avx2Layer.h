//===- Avx2Layer.h - The vector layer for AVX2, FMA and F16C --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_X86_AVX2LAYER_H
#define SCALELOOM_RUNTIME_CPU_X86_AVX2LAYER_H

#include "cpu/kernels/AllKernels.h"

namespace scaleloom::cpu {
// Each file compiles its own copy, for its own instructions.
namespace { // NOLINT(*-anonymous-namespace-in-header)

/// See generic/Portable.cpp for what each member means.
struct Avx2 {
  static constexpr const char *kName = "avx2";
  static constexpr int kRegisters = 16;
  static constexpr int kSegmentTileRows = 4;
  static constexpr int kFmaTileRows = 6;
  static constexpr int kTilePanels = 1;
  static constexpr int kDirectRows = 2;
  static constexpr KernelTraits kTraits = {};
  static constexpr bool kMultipliesByLane = false;
  static constexpr bool kMultipliesMatrices = false;

  using F32 [[gnu::vector_size(32)]] = float;
  using I32 [[gnu::vector_size(32)]] = int32_t;
  using U32 [[gnu::vector_size(32)]] = uint32_t;
  using I16 [[gnu::vector_size(32)]] = int16_t;
  using U16 [[gnu::vector_size(32)]] = uint16_t;
  using U8 [[gnu::vector_size(32)]] = uint8_t;

  static SL_INLINE void pin(I32 &value) { asm volatile("" : "+x"(value)); }

  static SL_INLINE F32 fma(F32 a, F32 b, F32 c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  static SL_INLINE U16 multiplyBytePairs(I32 a, I32 b) {
    return U16(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
  }
  static SL_INLINE I32 multiplyWordPairs(I32 a, I32 b) {
    return I32(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  }
  static SL_INLINE I32 lookupBytes(I32 table, I32 indices) {
    return I32(_mm256_shuffle_epi8(__m256i(table), __m256i(indices)));
  }
  static SL_INLINE I32 loadByteTable(const int8_t *entries) {
    return I32(_mm256_broadcastsi128_si256(load16(entries)));
  }
  static SL_INLINE F32 lookupFloats(const float *table, U32 indices) {
    return _mm256_blendv_ps(
        _mm256_permutevar8x32_ps(_mm256_loadu_ps(table), __m256i(indices)),
        _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + 8), __m256i(indices)),
        F32(indices << 28));
  }
  static SL_INLINE I32 raiseByte(I32 quad, int byte) {
    // An index with its top bit set selects zero.
    I32 sources = I32{0, 4, 8, 12, 0, 4, 8, 12} + byte;
    return lookupBytes(quad, sources << 24 | 0x808080);
  }

  static SL_INLINE U32 loadU8(const uint8_t *data) {
    return U32(_mm256_cvtepu8_epi32(_mm_loadu_si64(data)));
  }
  static SL_INLINE U32 loadU16(const uint8_t *data) {
    return U32(_mm256_cvtepu16_epi32(load16(data)));
  }
  static SL_INLINE F32 loadF16(const uint8_t *data) {
    return _mm256_cvtph_ps(load16(data));
  }
  static SL_INLINE F32 loadE5M2(const uint8_t *data) {
    return _mm256_cvtph_ps(
        _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_loadu_si64(data)));
  }
  static SL_INLINE F32 loadE4M3Over256(const uint8_t *data) {
    // Shifted into an f16's fields, every code, subnormals included, is 256
    // times too small, because f16's exponent bias is 8 greater.
    __m128i shifted =
        _mm_slli_epi16(_mm_cvtepi8_epi16(_mm_loadu_si64(data)), 7);
    return _mm256_cvtph_ps(
        _mm_and_si128(shifted, _mm_set1_epi16(int16_t(0xBF80))));
  }
  static SL_INLINE F32 roundToF16(F32 value) {
    return _mm256_cvtph_ps(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }

  static SL_INLINE int32_t reduceMax(I32 lanes) {
    __m128i most = _mm_max_epi32(getHalf<0>(lanes), getHalf<1>(lanes));
    most = _mm_max_epi32(most, _mm_shuffle_epi32(most, 0x4E));
    return _mm_cvtsi128_si32(
        _mm_max_epi32(most, _mm_shuffle_epi32(most, 0xB1)));
  }
  static SL_INLINE void storeLowBytes(uint8_t *data, I32 lanes) {
    __m128i words = _mm_packus_epi32(getHalf<0>(lanes), getHalf<1>(lanes));
    _mm_storeu_si64(data, _mm_packus_epi16(words, words));
  }

protected:
  static SL_INLINE __m128i load16(const void *data) {
    return _mm_loadu_si128(static_cast<const __m128i_u *>(data));
  }
  template <int Half> static SL_INLINE __m128i getHalf(I32 lanes) {
    return _mm256_extracti128_si256(__m256i(lanes), Half);
  }
};

} // namespace
} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_X86_AVX2LAYER_H
