//===- ExtentEquations.h - Solves for a function's extents ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTEQUATIONS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTEQUATIONS_H

#include "scaleloom/Dialect/SL/Utils/Extents.h"

namespace mlir::sl {

/// Each `?` of an argument starts as an unknown. An equation eliminates an
/// unknown if it can, and is otherwise left as a condition for each call.
class ExtentEquations {
public:
  /// Adds an unknown that the program does not name. Those are eliminated
  /// first.
  Extent addUnknown();
  bool isUnnamed(StringRef name) const { return name.starts_with(kPrefix); }

  /// Rewrites `extent` in terms of the unknowns that are left.
  Extent resolve(const Extent &extent) const {
    return extent.substitute(solutions);
  }
  /// Fails if the two can never be equal.
  LogicalResult equate(const Extent &a, const Extent &b);
  /// Fails if `a` can never be at least `b`.
  LogicalResult require(const Extent &a, const Extent &b);
  /// Eliminates the unknown `name`, by replacing it with `formula` everywhere.
  void define(const std::string &name, const Extent &formula);

  /// Tries again to eliminate an unknown with each equation that is left, as
  /// later solutions may allow that. It can change what `resolve` gives.
  void solvePending();

  /// The conditions that are not proved, without those that another implies.
  std::vector<scaleloom::ExtentCondition> getConditions() const;

private:
  static constexpr StringLiteral kPrefix = "_unnamed";

  /// Tries to solve `zero == 0` for one unknown, and defines that.
  bool eliminate(const Extent &zero);

  std::map<std::string, Extent> solutions;
  std::vector<scaleloom::ExtentCondition> conditions;
  int numUnknowns = 0;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_EXTENTEQUATIONS_H
