//===- Range.h - Whether f32 has the range for a dot ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The kernels multiply scales in f32, and decode them by shifts that ignore NaN
// and E8M0's subnormal. That is exact for *ordinary* rows, whose values are
// finite and far from f32's limits. Each row's exponents are measured when it
// is packed or staged. If a row of activations and a panel of weights are not
// ordinary together, their sums are redone in f64: see WideDot.h.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_RANGE_H
#define SCALELOOM_RUNTIME_CPU_RANGE_H

#include "cpu/ScaledMatrix.h"

namespace scaleloom::cpu {

/// Bounds the exponents of a row's values. Leaves out the scale levels that
/// multiply the finished sum, since those are applied in f64.
ExponentRange measureRow(const ScaledMatrix &matrix, int64_t row);

/// The margins leave room for the constants that kernels fold into scales,
/// and for a sum of many terms.
inline constexpr int kMaxOrdinaryExponent = 100;
inline constexpr int kMinProductExponent = -120;

inline bool isOrdinary(ExponentRange lhs, ExponentRange rhs) {
  constexpr int8_t extreme = ExponentRange::getExtreme().min;
  return lhs.min != extreme && rhs.min != extreme &&
         lhs.min + rhs.min >= kMinProductExponent &&
         lhs.max + rhs.max <= kMaxOrdinaryExponent;
}

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_RANGE_H
