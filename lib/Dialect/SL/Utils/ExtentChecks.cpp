//===- ExtentChecks.cpp - That named extents agree ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::ExtentCondition;

LogicalResult sl::checkExtentNames(func::FuncOp function) {
  if (nn::getContextSize(function))
    return function.emitError("with 'nn.context' the tokens are the one "
                              "extent; write 'sl.max_m', and not 'sl.bounds'");
  std::set<std::string> used, found;
  for (BlockArgument argument : function.getArguments())
    for (const Extent &extent : getDynamicExtents(argument)) {
      if (extent.getConstant())
        return function.emitError("argument ")
               << argument.getArgNumber()
               << " needs 'sl.extents', with a formula of names for each '?'";
      used.merge(extent.getNames());
      if (const std::optional<Extent::Line> line = extent.getLine())
        found.insert(line->name);
    }
  for (const ExtentCondition &condition : getNamedExtents(function).conditions)
    for (const Extent &side : {condition.lhs, condition.rhs})
      used.merge(side.getNames());
  for (const std::string &name : used)
    if (!found.contains(name))
      return function.emitError("no argument has a size such as ")
             << name << " or 2*" << name
             << " + 1, from which a call could find " << name;
  return success();
}

static LogicalResult expectEqual(Operation *op, const Extent &a,
                                 const Extent &b) {
  if (a == b ||
      llvm::any_of(
          getNamedExtents(op->getParentOfType<func::FuncOp>()).conditions,
          [&](const ExtentCondition &condition) {
            const Extent zero = condition.lhs - condition.rhs;
            return condition.isEquality && (zero == a - b || zero == b - a);
          }))
    return success();
  return op->emitOpError("needs the sizes ")
         << a.toString() << " and " << b.toString() << " to be equal";
}

static LogicalResult checkLoopSizes(linalg::LinalgOp op) {
  SmallVector<std::optional<Extent>> loops(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    if (op.isScalar(&operand))
      continue;
    for (auto [extent, index] :
         llvm::zip_equal(getExtents(operand.get()),
                         op.getMatchingIndexingMap(&operand).getResults())) {
      auto dim = dyn_cast<AffineDimExpr>(index);
      if (!dim)
        continue;
      std::optional<Extent> &size = loops[dim.getPosition()];
      if (size && failed(expectEqual(op, *size, extent)))
        return failure();
      size = extent;
    }
  }
  return success();
}

/// A loop's values keep their sizes, and all branches give the same ones.
static LogicalResult checkYieldedSizes(scf::YieldOp yield) {
  Operation *parent = yield->getParentOp();
  const ValueRange wanted = isa<scf::WhileOp>(parent)
                                ? ValueRange(parent->getOperands())
                                : ValueRange(parent->getResults());
  for (auto [given, other] : llvm::zip(yield.getOperands(), wanted))
    for (auto [a, b] :
         llvm::zip(getDynamicExtents(given), getDynamicExtents(other)))
      if (failed(expectEqual(parent, a, b)))
        return failure();
  return success();
}

/// Memory is planned for the bounds, so `value` must be within our limits when
/// each extent is at its bound.
static LogicalResult checkLargestSize(Operation *op, Value value) {
  const scaleloom::ExtentValues bounds = getStatedBounds(op);
  const Extents shape = getExtents(value);
  const Extent size = getProduct(shape);
  if (!llvm::all_of(size.getNames(), [&](const std::string &name) {
        return bounds.contains(name);
      }))
    return success();
  auto refuse = [&](const Extent &extent, StringRef limit) {
    return op->emitOpError("has ")
           << extent.toString() << " " << limit
           << ", but at the bounds that is " << getBound(op, extent)
           << "; give each extent a bound of its own with --bounds";
  };
  if (getBound(op, size) > kMaxElements)
    return refuse(size, "elements, of which there may be 2^40");
  for (const Extent &extent : getDynamicExtents(value)) {
    if (isa<DotOp, QuantizeOp, RaggedDotOp>(op) &&
        getBound(op, extent) > kMaxDynamicExtent)
      return refuse(extent, "rows, of which there may be 2^20");
    if (getBound(op, extent) > kMaxExtent)
      return refuse(extent, "as a dimension, which may be 2^30");
  }
  return success();
}

LogicalResult sl::checkExtentsAgree(Operation *op) {
  for (Value result : op->getResults()) {
    const Extents extents = getDynamicExtents(result);
    if (llvm::any_of(extents,
                     [](const Extent &extent) { return extent.getConstant(); }))
      return op->emitOpError("has a '?' whose size does not follow from those "
                             "of the arguments");
    if (!extents.empty() &&
        isa<RankedTensorType, ScaledType>(result.getType()) &&
        failed(checkLargestSize(op, result)))
      return failure();
  }
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    return checkLoopSizes(loops);
  if (auto yield = dyn_cast<scf::YieldOp>(op))
    return checkYieldedSizes(yield);
  if (isa<tensor::ExpandShapeOp>(op) ||
      (op->getName().getStringRef() == "kernel.view" &&
       op->hasAttr(SLDialect::kExtentsAttr)))
    return expectEqual(op, getProduct(getExtents(op->getOperand(0))),
                       getProduct(getExtents(op->getResult(0))));
  if (auto scatter = dyn_cast<ScatterOp>(op)) {
    if (scatter.getType().getNumDynamicDims() > 1 &&
        scatter.getType().isDynamicDim(scatter.getType().getRank() - 1))
      return op->emitOpError("needs rows of a static length, or no other '?'");
    return expectEqual(op,
                       getProduct(getExtents(scatter.getRows())) *
                           getExtents(scatter.getInput()).back(),
                       getProduct(getExtents(scatter.getUpdates())));
  }
  // Our kernels have one dynamic size.
  if (isa_and_nonnull<SLDialect, nn::NNDialect>(op->getDialect()) &&
      !op->hasTrait<OpTrait::IsTerminator>())
    if (const Extents distinct = getDistinctExtents(op); distinct.size() > 1)
      return expectEqual(op, distinct[0], distinct[1]);
  return success();
}
