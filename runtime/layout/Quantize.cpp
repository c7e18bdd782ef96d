//===- Quantize.cpp - Rules that pick scales and codes --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Quantize.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>
#include <limits>

using namespace scaleloom;
using enum ElementType;

static float getSymmetricMax(const Format &format) {
  return float(std::min(getMax(format.element) - format.zero,
                        format.zero - getLowest(format.element)));
}

std::optional<std::string> scaleloom::findQuantizeFault(const Format &format,
                                                        QuantizeRule rule) {
  const std::vector<ScaleLevel> &levels = format.levels;
  if (getBitWidth(format.element) > 8 || format.rounding)
    return "the format must have codes of 4 to 8 bits and no 'round'";
  if (isTable(format.element))
    return "no rule picks the codes of a table";
  if (format.hasOffset() || (!levels.empty() && !isFloat(levels[0].type)))
    return "no rule picks an offset or integer scales";
  if (levels.empty() || levels[0].rows != 1)
    return "the first scale level must be per [1, n] or per [1, *]";
  bool hasGlobal = levels.size() > 1;
  if (levels.size() > 2 ||
      (hasGlobal && (!levels[1].isGlobal() || levels[1].type != F32)))
    return "the only further scale level may be 'f32 per [*, *]'";
  if (hasGlobal && (rule != QuantizeRule::Nearest || levels[0].type != E4M3))
    return "a global scale needs f8E4M3FN block scales and 'rule = nearest'";
  if (getSymmetricMax(format) == 0)
    return "the codes cannot hold both signs; use signed codes or a zero "
           "point in the middle of their range";

  bool powersOfTwo = levels[0].type == E8M0;
  switch (rule) {
  case QuantizeRule::Floor:
  case QuantizeRule::RoundUp:
    if (!powersOfTwo || !isFloat(format.element))
      return "this rule is for float codes with f8E8M0FNU scales; use "
             "'rule = nearest'";
    break;
  case QuantizeRule::Nearest:
    if (powersOfTwo)
      return "f8E8M0FNU scales need 'rule = floor' or 'rule = round_up'";
    break;
  case QuantizeRule::Ggml:
    if (format != lookupFormat("q4_0") && format != lookupFormat("q8_0"))
      return "this rule is for q4_0 and q8_0; use 'rule = nearest'";
    break;
  case QuantizeRule::Xla:
    if (!isFloat(format.element))
      return "this rule is for float codes; use 'rule = nearest'";
    break;
  }
  return std::nullopt;
}

QuantizeRule scaleloom::getUsualRule(const Format &format) {
  if (format == lookupFormat("q4_0"))
    return QuantizeRule::Ggml;
  return !format.levels.empty() && format.levels[0].type == E8M0
             ? QuantizeRule::RoundUp
             : QuantizeRule::Nearest;
}

Quantizer::Quantizer(const Format &format, QuantizeRule rule, ElementType input)
    : rule(rule), input(input), element(format.element),
      scaleType(format.levels.front().type), zero(format.zero),
      maxCode(getSymmetricMax(format)) {}

float Quantizer::chooseGlobalScale(float amax) const {
  if (amax == 0)
    return 1;
  // Stay normal when multiplied by the smallest block scale.
  float smallest = std::ldexp(std::numeric_limits<float>::min(),
                              -getTiniestExponent(scaleType));
  return std::max(amax / (maxCode * float(getMax(scaleType))), smallest);
}

BlockScale Quantizer::chooseScale(float amax, float global) const {
  assert(dividesByScale());
  if (!std::isfinite(amax))
    return {getInfo(scaleType).nanCode, NAN};
  if (amax == 0)
    return {rule == QuantizeRule::Nearest ? encode(scaleType, 1) : 0, 1};

  uint64_t code = 0;
  if (rule == QuantizeRule::Floor) {
    int exponent = std::ilogb(amax) - getInfo(element).maxExponent;
    code = encode(E8M0, std::ldexp(1.0, exponent));
  } else if (rule == QuantizeRule::RoundUp) {
    code = encodeE8M0RoundingUp(amax / maxCode);
  } else {
    // Code 1 is the smallest positive scale; zero would lose the block.
    code = std::max<uint64_t>(
        encode(scaleType, amax / (maxCode * global), Overflow::Saturate), 1);
  }
  return {code, float(decode(scaleType, code)) * global};
}

