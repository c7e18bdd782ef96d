//===- Pairs.h - Arithmetic on halves and bytes of a word -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PAIRS_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PAIRS_H

#include "Device.h"

namespace scaleloom::gpu {

/// `(value & mask) ^ flips` in one instruction, which ptxas would not choose if
/// both are constants. 0x6A is that function's truth table, `(0xF0 & 0xCC) ^
/// 0xAA` (PTX ISA, "lop3").
inline uint32_t maskAndFlip(uint32_t value, uint32_t mask, uint32_t flips) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0x6A;"
      : "=r"(result)
      : "r"(value), "r"(mask), "r"(flips));
  return result;
}

/// `a * b + c`. For a constant `b`, LLVM would use a shift and an OR, which
/// both run on the slower pipe.
inline uint32_t multiplyAdd(uint32_t a, uint32_t b, uint32_t c) {
  uint32_t result;
  asm("mad.lo.u32 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

/// Hides how `value` was made. LLVM would otherwise fold each constant that is
/// added to it into a register of its own, in place of an instruction's offset.
inline uint32_t makeOpaque(uint32_t value) {
  asm("" : "+r"(value));
  return value;
}

// The rest are on pairs of bf16 values, and keep subnormals.

inline uint32_t subtractPairs(uint32_t a, uint32_t b) {
  uint32_t result;
  asm("sub.rn.bf16x2 %0, %1, %2;" : "=r"(result) : "r"(a), "r"(b));
  return result;
}

/// Multiplies both of `pair` by the low or the high one of `factors`. The
/// instruction selects that for free.
inline uint32_t multiplyByHalf(uint32_t pair, uint32_t factors, bool isHigh) {
  uint32_t result;
#define SL_MULTIPLY(HALF)                                                      \
  asm("{ .reg .b16 low, high; .reg .b32 twice; mov.b32 {low, high}, %2; "      \
      "mov.b32 twice, {" HALF ", " HALF "}; mul.rn.bf16x2 %0, %1, twice; }"    \
      : "=r"(result)                                                           \
      : "r"(pair), "r"(factors))
  if (isHigh) // NOLINT(bugprone-branch-clone): it does not compare asm strings.
    SL_MULTIPLY("high");
  else
    SL_MULTIPLY("low");
#undef SL_MULTIPLY
  return result;
}

inline uint32_t roundToBf16Pair(float low, float high) {
  uint32_t result;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(result) : "f"(high), "f"(low));
  return result;
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PAIRS_H
