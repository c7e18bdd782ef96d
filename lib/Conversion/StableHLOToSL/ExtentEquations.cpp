//===- ExtentEquations.cpp - Solves for a function's extents --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ExtentEquations.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::ExtentCondition;

Extent ExtentEquations::addUnknown() {
  return Extent::get((kPrefix + Twine(numUnknowns++)).str());
}

void ExtentEquations::define(const std::string &name, const Extent &formula) {
  const std::map<std::string, Extent> solution = {{name, resolve(formula)}};
  for (auto &[other, earlier] : solutions)
    earlier = earlier.substitute(solution);
  solutions.insert(solution.begin(), solution.end());
}

bool ExtentEquations::eliminate(const Extent &zero) {
  // `mod(x, 2) == 0` says that `x` is twice another unknown.
  for (const Extent &side : {zero, zero * -1})
    if (const auto operands = side.match(Extent::Function::Mod))
      return eliminate(operands->first - operands->second * addUnknown());

  // The best choice is unnamed, and leaves a formula that is always positive.
  std::optional<std::tuple<int, std::string, Extent>> best;
  for (const std::string &name : zero.getNames()) {
    const std::optional<Extent> formula = zero.solve(name);
    if (!formula || formula->getConstant())
      continue;
    const int rank = 2 * isUnnamed(name) + (formula->getRange().min >= 1);
    if (!best || rank >= std::get<int>(*best))
      best = {rank, name, *formula};
  }
  if (!best)
    return false;
  const auto &[rank, name, formula] = *best;
  // Never define a named unknown by unnamed ones, which may yet be solved in
  // terms of that name.
  if (!isUnnamed(name) &&
      llvm::any_of(formula.getNames(),
                   [&](StringRef other) { return isUnnamed(other); }))
    return false;
  define(name, formula);
  conditions.push_back({formula, 1});
  return true;
}

LogicalResult ExtentEquations::equate(const Extent &a, const Extent &b) {
  const Extent zero = resolve(a - b);
  if (const Extent::Range range = zero.getRange();
      range.min > 0 || range.max < 0)
    return failure();
  if (zero != 0 && !eliminate(zero))
    conditions.push_back({a, b, /*isEquality=*/true});
  return success();
}

LogicalResult ExtentEquations::require(const Extent &a, const Extent &b) {
  const Extent::Range range = resolve(a - b).getRange({}, /*least=*/0);
  if (const ExtentCondition condition = {a, b};
      range.min < 0 && !llvm::is_contained(conditions, condition))
    conditions.push_back(condition);
  return success(range.max >= 0);
}

void ExtentEquations::solvePending() {
  // Each elimination may unlock an earlier equation, so it starts over.
  for (size_t index = 0; index < conditions.size();) {
    const ExtentCondition condition = conditions[index];
    const Extent zero = resolve(condition.lhs - condition.rhs);
    index =
        condition.isEquality && zero != 0 && eliminate(zero) ? 0 : index + 1;
  }
}

std::vector<ExtentCondition> ExtentEquations::getConditions() const {
  std::vector<ExtentCondition> left;
  auto getSlack = [](const ExtentCondition &condition) {
    return condition.lhs - condition.rhs;
  };
  auto implies = [&](const ExtentCondition &a, const ExtentCondition &b) {
    return a.isEquality || b.isEquality
               ? a == b
               : (getSlack(b) - getSlack(a)).getRange().min >= 0;
  };
  for (const ExtentCondition &stated : conditions) {
    ExtentCondition next = {resolve(stated.lhs), resolve(stated.rhs),
                            stated.isEquality};
    // `t - 2 >= 0` reads better as `t >= 2`.
    if (const std::optional<Extent::Line> line = getSlack(next).getLine())
      next = {Extent::get(line->name) * line->factor, -line->offset,
              next.isEquality};
    if ((next.isEquality ? getSlack(next) == 0
                         : getSlack(next).getRange().min >= 0) ||
        llvm::any_of(left, [&](auto &other) { return implies(other, next); }))
      continue;
    llvm::erase_if(left, [&](auto &other) { return implies(next, other); });
    left.push_back(next);
  }
  return left;
}