void Quantizer::chooseScales(std::span<const float> amax, float global,
                             uint32_t *codes, float *divisors) const {
  // Where the scale is a normal number of its type, every rule is an addition
  // to the bits of an f32 and a truncation.
  const ElementInfo &info = getInfo(scaleType);
  const int dropped = 23 - info.getMantissaBits();
  const uint32_t below = (1U << dropped) - 1;
  const bool isNearest = rule == QuantizeRule::Nearest;
  const uint32_t addend = rule == QuantizeRule::RoundUp ? below
                          : isNearest                   ? below / 2
                                                        : 0;
  const uint32_t toEven = isNearest && dropped > 0;
  const float denominator = rule == QuantizeRule::Floor
                                ? std::ldexp(1.0F, getInfo(element).maxExponent)
                                : maxCode * (isNearest ? global : 1);
  const float least = std::ldexp(1.0F, std::max(info.minExponent, -125));
  const auto most = float(getMax(scaleType));
  const uint32_t rebias =
      scaleType == E8M0 ? 0 : uint32_t(126 + info.minExponent) << 23;

  // The first loop has no branch, so that it vectorizes. The second redoes the
  // blocks whose scale is outside the normal range.
  int unusual = 0;
  for (size_t block = 0; block < amax.size(); ++block) {
    const float ideal = amax[block] / denominator;
    auto bits = std::bit_cast<uint32_t>(ideal);
    bits = (bits + addend + (bits >> dropped & toEven)) & ~below;
    codes[block] = (bits - rebias) >> dropped;
    divisors[block] = std::bit_cast<float>(bits) * global;
    unusual |= int(!(ideal >= least)) | int(ideal > most);
  }
  for (size_t block = 0; unusual && block < amax.size(); ++block)
    if (const float ideal = amax[block] / denominator;
        !(ideal >= least && ideal <= most)) {
      const BlockScale scale = chooseScale(amax[block], global);
      codes[block] = uint32_t(scale.code);
      divisors[block] = scale.divisor;
    }
}

uint64_t Quantizer::quantizeLikeGgml(std::span<const float> values,
                                     float extreme, uint8_t *codes) const {
  // Codes come from the scale before it is rounded to f16.
  bool isQ4 = element == U4;
  float scale = isQ4 ? extreme / -8 : std::abs(extreme) / 127;
  float inverse = std::isnormal(scale) ? 1 / scale : 0;
  for (float value : values) {
    float scaled = value * inverse;
    *codes++ =
        encode(element, isQ4 ? std::trunc(scaled + 8.5F) : std::round(scaled));
  }
  return encode(scaleType, std::isfinite(extreme) ? scale : NAN);
}

uint64_t Quantizer::quantizeLikeXla(std::span<const float> values, float amax,
                                    uint8_t *codes) const {
  double ideal = std::ldexp(double(amax), -getInfo(element).maxExponent);
  uint64_t code = encode(scaleType, roundTo(input, ideal));
  double divisor = roundTo(input, decode(scaleType, code));
  for (float value : values) {
    // The sign of a NaN quotient depends on the processor.
    double quotient = roundTo(input, value / divisor);
    *codes++ = encode(element, std::isnan(quotient) ? NAN : quotient);
  }
  return code;
}

uint64_t Quantizer::quantizeBlock(std::span<const float> values, float global,
                                  uint8_t *codes) const {
  float extreme = 0;
  for (float value : values)
    if (std::abs(value) > std::abs(extreme) || std::isnan(value))
      extreme = value;

  if (rule == QuantizeRule::Ggml)
    return quantizeLikeGgml(values, extreme, codes);
  if (rule == QuantizeRule::Xla)
    return quantizeLikeXla(values, std::abs(extreme), codes);

  BlockScale scale = chooseScale(std::abs(extreme), global);
  for (float value : values) {
    double quotient = value / scale.divisor;
    if (std::isnan(quotient))
      quotient = NAN;
    else if (!isFloat(element))
      quotient = std::nearbyint(quotient) + zero;
    *codes++ = encode(element, quotient, Overflow::Saturate);
  }
  return scale.code;
}
