//===- DotKernel.h - Which CPU kernel takes which formats -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The compiler routes by these rules and the runtime checks plans against
// them, so the two cannot disagree.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_DOTKERNEL_H
#define SCALELOOM_LAYOUT_DOTKERNEL_H

#include "scaleloom/Layout/Format.h"

namespace scaleloom {

/// Plans store these numbers: append, never renumber.
enum class DotKernel : uint8_t {
  /// Weights of 4 to 6 bits times activations that fit a signed byte, summed as
  /// i16.
  Int4,
  /// Integer weights times integer activations, multiplied as i16.
  Int8,
  /// Both sides are decoded to f32, a cache-sized piece at a time.
  Fma,
};

/// The integer kernels apply one pair of scales to a segment of 32 or, failing
/// that, 16 columns. Returns 0 if the blocks allow neither.
int getSegmentLength(const Format &lhs, const Format &rhs);

/// Why `kernel` cannot compute this dot, or nothing if it can.
std::optional<std::string> findKernelObstacle(DotKernel kernel,
                                              const Format &lhs,
                                              const Format &rhs,
                                              ElementType accumulator);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_DOTKERNEL_H
