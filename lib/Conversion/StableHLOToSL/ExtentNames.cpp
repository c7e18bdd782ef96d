//===- ExtentNames.cpp - Names and bounds the inferred extents ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ExtentInference.h"

#include "SourceOp.h"

#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::ExtentCondition;

ExtentInference::Names ExtentInference::getNames(bool ofArguments) {
  Names names;
  Names inFormulas;
  for (const auto &[value, parts] : shapes) {
    // The arguments come first.
    if (ofArguments && !llvm::is_contained(function.getArguments(), value))
      break;
    for (const Extents &shape : parts)
      for (const Extent &size : shape)
        (equations.resolve(size).getName() ? names : inFormulas)
            .insert_range(equations.resolve(size).getNames());
  }
  names.insert_range(inFormulas);
  return names;
}

ExtentInference::Names ExtentInference::getLooseNames() {
  Names names = getNames(/*ofArguments=*/false);
  for (BlockArgument argument : sizeArguments)
    if (!argument.use_empty())
      names.insert_range(readSize(argument)->getNames());
  for (const std::string &name : getNames(/*ofArguments=*/true))
    names.remove(name);
  return names;
}

/// `jax.jit(f).lower(...)` passes each symbolic dimension's value, and does not
/// say which sizes of the arguments have it. Most ops give that away; a slice
/// says only that the size is no less.
void ExtentInference::guessSymbolicDimensions() {
  auto assume = [&](const std::string &unknown, const Extent &formula) {
    for (BlockArgument argument : function.getArguments()) {
      const Extents shape =
          shapes.contains(argument) ? getShape(argument) : Extents();
      if (const auto *at = llvm::find(shape, Extent::get(unknown));
          at != shape.end()) {
        emitWarning(function.getLoc(), "taking dimension ")
            << at - shape.begin() << " of argument "
            << argument.getArgNumber() - sizeArguments.size() << " to be "
            << formula.toString()
            << ", which this IR does not state; that of jax.export does";
        break;
      }
    }
    equations.define(unknown, formula);
  };

  for (const std::string &unknown : getNames(/*ofArguments=*/true)) {
    const Names loose = getLooseNames();
    std::optional<Extent> longest;
    equations.solvePending();
    for (const auto &[whole, part, isEquality] : equations.getConditions())
      if (equations.isUnnamed(unknown) && whole == Extent::get(unknown) &&
          part.getLine() && llvm::is_contained(loose, part.getLine()->name) &&
          (!longest || (part - *longest).getRange().min >= 0))
        longest = part;
    // A slice of `t - 1` elements, such as `x[1:]`, far more likely comes from
    // a dimension of `t` than from one of `t - 1`.
    if (longest)
      assume(unknown,
             *longest - std::min<int64_t>(longest->getLine()->offset, 0));
  }
  equations.solvePending();
  const Names loose = getLooseNames();
  const auto unknowns = llvm::filter_to_vector(
      getNames(/*ofArguments=*/true),
      [&](StringRef name) { return equations.isUnnamed(name); });
  if (unknowns.size() == loose.size())
    for (auto [unknown, name] : llvm::zip_equal(unknowns, loose))
      assume(unknown, Extent::get(name));
  else if (unknowns.size() > 1 && givenNames.size() == 1 && loose.size() == 1)
    for (const std::string &unknown : unknowns)
      assume(unknown, Extent::get(loose.front()));
}

/// Whether every `?` can be taken for the same extent. A program that names no
/// extent is assumed to mean that.
bool ExtentInference::hasOneExtent() {
  if (needsNames || namesExtents(function) || givenNames.size() > 1 ||
      !equations.getConditions().empty())
    return false;
  if (!givenNames.empty() && getNames(/*ofArguments=*/false).size() > 1)
    return false;
  return llvm::all_of(llvm::make_second_range(shapes), [&](auto &parts) {
    return llvm::all_of(parts, [&](const Extents &shape) {
      const Extents dynamic = getDynamicExtents(shape);
      return dynamic.empty() ||
             (dynamic.size() == 1 && equations.resolve(dynamic[0]).getName());
    });
  });
}

/// The numbers of `#stablehlo.bounds<8, ?, 512>`, with 0 for each `?`.
static SmallVector<int64_t> readBounds(Type type) {
  auto tensor = cast<RankedTensorType>(type);
  SmallVector<int64_t> bounds(tensor.getRank());
  const std::string text =
      tensor.getEncoding() ? llvm::to_string(tensor.getEncoding()) : "";
  StringRef rest = StringRef(text).drop_until(
      [](char c) { return llvm::isDigit(c) || c == '?'; });
  for (int64_t &bound : bounds) {
    if (rest = rest.ltrim(); rest.consumeInteger(10, bound))
      bound = 0;
    rest = rest.split(',').second;
  }
  return bounds;
}

void ExtentInference::stateNames() {
  equations.solvePending();
  const bool isOne = hasOneExtent();
  const auto names = getNames(/*ofArguments=*/true);
  int next = 0;
  for (const std::string &name : names) {
    std::string chosen = kOnlyExtent.str();
    if (!isOne && !equations.isUnnamed(name))
      continue;
    while (!isOne && names.size() > 1 &&
           (chosen == kOnlyExtent || givenNames.contains(chosen)))
      chosen = "d" + std::to_string(next++);
    if (name != chosen)
      equations.define(name, Extent::get(chosen));
  }
  // Now that every unknown has a name, an equation such as `t == 2 * d0` can
  // eliminate one. That must happen before the arguments' formulas are written.
  equations.solvePending();

  // Where a name has several bounds, the tightest holds.
  Builder builder(function);
  scaleloom::ExtentValues bounds;
  auto limit = [&](const Extent &size, int64_t most) {
    const std::optional<Extent::Line> line = equations.resolve(size).getLine();
    if (!line || most < std::max<int64_t>(line->factor + line->offset, 1))
      return;
    most = (most - line->offset) / line->factor;
    int64_t &bound = bounds.try_emplace(line->name, most).first->second;
    bound = std::min(bound, most);
  };
  if (namesExtents(function))
    for (const auto &[name, bound] : getStatedBounds(function))
      limit(Extent::get(name), bound);
  for (BlockArgument argument : function.getArguments()) {
    if (!shapes.contains(argument) ||
        !isa<RankedTensorType>(argument.getType()))
      continue;
    const Extents shape = getShape(argument);
    for (auto [size, bound] :
         llvm::zip_equal(shape, readBounds(argument.getType())))
      limit(size, bound);
    if (isOne)
      function.removeArgAttr(argument.getArgNumber(), SLDialect::kExtentsAttr);
    else
      function.setArgAttr(
          argument.getArgNumber(), SLDialect::kExtentsAttr,
          getExtentsAttr(builder.getContext(), getDynamicExtents(shape)));
  }

  NamedAttrList attributes;
  for (const auto &[name, bound] : bounds)
    attributes.set(name, builder.getI64IntegerAttr(bound));
  if (isOne) {
    if (const Attribute bound = attributes.get(kOnlyExtent))
      function->setAttr(SLDialect::kMaxMAttr, bound);
    return;
  }
  function->setAttr(SLDialect::kBoundsAttr,
                    attributes.getDictionary(builder.getContext()));
  const auto conditions = llvm::map_to_vector(
      equations.getConditions(), [&](const ExtentCondition &condition) {
        return Attribute(builder.getStringAttr(condition.toString()));
      });
  if (!conditions.empty())
    function->setAttr(SLDialect::kConditionsAttr,
                      builder.getArrayAttr(conditions));
}
