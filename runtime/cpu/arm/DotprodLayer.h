//===- DotprodLayer.h - The vector layer with SDOT ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_ARM_DOTPRODLAYER_H
#define SCALELOOM_RUNTIME_CPU_ARM_DOTPRODLAYER_H

#include "cpu/arm/NeonLayer.h"

namespace scaleloom::cpu {
namespace { // NOLINT(*-anonymous-namespace-in-header)

struct Dotprod : NeonBase {
  static constexpr const char *kName = "dotprod";
  static constexpr int kSegmentTileRows = 4;

  static SL_INLINE I32 addByteQuads(I32 sum, I32 a, I32 b) {
    return I32(vdotq_s32(int32x4_t(sum), int8x16_t(a), int8x16_t(b)));
  }
};

} // namespace
} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_ARM_DOTPRODLAYER_H
