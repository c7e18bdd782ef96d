//===- PrepareEntry.cpp - Settling what is compiled -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "llvm/Support/InterleavedRange.h"

namespace mlir::sl {
#define GEN_PASS_DEF_PREPAREENTRY
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// From the items of "b=8,t=512".
static FailureOr<scaleloom::ExtentValues>
parseBounds(func::FuncOp function, ArrayRef<std::string> items) {
  scaleloom::ExtentValues bounds;
  for (StringRef item : items) {
    const auto [name, number] = item.split('=');
    int64_t bound = 0;
    if (number.trim().getAsInteger(10, bound) || bound < 1 ||
        bound > kMaxDynamicExtent ||
        !bounds.try_emplace(name.trim().str(), bound).second)
      return function.emitError("cannot read the bound '")
             << item << "'; name each extent once, with a number from 1 to "
             << kMaxDynamicExtent << ", as in b=8,t=512";
  }
  return bounds;
}

/// Each extent's bound comes from `given`, or else from the function's
/// `sl.bounds`, or else is `otherwise`.
static LogicalResult setNamedBounds(func::FuncOp function,
                                    scaleloom::ExtentValues given,
                                    int64_t otherwise) {
  const scaleloom::ExtentValues names = getNamedExtents(function).bounds;
  for (const auto &[name, bound] : given)
    if (!names.contains(name))
      return function.emitError("there is a bound for '")
             << name << "', but the extents are "
             << llvm::interleaved(llvm::make_first_range(names)).str();
  given.merge(getStatedBounds(function));
  if (auto stated = dyn_cast_or_null<IntegerAttr>(
          function->removeAttr(SLDialect::kMaxMAttr));
      stated && otherwise == 0)
    otherwise = stated.getValue().getSExtValue();
  if (otherwise < 0 || otherwise > kMaxDynamicExtent)
    return function.emitError("max-m must be from 1 to ") << kMaxDynamicExtent;

  Builder builder(function);
  NamedAttrList bounds;
  for (const std::string &name : llvm::make_first_range(names)) {
    const int64_t bound = given.contains(name) ? given.at(name) : otherwise;
    if (bound == 0)
      return function.emitError("the extent ")
             << name << " needs a bound; pass --bounds=" << name
             << "=N, or --max-m for every extent";
    bounds.set(name, builder.getI64IntegerAttr(bound));
  }
  function->setAttr(SLDialect::kBoundsAttr,
                    bounds.getDictionary(function.getContext()));
  return checkEntry(function);
}

static LogicalResult setBound(func::FuncOp function, int64_t bound) {
  if (bound < 0 || bound > kMaxDynamicExtent)
    return function.emitError("max-m must be from 1 to ") << kMaxDynamicExtent;
  if (bound != 0)
    function->setAttr(SLDialect::kMaxMAttr,
                      Builder(function).getI64IntegerAttr(bound));
  bool isDynamic = llvm::any_of(function.getArgumentTypes(), [](Type type) {
    return ShapedType::isDynamicShape(getShape(type));
  });
  if (isDynamic && !function->hasAttr(SLDialect::kMaxMAttr))
    return function.emitError(
        "a dynamic dimension needs a bound; pass --max-m, "
        "or give the function the attribute 'sl.max_m'");
  return success();
}

static LogicalResult setBounds(func::FuncOp function,
                               ArrayRef<std::string> items, int64_t maxM) {
  const FailureOr<scaleloom::ExtentValues> given = parseBounds(function, items);
  if (failed(given))
    return failure();
  if (namesExtents(function))
    return setNamedBounds(function, *given, maxM);
  if (given->size() > 1)
    return function.emitError("there are ")
           << given->size() << " bounds, but every '?' is the same extent";
  return setBound(function, given->empty() ? maxM : given->begin()->second);
}

/// JAX's lowering with one symbolic dimension may take that dimension's value
/// first, and not use it. The argument stays, unless `weights` can only have
/// been counted without it.
static LogicalResult dropUncountedSize(func::FuncOp function,
                                       ArrayRef<unsigned> weights) {
  auto isDynamic = [&](unsigned index) {
    return index < function.getNumArguments() &&
           ShapedType::isDynamicShape(
               getShape(function.getArgumentTypes()[index]));
  };
  if (llvm::any_of(weights, isDynamic) &&
      function.getArgAttr(0, "jax.global_constant") &&
      function.getArgument(0).use_empty())
    return function.eraseArgument(0);
  return success();
}

namespace {
struct PrepareEntryPass : sl::impl::PrepareEntryBase<PrepareEntryPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<func::FuncOp> entry = findEntry(getOperation());
    if (failed(entry) || failed(checkEntry(*entry)) ||
        failed(dropUncountedSize(*entry, weightArgs)) ||
        failed(markWeights(*entry, weightArgs)) ||
        failed(setBounds(*entry, bounds, maxM)))
      return signalPassFailure();
    undoHoisting(*entry);
    eraseOtherFunctions(*entry);
  }
};
} // namespace
