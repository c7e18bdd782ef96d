//===- Quantizer.h - The quantize rules -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// They give the same codes and scales as the layout library's Quantizer.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_QUANTIZER_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_QUANTIZER_H

#include "Matrix.h"

namespace scaleloom::gpu {

inline uint32_t getLarger(uint32_t a, uint32_t b) { return max(a, b); }

/// As bits, which order as the magnitudes do, with NaN the largest.
inline uint32_t getMagnitude(float value) { return toBits(value) & 0x7FFFFFFF; }
/// 0 for a value that is not finite.
inline uint32_t getFiniteMagnitude(float value) {
  constexpr uint32_t infinity = 0x7F800000;
  return getMagnitude(value) < infinity ? getMagnitude(value) : 0;
}

/// The largest magnitude that codes reach on both sides of zero.
inline float getMaxCode(const MatrixConfig &format) {
  return min(format.element.largest - float(format.zero),
             float(format.zero) - format.element.lowest);
}

/// For a tensor whose largest finite magnitude is `amax`.
inline float chooseGlobalScale(const MatrixConfig &format, float amax) {
  // The lower limit keeps its product with E4M3's smallest value a normal f32.
  return amax == 0 ? 1
                   : max(amax / (getMaxCode(format) *
                                 format.levels[0].element.largest),
                         0x1p-117F);
}

/// Finds a block's first value of the largest magnitude.
class Extreme {
public:
  /// `at` is its place in the block, and rises from call to call.
  void include(float value, uint32_t at) {
    if (getMagnitude(value) > largest)
      place = ~(at << 1 | toBits(value) >> 31);
    largest = max(largest, getMagnitude(value));
  }

  /// The extreme of all that `lanes` neighbouring lanes have seen. It has its
  /// sign only under ggml's rule.
  float share(uint32_t lanes, QuantizeRule rule) const {
    const uint32_t amax = reduceLanes(largest, lanes, getLarger);
    const uint32_t first =
        rule == QuantizeRule::Ggml
            ? reduceLanes(largest == amax ? place : 0, lanes, getLarger)
            : 0;
    return toFloat(first ? amax | ~first << 31 : amax);
  }

private:
  uint32_t largest = 0, place = 0;
};

class BlockQuantizer {
public:
  /// For a block of `input` values whose Extreme is `extreme`.
  BlockQuantizer(const Element &input, const MatrixConfig &result,
                 QuantizeRule rule, float extreme, float global)
      : input(input), result(result), rule(rule) {
    const Element &scale = result.levels[0].element;
    const float amax = __builtin_fabsf(extreme),
                lowered =
                    amax *
                    toFloat(uint32_t(127 - result.element.maxExponent) << 23);
    if (rule == QuantizeRule::Ggml) {
      // Codes come from the scale before it is rounded.
      const float exact = result.element.bits == 4 ? extreme / -8 : amax / 127;
      factor = __builtin_isnormal(exact) ? 1 / exact : 0;
      code = __builtin_isfinite(amax) ? encode(scale, exact) : scale.nanCode;
    } else if (rule == QuantizeRule::Xla) {
      code = encode(scale, roundTo(input, lowered));
      factor = roundTo(input, decode(scale, code));
    } else if (!__builtin_isfinite(amax) || amax == 0) {
      code = amax != 0                       ? scale.nanCode
             : rule == QuantizeRule::Nearest ? encode(scale, 1)
                                             : 0;
      factor = amax != 0 ? __builtin_nanf("") : 1;
    } else {
      code =
          rule == QuantizeRule::Floor
              ? uint32_t(max(int32_t(toBits(amax) >> 23) -
                                 result.element.maxExponent,
                             0))
          : rule == QuantizeRule::RoundUp
              ? encodeE8M0RoundingUp(amax / getMaxCode(result))
              : max(encode(scale, amax / (getMaxCode(result) * global), true),
                    1U);
      factor = decode(scale, code) * global;
    }
  }

  uint32_t quantize(float value) const {
    const Element &element = result.element;
    if (rule == QuantizeRule::Ggml)
      return encode(element, element.bits == 4
                                 ? __builtin_truncf(value * factor + 8.5F)
                                 : __builtin_roundf(value * factor));
    const float quotient = rule == QuantizeRule::Xla
                               ? roundTo(input, value / factor)
                               : value / factor;
    if (quotient != quotient)
      return encode(element, __builtin_nanf(""));
    return encode(element,
                  element.isFloat
                      ? quotient
                      : __builtin_rintf(quotient) + float(result.zero),
                  rule != QuantizeRule::Xla);
  }

  /// Of the block's scale.
  uint32_t code;

private:
  const Element &input;
  const MatrixConfig &result;
  QuantizeRule rule;
  /// It divides the values, but under ggml's rule it multiplies them.
  float factor;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_QUANTIZER_H
