//===- Quantize.h - Rules that pick scales and codes ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A rule matters only when quantizing; decoding is the same for all of them.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_QUANTIZE_H
#define SCALELOOM_LAYOUT_QUANTIZE_H

#include "scaleloom/Layout/Format.h"

namespace scaleloom {

/// Why `rule` cannot produce `format`, or nothing if it can.
std::optional<std::string> findQuantizeFault(const Format &format,
                                             QuantizeRule rule);

/// The rule that a format is usually written with.
QuantizeRule getUsualRule(const Format &format);

struct BlockScale {
  uint64_t code;
  /// What elements are divided by before they are rounded and saturated. NaN
  /// if the block holds a NaN or an infinity.
  float divisor;
};

/// Quantizes blocks to one format, by one rule. Never allocates.
class Quantizer {
public:
  /// `input` is the type that the values had before they were widened to f32.
  Quantizer(const Format &format, QuantizeRule rule,
            ElementType input = ElementType::F32);

  /// The global scale under which the largest block scale just fits, given
  /// the largest finite magnitude in the tensor.
  float chooseGlobalScale(float amax) const;

  /// Whether `chooseScale` and a saturating division describe the rule.
  bool dividesByScale() const { return rule <= QuantizeRule::Nearest; }
  BlockScale chooseScale(float amax, float global) const;
  /// The same for several blocks, and much faster.
  void chooseScales(std::span<const float> amax, float global, uint32_t *codes,
                    float *divisors) const;

  /// Writes one code per byte, and returns the code of the block's scale.
  uint64_t quantizeBlock(std::span<const float> values, float global,
                         uint8_t *codes) const;

private:
  uint64_t quantizeLikeGgml(std::span<const float> values, float extreme,
                            uint8_t *codes) const;
  uint64_t quantizeLikeXla(std::span<const float> values, float amax,
                           uint8_t *codes) const;

  QuantizeRule rule;
  ElementType input, element, scaleType;
  int32_t zero;
  /// The largest magnitude that codes reach on both sides of zero.
  float maxCode;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_QUANTIZE_H
