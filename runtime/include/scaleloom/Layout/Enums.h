//===- Enums.h - Element types and quantize rules ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Plans and the C API store these numbers: append, never renumber. GPU kernels
// include this, so it uses no C++ library.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_ENUMS_H
#define SCALELOOM_LAYOUT_ENUMS_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom {

enum class ElementType : uint8_t {
  I1,
  I4,
  U4,
  I8,
  U8,
  I16,
  U16,
  I32,
  U32,
  I64,
  U64,
  E2M1,
  E4M3,
  E5M2,
  E8M0,
  F16,
  BF16,
  F32,
  F64,
  U5,
  U6,
  E2M3,
  E3M2,
  E4M3FNUZ,
  E5M2FNUZ,
  E4M3B11FNUZ,
  E3M4,
  /// With infinities. `E4M3` is the usual f8E4M3FN, which has none.
  E4M3IEEE,
  I2,
  U2,
  /// The rest index a table, and serve only as a format's codes: see
  /// CodeTables.h.
  NF4,
  NF4AsBF16,
  NF4AsF16,
  IQ4,
};
inline constexpr int kNumElementTypes = int(ElementType::IQ4) + 1;

/// `amax` is the largest magnitude in a block, `max` the largest value of a
/// code, and `emax` the exponent of `max`.
enum class QuantizeRule : uint8_t {
  /// OCP MX: `2^(floor(log2 amax) - emax)`. The largest elements may clip.
  Floor,
  /// `amax / max`, rounded up to a power of two, as in cuDNN and JAX.
  RoundUp,
  /// `amax / (max * global)`, rounded to the nearest scale. This is NVFP4 as
  /// Model Optimizer writes it, and symmetric integer quantization.
  Nearest,
  /// Q4_0 and Q8_0 as ggml's reference code writes them.
  Ggml,
  /// XLA's `__op$quantize`: `amax / 2^emax`, by plain casts. Nothing is
  /// clamped, and a block of zeros gets a NaN scale under E8M0.
  Xla,
};

/// What a GPU's MMA multiplies. Plans store these numbers.
enum class MmaType : uint8_t { BF16, I8 };

/// When a kernel that reads a FragmentLayout applies the scales that vary along
/// K.
enum class FragmentScaling : uint8_t {
  /// There are none.
  None,
  /// To the codes before the MMA, since bf16 holds each product exactly.
  Folded,
  /// The same, where the format says that each product is rounded to bf16.
  Rounded,
  /// To each block's sum, in f32.
  PerBlock,
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_ENUMS_H
