//===- DotKernel.cpp - Which CPU kernel takes which formats ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/DotKernel.h"

#include <algorithm>

using namespace scaleloom;

int scaleloom::getSegmentLength(const Format &lhs, const Format &rhs) {
  for (int length : {32, 16}) {
    auto isWholeSegments = [&](const ScaleLevel &level) {
      return level.columns % length == 0;
    };
    if (std::ranges::all_of(lhs.levels, isWholeSegments) &&
        std::ranges::all_of(rhs.levels, isWholeSegments))
      return length;
  }
  return 0;
}

static std::optional<std::string> findLevelObstacle(const Format &format) {
  for (size_t level = 1; level < format.levels.size(); ++level)
    if (format.levels[level].variesAlongK())
      return "a scale level other than the first varies along K";
  if (format.rounding && format.levels.size() > 2)
    return "a rounded format has more than two scale levels";
  return std::nullopt;
}

std::optional<std::string>
scaleloom::findKernelObstacle(DotKernel kernel, const Format &lhs,
                              const Format &rhs, ElementType accumulator) {
  for (const Format *format : {&lhs, &rhs})
    if (std::optional<std::string> obstacle = findLevelObstacle(*format))
      return obstacle;

  if (kernel == DotKernel::Fma) {
    if (accumulator != ElementType::F32)
      return "it sums in f32";
    return std::nullopt;
  }

  std::optional<IntegerRange> activations = lhs.getIntegerRange();
  if (!rhs.getIntegerRange())
    return "the right operand's values are not scaled integers";
  if (!activations)
    return "the left operand's values are not scaled integers";
  if (getSegmentLength(lhs, rhs) == 0)
    return "a block is no multiple of 16 elements";
  if (kernel == DotKernel::Int8)
    return std::nullopt;
  if (getBitWidth(rhs.element) != 4)
    return "the right operand's codes are wider than 4 bits";
  if (activations->min < INT8_MIN || activations->max > INT8_MAX)
    return "the left operand's codes do not fit a signed byte";
  return std::nullopt;
}
