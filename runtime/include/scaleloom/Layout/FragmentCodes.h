//===- FragmentCodes.h - How fragments encode -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// GPU kernels include this, so it uses no C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTCODES_H
#define SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTCODES_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::fragments {

/// Four E2M1 codes share 16 bits. For each, these are the places of its bits:
/// the mantissa, the two of the exponent, and the sign. A bf16 has those at 6,
/// 7, 8 and 15, so the first three codes need only a shift.
inline constexpr uint8_t kE2M1Bits[4][4] = {
    {6, 7, 8, 15}, {3, 4, 5, 12}, {0, 1, 2, 9}, {13, 14, 10, 11}};

/// A normalized scale is `(8 + mantissa) * 2^(exponent - kScaleBias - 3)`, with
/// five bits of exponent above three of mantissa. 0 is zero, and 255 is NaN.
inline constexpr int kScaleBias = 22;

/// The E8M0 scales that a kernel can fold into a nonzero code.
inline constexpr uint32_t kMinFoldedScale = 48, kMaxFoldedScale = 144;

} // namespace scaleloom::fragments

#endif // SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTCODES_H
