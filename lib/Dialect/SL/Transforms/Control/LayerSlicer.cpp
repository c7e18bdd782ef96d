//===- LayerSlicer.cpp - One layer of a computed stack --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LayerSlicer.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::sl;

static SmallVector<int64_t> getLayerShape(Value tensor, LayerAxis axis) {
  SmallVector<int64_t> shape(getShape(tensor.getType()));
  shape[axis.dim] = axis.outer * axis.inner;
  return shape;
}

static RankedTensorType getLayerTensorType(Value tensor, LayerAxis axis) {
  return cast<RankedTensorType>(tensor.getType())
      .clone(getLayerShape(tensor, axis));
}

Value LayerSlicer::sliceReshape(Value source, Value result, LayerAxis axis) {
  // The distance in elements from one layer to the next.
  int64_t stride =
      axis.inner *
      llvm::product_of(getShape(result.getType()).drop_front(axis.dim + 1));
  const ArrayRef<int64_t> shape = getShape(source.getType());
  for (int64_t dim : llvm::reverse(llvm::seq(std::ssize(shape)))) {
    if (shape[dim] % (stride * count) == 0)
      return slice(source, {dim, shape[dim] / (stride * count), stride});
    if (stride % shape[dim] != 0)
      break;
    stride /= shape[dim];
  }
  return {};
}

/// The reads that use the loop's position along `dim`. Nothing if it has any
/// other use, or a read does not span a dimension of that size.
static std::optional<SmallVector<OpOperand *>>
findReadsAlong(linalg::LinalgOp loop, int64_t dim) {
  const int64_t size = getShape(loop->getResult(0).getType())[dim];
  SmallVector<OpOperand *> uses;
  for (auto index : loop.getBlock()->getOps<linalg::IndexOp>()) {
    if (int64_t(index.getDim()) != dim)
      continue;
    for (OpOperand &use : index->getUses()) {
      auto read = dyn_cast<tensor::ExtractOp>(use.getOwner());
      if (!read || !read.getTensor().getType().hasStaticShape() ||
          read.getTensor().getType().getDimSize(use.getOperandNumber() - 1) !=
              size ||
          llvm::any_of(uses, [&](OpOperand *other) {
            return other->getOwner() == read;
          }))
        return std::nullopt;
      uses.push_back(&use);
    }
  }
  return uses;
}

Value LayerSlicer::sliceLoop(Operation *op, LayerAxis axis) {
  auto loop = cast<linalg::LinalgOp>(op);
  const auto reads = findReadsAlong(loop, axis.dim);
  if (!reads || !loop.getIndexingMapsArray().back().isIdentity() ||
      loop.payloadUsesValueFromOperand(loop.getDpsInitOperand(0)))
    return {};
  SmallVector<Value> operands;
  for (OpOperand *input : loop.getDpsInputOperands()) {
    const std::optional<unsigned> dim =
        loop.getMatchingIndexingMap(input).getResultPosition(
            builder.getAffineDimExpr(axis.dim));
    operands.push_back(dim ? slice(input->get(), {*dim, axis.outer, axis.inner})
                           : input->get());
  }
  const auto tables = llvm::map_to_vector(*reads, [&](OpOperand *use) {
    return slice(use->getOwner()->getOperand(0),
                 {use->getOperandNumber() - 1, axis.outer, axis.inner});
  });
  const RankedTensorType type = getLayerTensorType(op->getResult(0), axis);
  operands.push_back(createEmpty(builder, op->getLoc(), type.getShape(),
                                 type.getElementType()));
  IRMapping mapping;
  Operation *copy = builder.clone(*op, mapping);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  for (auto [use, table] : llvm::zip_equal(*reads, tables))
    mapping.lookup(use->getOwner())->setOperand(0, table);
  return copy->getResult(0);
}

/// A slice, a pad or a join along other dimensions.
Value LayerSlicer::sliceMove(Operation *op, LayerAxis axis) {
  const ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  auto pad = dyn_cast<tensor::PadOp>(op);
  auto concat = dyn_cast<tensor::ConcatOp>(op);
  if ((pad && pad.getStaticLow()[axis.dim] != 0) ||
      (concat && int64_t(concat.getDim()) == axis.dim) ||
      !llvm::all_of(op->getOperandTypes(), [&](Type operand) {
        auto type = dyn_cast<RankedTensorType>(operand);
        return type && type.hasStaticShape() &&
               type.getRank() == std::ssize(shape) &&
               type.getDimSize(axis.dim) == shape[axis.dim];
      }))
    return {};
  const auto operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return slice(operand, axis); });
  const RankedTensorType type = getLayerTensorType(op->getResult(0), axis);
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  copy->getResult(0).setType(type);
  if (auto part = dyn_cast<tensor::ExtractSliceOp>(copy))
    part.setStaticSizes(type.getShape());
  return copy->getResult(0);
}

Value LayerSlicer::sliceDequantize(Operation *op, LayerAxis axis) {
  auto assemble = op->getOperand(0).getDefiningOp<AssembleOp>();
  const RankedTensorType type = getLayerTensorType(op->getResult(0), axis);
  // Every layout keeps the matrices of a batch apart.
  if (!assemble || axis.dim >= type.getRank() - 2)
    return {};
  const auto parts = llvm::map_to_vector(assemble.getParts(), [&](Value part) {
    return getShape(part.getType()).empty() ? part : slice(part, axis);
  });
  const ScaledType whole = assemble.getType();
  return DequantizeOp::create(
      builder, op->getLoc(), type,
      AssembleOp::create(
          builder, op->getLoc(),
          ScaledType::getUnpacked(op->getContext(), type.getShape(),
                                  whole.getFormat(), whole.getLayout()),
          parts));
}

Value LayerSlicer::sliceProducer(Value tensor, LayerAxis axis) {
  if (TypedAttr splat = getSplat(tensor))
    return createSplat(builder, tensor.getLoc(), getLayerShape(tensor, axis),
                       splat);
  Operation *op = tensor.getDefiningOp();
  if (!op || op->getNumResults() != 1 || --budget < 0)
    return {};
  if (Value source = getReshapeSource(tensor))
    return sliceReshape(source, tensor, axis);
  if (!repeatsWork)
    return {};
  if (isa<linalg::LinalgOp>(op))
    return sliceLoop(op, axis);
  if (isa<tensor::ConcatOp, tensor::ExtractSliceOp, tensor::PadOp>(op))
    return sliceMove(op, axis);
  return isa<DequantizeOp>(op) ? sliceDequantize(op, axis) : Value();
}

Value LayerSlicer::slice(Value tensor, LayerAxis axis) {
  if (Value known = layers.lookup({tensor, axis.dim, axis.inner}))
    return known;
  Value layer = sliceProducer(tensor, axis);
  layer = createReshape(builder, tensor.getLoc(),
                        layer ? layer : buildLeaf(tensor, axis),
                        getLayerShape(tensor, axis));
  return layers[{tensor, axis.dim, axis.inner}] = layer;
}
