//===- Avx512Layer.h - The vector layer for AVX-512 -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_X86_AVX512LAYER_H
#define SCALELOOM_RUNTIME_CPU_X86_AVX512LAYER_H

#include "cpu/kernels/AllKernels.h"

namespace scaleloom::cpu {
// Each file compiles its own copy, for its own instructions.
namespace { // NOLINT(*-anonymous-namespace-in-header)

/// See generic/Portable.cpp for what each member means.
struct Avx512Bw {
  static constexpr const char *kName = "avx512bw";
  static constexpr int kRegisters = 32;
  static constexpr int kSegmentTileRows = 8;
  static constexpr int kFmaTileRows = 12;
  static constexpr int kTilePanels = 2;
  static constexpr int kDirectRows = 8;
  static constexpr KernelTraits kTraits = {};
  static constexpr bool kMultipliesByLane = false;
  static constexpr bool kMultipliesMatrices = false;

  using F32 [[gnu::vector_size(64)]] = float;
  using I32 [[gnu::vector_size(64)]] = int32_t;
  using U32 [[gnu::vector_size(64)]] = uint32_t;
  using I16 [[gnu::vector_size(64)]] = int16_t;
  using U16 [[gnu::vector_size(64)]] = uint16_t;
  using U8 [[gnu::vector_size(64)]] = uint8_t;

  static SL_INLINE void pin(I32 &value) { asm volatile("" : "+v"(value)); }

  static SL_INLINE F32 fma(F32 a, F32 b, F32 c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  static SL_INLINE U16 multiplyBytePairs(I32 a, I32 b) {
    return U16(_mm512_maddubs_epi16(__m512i(a), __m512i(b)));
  }
  static SL_INLINE I32 multiplyWordPairs(I32 a, I32 b) {
    return I32(_mm512_madd_epi16(__m512i(a), __m512i(b)));
  }
  static SL_INLINE I32 lookupBytes(I32 table, I32 indices) {
    return I32(_mm512_shuffle_epi8(__m512i(table), __m512i(indices)));
  }
  static SL_INLINE I32 loadByteTable(const int8_t *entries) {
    return I32(_mm512_broadcast_i32x4(load16(entries)));
  }
  static SL_INLINE F32 lookupFloats(const float *table, U32 indices) {
    return _mm512_permutexvar_ps(__m512i(indices), _mm512_loadu_ps(table));
  }
  static SL_INLINE I32 raiseByte(I32 quad, int byte) {
    // An index with its top bit set selects zero.
    I32 sources =
        I32{0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12, 0, 4, 8, 12} + byte;
    return lookupBytes(quad, sources << 24 | 0x808080);
  }

  static SL_INLINE U32 loadU8(const uint8_t *data) {
    return U32(_mm512_cvtepu8_epi32(load16(data)));
  }
  static SL_INLINE U32 loadU16(const uint8_t *data) {
    return U32(_mm512_cvtepu16_epi32(load32(data)));
  }
  static SL_INLINE F32 loadF16(const uint8_t *data) {
    return _mm512_cvtph_ps(load32(data));
  }
  static SL_INLINE F32 loadE5M2(const uint8_t *data) {
    return _mm512_cvtph_ps(
        _mm256_slli_epi16(_mm256_cvtepu8_epi16(load16(data)), 8));
  }
  static SL_INLINE F32 loadE4M3Over256(const uint8_t *data) {
    __m256i shifted = _mm256_slli_epi16(_mm256_cvtepi8_epi16(load16(data)), 7);
    return _mm512_cvtph_ps(
        _mm256_and_si256(shifted, _mm256_set1_epi16(int16_t(0xBF80))));
  }
  /// Like `loadE4M3Over256`, for the first or the second 16 of 32 codes.
  static SL_INLINE F32 loadHalfOfE4M3Over256(const uint8_t *data, int half) {
    const auto both =
        __m512i(U16(_mm512_cvtepi8_epi16(load32(data))) << 7 & 0xBF80);
    return _mm512_cvtph_ps(half ? _mm512_extracti64x4_epi64(both, 1)
                                : _mm512_castsi512_si256(both));
  }
  static SL_INLINE F32 roundToF16(F32 value) {
    return _mm512_cvtph_ps(_mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
  }

  static SL_INLINE int32_t reduceMax(I32 lanes) {
    return _mm512_reduce_max_epi32(__m512i(lanes));
  }
  static SL_INLINE void storeLowBytes(uint8_t *data, I32 lanes) {
    _mm_storeu_si128(reinterpret_cast<__m128i_u *>(data),
                     _mm512_cvtepi32_epi8(__m512i(lanes)));
  }

protected:
  static SL_INLINE __m128i load16(const void *data) {
    return _mm_loadu_si128(static_cast<const __m128i_u *>(data));
  }
  static SL_INLINE __m256i load32(const void *data) {
    return _mm256_loadu_si256(static_cast<const __m256i_u *>(data));
  }
};

} // namespace
} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_X86_AVX512LAYER_H
