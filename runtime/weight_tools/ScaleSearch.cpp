//===- ScaleSearch.cpp - The block scale that loses least -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weight_tools/ScaleSearch.h"

#include <algorithm>
#include <bit>
#include <cmath>

using namespace scaleloom;
using weights::ScaleSearch;

ScaleSearch::ScaleSearch(const Format &format)
    : usual(format, format.levels[0].type == ElementType::E8M0
                        ? QuantizeRule::RoundUp
                        : QuantizeRule::Nearest),
      scaleType(format.levels[0].type),
      lowest(float(getLowest(format.element) - format.zero)),
      largest(float(getMax(format.element) - format.zero)) {
  const ElementInfo &info = getInfo(format.element);
  // Integers are the subnormals of a float with eight bits of mantissa.
  const bool isInteger = !isFloat(format.element);
  leastBinade = std::ldexp(1.0F, isInteger ? 8 : info.minExponent);
  stepOfOne = std::ldexp(1.0F, isInteger ? -8 : -info.getMantissaBits());
}

std::array<uint64_t, ScaleSearch::kCandidates>
ScaleSearch::listCandidates(float extreme, float global) const {
  const auto first = int64_t(usual.chooseScale(std::abs(extreme), global).code);
  std::array<uint64_t, kCandidates> codes;
  codes[0] = first;
  for (int index = 1; index < kCandidates; ++index) {
    if (scaleType == ElementType::E8M0) {
      codes[index] = std::max<int64_t>(first - 1, 0);
    } else if (scaleType == ElementType::E4M3) {
      codes[index] = std::clamp<int64_t>(first + index - 4, 1,
                                         int64_t(getInfo(scaleType).maxCode));
    } else {
      // Signed integers have one more negative code than positive ones. For
      // 4-bit codes that matters, so we choose the scale's sign to put the
      // extreme on the negative side. For 8-bit codes, engines expect positive
      // scales.
      const float end =
          lowest > -16
              ? std::copysign(-lowest - 1.25F + float(index) / 4, -extreme)
              : largest - 1.25F + float(index) / 4;
      codes[index] =
          encode(scaleType, std::abs(extreme) / end, Overflow::Saturate);
    }
  }
  return codes;
}

uint64_t ScaleSearch::chooseScale(std::span<const float> block,
                                  std::span<const float> importance,
                                  float global) const {
  const float extreme =
      std::ranges::max(block, {}, [](float x) { return std::abs(x); });
  const std::array<uint64_t, kCandidates> codes =
      listCandidates(extreme, global);
  if (extreme == 0)
    return codes[0];
  // In units of the extreme, no square leaves f32's range.
  std::array<float, kCandidates> scales, errors = {};
  for (int index = 0; index < kCandidates; ++index)
    scales[index] = float(decode(scaleType, codes[index]) * global / extreme);
  for (size_t at = 0; at < block.size(); ++at) {
    const float value = block[at] / extreme,
                weight = importance.empty() ? 1 : importance[at];
    for (int index = 0; index < kCandidates; ++index) {
      const float ratio =
          std::min(std::max(value / scales[index], lowest), largest);
      const auto binade =
          std::bit_cast<float>(std::bit_cast<uint32_t>(ratio) & 0x7F800000);
      // The last bit of `magic` is worth one step of the codes near `ratio`. So
      // adding it and subtracting it again rounds `ratio` to the nearest code.
      const float magic = std::max(binade, leastBinade) * stepOfOne * 0x1.8p23F;
      const float error = (ratio + magic - magic) * scales[index] - value;
      errors[index] += error * error * weight;
    }
  }
  // A scale that has underflowed to 0 may give NaN, which is never less.
  return codes[std::ranges::min_element(errors) - errors.begin()];
}
