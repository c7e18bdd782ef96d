//===- NeonLayer.h - The vector layer for any AArch64 ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_ARM_NEONLAYER_H
#define SCALELOOM_RUNTIME_CPU_ARM_NEONLAYER_H

#include "cpu/kernels/AllKernels.h"

namespace scaleloom::cpu {
// Each file compiles its own copy, for its own instructions.
namespace { // NOLINT(*-anonymous-namespace-in-header)

/// See generic/Portable.cpp for what each member means.
struct NeonBase {
  static constexpr int kRegisters = 32;
  static constexpr int kFmaTileRows = 5;
  static constexpr int kTilePanels = 1;
  static constexpr int kDirectRows = 2;
  static constexpr KernelTraits kTraits = {.sumsByteQuads = true,
                                           .hasSignedWeights = true};
  /// A multiply takes one factor from a lane, so a splat costs nothing.
  static constexpr bool kMultipliesByLane = true;
  static constexpr bool kMultipliesMatrices = false;

  using F32 [[gnu::vector_size(16)]] = float;
  using I32 [[gnu::vector_size(16)]] = int32_t;
  using U32 [[gnu::vector_size(16)]] = uint32_t;
  using I16 [[gnu::vector_size(16)]] = int16_t;
  using U16 [[gnu::vector_size(16)]] = uint16_t;
  using U8 [[gnu::vector_size(16)]] = uint8_t;

  static SL_INLINE void pin(I32 &value) { asm volatile("" : "+w"(value)); }
  /// Keeps a value whole and in a register, but lets the scheduler move it.
  template <typename T> static SL_INLINE void hide(T &value) {
    asm("" : "+w"(value));
  }
  /// Without `hide`, the compiler splits this load into one for each lane.
  static SL_INLINE I32 loadLanes(const void *words) {
    auto lanes = I32(vld1q_u8(static_cast<const uint8_t *>(words)));
    hide(lanes);
    return lanes;
  }

  static SL_INLINE F32 fma(F32 a, F32 b, F32 c) {
    return F32(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
  }
  static SL_INLINE I32 multiplyWordPairs(I32 a, I32 b) {
    return I32(vpaddq_s32(
        vmull_s16(vget_low_s16(int16x8_t(a)), vget_low_s16(int16x8_t(b))),
        vmull_high_s16(int16x8_t(a), int16x8_t(b))));
  }
  static SL_INLINE I32 lookupBytes(I32 table, I32 indices) {
    return I32(vqtbl1q_u8(uint8x16_t(table), uint8x16_t(indices)));
  }
  static SL_INLINE I32 loadByteTable(const int8_t *entries) {
    return I32(vld1q_s8(entries));
  }
  static SL_INLINE F32 lookupFloats(const float *table, U32 indices) {
    return F32(
        vqtbl4q_u8(vld1q_u8_x4(reinterpret_cast<const uint8_t *>(table)),
                   uint8x16_t((indices & 15) * 0x04040404 + 0x03020100)));
  }
  static SL_INLINE I32 raiseByte(I32 quad, int byte) {
    // An index past the table selects zero.
    return lookupBytes(quad, (I32{0, 4, 8, 12} + byte) << 24 | 0x808080);
  }

  static SL_INLINE U32 loadU8(const uint8_t *data) {
    return U32(vmovl_u16(vget_low_u16(vmovl_u8(loadFourBytes(data)))));
  }
  static SL_INLINE U32 loadU16(const uint8_t *data) {
    return U32(vmovl_u16(uint16x4_t(vld1_u8(data))));
  }
  static SL_INLINE F32 loadF16(const uint8_t *data) {
    return fromF16(uint16x4_t(vld1_u8(data)));
  }
  static SL_INLINE F32 loadE5M2(const uint8_t *data) {
    return fromF16(vget_low_u16(vshll_n_u8(loadFourBytes(data), 8)));
  }
  static SL_INLINE F32 loadE4M3Over256(const uint8_t *data) {
    // Shifted into an f16's fields, every code, subnormals included, is 256
    // times too small, because f16's exponent bias is 8 greater.
    const int16x4_t shifted =
        vget_low_s16(vshll_n_s8(int8x8_t(loadFourBytes(data)), 7));
    return fromF16(vand_u16(uint16x4_t(shifted), vdup_n_u16(0xBF80)));
  }
  static SL_INLINE F32 roundToF16(F32 value) {
    return F32(vcvt_f32_f16(vcvt_f16_f32(float32x4_t(value))));
  }

  static SL_INLINE int32_t reduceMax(I32 lanes) {
    return vmaxvq_s32(int32x4_t(lanes));
  }
  static SL_INLINE void storeLowBytes(uint8_t *data, I32 lanes) {
    const int32_t bytes = lookupBytes(lanes, I32{} + 0x0C080400)[0];
    std::memcpy(data, &bytes, sizeof bytes);
  }

private:
  static SL_INLINE uint8x8_t loadFourBytes(const uint8_t *data) {
    uint32_t word;
    std::memcpy(&word, data, sizeof word);
    return uint8x8_t(vdup_n_u32(word));
  }
  static SL_INLINE F32 fromF16(uint16x4_t halves) {
    return F32(vcvt_f32_f16(float16x4_t(halves)));
  }
};

} // namespace
} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_ARM_NEONLAYER_H
