//===- MergeExtents.cpp - From [b, t, K] to [b*t, K] ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::sl {
#define GEN_PASS_DEF_MERGEEXTENTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// The dynamic loops of `op`, if there are several and they can be one.
static ReassociationIndices findMergeableLoops(linalg::LinalgOp op) {
  ReassociationIndices loops;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (ShapedType::isDynamic(size))
      loops.push_back(int64_t(loop));
  const SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  auto isProjection = [](AffineMap map) {
    return map.isProjectedPermutation();
  };
  if (loops.size() < 2 || loops.back() - loops.front() >= std::ssize(loops) ||
      !llvm::all_equal(ArrayRef(kinds).slice(loops.front(), loops.size())) ||
      !llvm::all_of(op.getIndexingMapsArray(), isProjection) ||
      !linalg::areDimSequencesPreserved(op.getIndexingMapsArray(), loops))
    return {};
  // Finding one of the merged indices would take a division for each element.
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>())
    if (!index.use_empty() &&
        llvm::is_contained(loops, int64_t(index.getDim())))
      return {};
  return loops;
}

static void mergeLoops(linalg::LinalgOp op, ArrayRef<int64_t> loops) {
  OpBuilder builder(op);
  const Location location = op.getLoc();
  auto renumber = [&](int64_t loop) {
    return loop > loops.back() ? loop - std::ssize(loops) + 1
                               : std::min(loop, loops.front());
  };
  SmallVector<utils::IteratorType> kinds = op.getIteratorTypesArray();
  kinds.erase(&kinds[loops.front()], &kinds[loops.back()]);

  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    const AffineMap map = op.getMatchingIndexingMap(&operand);
    Value value = operand.get();
    SmallVector<unsigned> targets;
    Extents shape;
    for (auto [dim, extent] : llvm::enumerate(
             op.isScalar(&operand) ? Extents() : getExtents(value))) {
      const int64_t loop = map.getDimPosition(dim);
      if (llvm::is_contained(loops.drop_front(), loop)) {
        shape.back() = shape.back() * extent;
        continue;
      }
      shape.push_back(extent);
      targets.push_back(renumber(loop));
    }
    ExtentBuilder sized(builder, shape);
    if (value.getDefiningOp<tensor::EmptyOp>())
      value = createEmpty(sized, location, getStaticShape(shape),
                          getElementTypeOrSelf(value));
    else if (shape.size() < map.getNumResults())
      value = createGeneralReshape(builder, location, value, shape);
    operands.push_back(value);
    maps.push_back(AffineMap::getMultiDimMapWithTargets(kinds.size(), targets,
                                                        op.getContext()));
  }

  Value init = operands.pop_back_val(), result = op->getResult(0);
  auto merged = linalg::GenericOp::create(builder, location, init.getType(),
                                          operands, init, maps, kinds);
  const Extents shape = getExtents(result);
  merged.getRegion().takeBody(op->getRegion(0));
  for (auto index : merged.getBody()->getOps<linalg::IndexOp>())
    index.setDim(renumber(int64_t(index.getDim())));
  result.replaceAllUsesWith(
      createGeneralReshape(builder, location, merged.getResult(0), shape));
  op->erase();
}

/// Rebuilds a chain of reshapes from its source, so that it need not pass
/// through a tensor with several `?`.
static void shortenReshape(Operation *reshape) {
  OpBuilder builder(reshape);
  Value result = reshape->getResult(0);
  if (getDynamicExtents(result).size() == 1 && !getReshapeSource(result))
    result.replaceAllUsesWith(createGeneralReshape(builder, reshape->getLoc(),
                                                   reshape->getOperand(0),
                                                   getExtents(result)));
}

namespace {
struct MergeExtentsPass : sl::impl::MergeExtentsBase<MergeExtentsPass> {
  void runOnOperation() override {
    if (!namesExtents(getOperation()))
      return markAllAnalysesPreserved();
    // An op comes after those in its regions, so none is met once it is erased.
    for (Operation *op : collectOps<Operation *>(getOperation())) {
      if (isa<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op))
        shortenReshape(op);
      else if (auto loops = dyn_cast<linalg::LinalgOp>(op))
        if (const ReassociationIndices merged = findMergeableLoops(loops);
            !merged.empty())
          mergeLoops(loops, merged);
    }
    eraseDeadKnownOps(getOperation());
  }
};
} // namespace
