//===- I8mm.cpp - Byte products by SMMLA ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"

#include <arm_neon.h>

#ifdef __clang__
SL_BEGIN_TARGET("dotprod,i8mm")
#else
SL_BEGIN_TARGET("arch=armv8.2-a+dotprod+i8mm")
#endif
#include "cpu/arm/DotprodLayer.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

namespace {
struct I8mm : Dotprod {
  static constexpr const char *kName = "i8mm";
  static constexpr bool kMultipliesMatrices = true;

  /// `a` and `b` are two rows of eight bytes. The sums are a's rows by b's.
  static SL_INLINE I32 addByteMatrices(I32 sums, I32 a, I32 b) {
    return I32(vmmlaq_s32(int32x4_t(sums), int8x16_t(a), int8x16_t(b)));
  }
  // Both interleave the first or the second halves of two vectors.
  static SL_INLINE I32 zipWords(I32 a, I32 b, int half) {
    return I32(half ? vzip2q_s32(int32x4_t(a), int32x4_t(b))
                    : vzip1q_s32(int32x4_t(a), int32x4_t(b)));
  }
  static SL_INLINE I32 zipHalves(I32 a, I32 b, int half) {
    return I32(half ? vzip2q_s64(int64x2_t(a), int64x2_t(b))
                    : vzip1q_s64(int64x2_t(a), int64x2_t(b)));
  }
};
} // namespace

const KernelSet &cpu::getI8mmKernels() {
  static const KernelSet set =
      Extension<I8mm, getNeonKernels, Method::Bytes>::makeKernels();
  return set;
}
SL_END_TARGET
