//===- ScaleSearch.h - The block scale that loses least ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_SCALESEARCH_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_SCALESEARCH_H

#include "scaleloom/Layout/Quantize.h"

#include <array>

namespace scaleloom::weights {

/// The usual scale just fits a block's largest element. A smaller scale clips
/// that element but has finer steps, and a larger one may move it to where a
/// float's codes are denser. This class tries a few of each.
class ScaleSearch {
public:
  /// Leaves room under NVFP4's global scale for block scales above the rule's.
  static constexpr float kHeadroom = 1.75F;

  explicit ScaleSearch(const Format &format);

  /// The code of the scale with the least squared error, in which each element
  /// counts by its `importance` unless that is empty.
  uint64_t chooseScale(std::span<const float> block,
                       std::span<const float> importance, float global) const;

private:
  static constexpr int kCandidates = 12;
  /// The first is the usual rule's, and so wins a tie.
  std::array<uint64_t, kCandidates> listCandidates(float extreme,
                                                   float global) const;

  Quantizer usual;
  ElementType scaleType;
  /// The range of `code - zero`.
  float lowest, largest;
  /// A value's step is its power of two, or `leastBinade` if that is more,
  /// times `stepOfOne`.
  float leastBinade, stepOfOne;
};

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_SCALESEARCH_H
