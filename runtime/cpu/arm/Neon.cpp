//===- Neon.cpp - The kernels for any AArch64 -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/KernelSets.h"

#include <arm_neon.h>

#include "cpu/arm/NeonLayer.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

namespace {
/// With no dot instruction, each byte product has a lane of its own until the
/// end of a segment. Eight products of a narrow code fit an i16.
struct NarrowProduct {
  using I32 = NeonBase::I32;
  struct Sum {
    int16x8_t low, high;
    I32 start;
  };
  static constexpr Method kMethod = Method::Bytes;
  static constexpr bool kIsWide = false;

  static SL_INLINE Sum begin(I32 start) { return {{}, {}, start}; }
  static SL_INLINE void add(Sum &sum, I32 weights, I32 x) {
    NeonBase::hide(x);
    sum.low = vmlal_s8(sum.low, vget_low_s8(int8x16_t(weights)),
                       vget_low_s8(int8x16_t(x)));
    sum.high = vmlal_high_s8(sum.high, int8x16_t(weights), int8x16_t(x));
    NeonBase::hide(sum.low);
    NeonBase::hide(sum.high);
  }
  static SL_INLINE I32 end(Sum sum) {
    return sum.start +
           I32(vpaddq_s32(vpaddlq_s16(sum.low), vpaddlq_s16(sum.high)));
  }
};

/// An i16 holds one product of whole bytes, -128 * -128 included.
struct WholeProduct {
  using I32 = NeonBase::I32;
  struct Sum {
    int32x4_t low, high;
    I32 start;
  };
  static constexpr Method kMethod = Method::Bytes;
  static constexpr bool kIsWide = true;

  static SL_INLINE Sum begin(I32 start) { return {{}, {}, start}; }
  static SL_INLINE void add(Sum &sum, I32 weights, I32 x) {
    NeonBase::hide(x);
    sum.low = vpadalq_s16(sum.low, vmull_s8(vget_low_s8(int8x16_t(weights)),
                                            vget_low_s8(int8x16_t(x))));
    sum.high =
        vpadalq_s16(sum.high, vmull_high_s8(int8x16_t(weights), int8x16_t(x)));
    NeonBase::hide(sum.low);
    NeonBase::hide(sum.high);
  }
  static SL_INLINE I32 end(Sum sum) {
    return sum.start + I32(vpaddq_s32(sum.low, sum.high));
  }
};

struct Neon : NeonBase {
  static constexpr const char *kName = "neon";
  static constexpr int kSegmentTileRows = 2;

  /// Not volatile, so that the compiler can still schedule for in-order cores.
  static SL_INLINE void pin(I32 &value) { hide(value); }

  template <int Bits>
  using ByteProduct =
      std::conditional_t<Bits == 8, WholeProduct, NarrowProduct>;
};
} // namespace

const KernelSet &cpu::getNeonKernels() {
  static constexpr KernelSet set = makeKernels<Neon>();
  return set;
}
