//===- TensorView.cpp - Tensors as views of others ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/TensorView.h"
#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::View;

static_assert(kDynamicSize > kMaxExtent);

SmallVector<int64_t> sl::toSizes(ArrayRef<int64_t> shape) {
  return llvm::map_to_vector(shape, [](int64_t size) {
    return ShapedType::isDynamic(size) ? kDynamicSize : size;
  });
}

SmallVector<int64_t> sl::getTargets(OpOperand &input) {
  auto op = cast<linalg::LinalgOp>(input.getOwner());
  return llvm::map_to_vector(op.getMatchingIndexingMap(&input).getResults(),
                             [](AffineExpr index) {
                               auto dim = dyn_cast<AffineDimExpr>(index);
                               return dim ? int64_t(dim.getPosition()) : 0;
                             });
}

static int64_t toExtent(int64_t size) {
  return size == kDynamicSize ? ShapedType::kDynamic : size;
}

linalg::LinalgOp sl::asPointwise(Operation *op) {
  auto linalgOp = dyn_cast_or_null<linalg::LinalgOp>(op);
  return linalgOp && llvm::all_of(op->getOperandTypes(), isSupportedTensor) &&
                 isPointwiseAtAnyExtents(linalgOp)
             ? linalgOp
             : linalg::LinalgOp();
}

bool sl::isPointwiseAtAnyExtents(linalg::LinalgOp linalgOp) {
  Operation *op = linalgOp;
  if (op->getNumResults() != 1 || linalgOp.hasIndexSemantics() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
    return false;
  OpOperand *init = linalgOp.getDpsInitOperand(0);
  if (!linalgOp.getMatchingIndexingMap(init).isIdentity() ||
      linalgOp.payloadUsesValueFromOperand(init))
    return false;
  for (OpOperand *input : linalgOp.getDpsInputOperands()) {
    auto type = cast<RankedTensorType>(input->get().getType());
    AffineMap map = linalgOp.getMatchingIndexingMap(input);
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
      return false;
    for (auto [size, index] :
         llvm::zip_equal(type.getShape(), map.getResults()))
      // Upstream lets a `?` meet a static size.
      if (auto dim = dyn_cast<AffineDimExpr>(index);
          size !=
          (dim ? sl::getShape(init->get().getType())[dim.getPosition()] : 1))
        return false;
  }
  auto isStored = [](Type type) { return lookupElementType(type).has_value(); };
  for (Operation &inner : linalgOp.getBlock()->without_terminator())
    if (inner.getNumRegions() > 0 || !isMemoryEffectFree(&inner) ||
        isa<tensor::ExtractOp>(inner) ||
        !llvm::all_of(inner.getOperandTypes(), isStored))
      return false;
  SetVector<Value> captured;
  getUsedValuesDefinedAbove(op->getRegion(0), captured);
  auto isConstant = [](Value value) {
    return matchPattern(value, m_Constant());
  };
  return llvm::all_of(captured, isConstant);
}

TensorView::TensorView(Value source)
    : source(source), view(toSizes(sl::getShape(source.getType()))) {}

/// The operand that `tensor` only rearranges, or null.
static OpOperand *getViewedOperand(Value tensor) {
  if (getReshapeSource(tensor))
    return &tensor.getDefiningOp()->getOpOperand(0);
  linalg::LinalgOp op = asPointwise(tensor.getDefiningOp());
  if (!op)
    return nullptr;
  auto yielded =
      dyn_cast<BlockArgument>(op.getBlock()->getTerminator()->getOperand(0));
  return yielded ? op.getMatchingOpOperand(yielded) : nullptr;
}

TensorView TensorView::trace(Value tensor) {
  SmallVector<OpOperand *> chain;
  while (OpOperand *operand = getViewedOperand(tensor)) {
    chain.push_back(operand);
    tensor = operand->get();
  }
  TensorView result(tensor);
  for (OpOperand *operand : llvm::reverse(chain)) {
    Value next = operand->getOwner()->getResult(0);
    if (!getReshapeSource(next))
      result.applyIndexing(*operand);
    else if (!result.reshape(sl::getShape(next.getType())))
      result = TensorView(next);
  }
  return result;
}

bool TensorView::reshape(ArrayRef<int64_t> shape) {
  std::optional<View> reshaped = view.reshape(toSizes(shape));
  if (reshaped)
    view = *reshaped;
  return reshaped.has_value();
}

void TensorView::broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> targets) {
  view = view.broadcast(toSizes(shape), targets);
}

void TensorView::applyIndexing(OpOperand &input) {
  broadcast(sl::getShape(input.getOwner()->getResult(0).getType()),
            getTargets(input));
}

SmallVector<int64_t> TensorView::getShape() const {
  return llvm::map_to_vector(view.getShape(), toExtent);
}

int64_t TensorView::getRepeat(size_t dim) const {
  return toExtent(view.getRepeat(dim));
}

bool TensorView::isReshape() const { return view == View(view.getShape()); }

Value TensorView::materialize(OpBuilder &builder, Location location) const {
  // Make each run a dimension. The source has them in order of decreasing
  // stride.
  SmallVector<View::Run> runs;
  for (const View::Dimension &dimension : view.getDimensions())
    llvm::append_range(runs, dimension);
  SmallVector<int64_t> shape, targets;
  for (auto [index, run] : llvm::enumerate(runs)) {
    shape.push_back(toExtent(run.size));
    if (!run.isBroadcast())
      targets.push_back(int64_t(index));
  }
  llvm::sort(targets, [&](int64_t a, int64_t b) {
    return runs[a].stride > runs[b].stride;
  });

  Value value = source;
  if (!isReshape()) {
    auto split =
        llvm::map_to_vector(targets, [&](int64_t run) { return shape[run]; });
    value = createBroadcast(builder, location,
                            createReshape(builder, location, value, split),
                            shape, targets);
  }
  return createReshape(builder, location, value, getShape());
}
