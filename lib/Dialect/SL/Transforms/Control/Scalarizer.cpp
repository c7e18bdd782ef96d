//===- Scalarizer.cpp - Elements that the host computes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scalarizer.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

/// Bounds the tensors behind one element, and so the ops that the host runs.
static constexpr int kMaxScalarizedTensors = 256;

static bool hasOneElement(Value tensor) {
  return llvm::all_of(cast<ShapedType>(tensor.getType()).getShape(),
                      [](int64_t size) { return size == 1; });
}

/// The loop that makes `tensor`, if the host can run its body for one element.
static linalg::LinalgOp getHostLoop(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 ||
      !getElementTypeOrSelf(tensor).isInteger() ||
      !op.getIndexingMapsArray().back().isIdentity() ||
      op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)))
    return {};
  return llvm::all_of(
             op.getBlock()->without_terminator(),
             [](Operation &inner) {
               return isHostArithmetic(&inner) ||
                      isa<linalg::IndexOp, tensor::DimOp, tensor::ExtractOp>(
                          inner);
             })
             ? op
             : linalg::LinalgOp();
}

/// The tensor that has the same one element as `tensor`, or null.
static Value skipUnitReshape(Value tensor) {
  return hasOneElement(tensor) ? getReshapeSource(tensor) : Value();
}

Value Scalarizer::lookupRead(Value tensor, Operation *where) const {
  for (; where; where = where->getParentOp())
    if (Value scalar = reads.lookup({where, tensor}))
      return scalar;
  return {};
}

void Scalarizer::findData(Value root, SetVector<Value> &data) const {
  Operation *where = root.getParentBlock()->getParentOp();
  DenseSet<Value> seen;
  int budget = kMaxScalarizedTensors;
  for (SmallVector<Value> pending = {root}; !pending.empty();) {
    Value value = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    const bool isTensor = isa<ShapedType>(value.getType());
    // A larger tensor is computed anew for each element that is read.
    if ((!isTensor || hasOneElement(value)) && !seen.insert(value).second)
      continue;
    if (!isTensor) {
      if (op && (isHostArithmetic(op) || isa<tensor::ExtractOp>(op)))
        llvm::append_range(pending, op->getOperands());
      else if (!value.getType().isIntOrIndex() ||
               (op && op->getNumRegions() == 0 &&
                !isa<linalg::IndexOp, tensor::DimOp>(op)))
        data.insert(value);
      continue;
    }
    if (lookupRead(value, where) || matchPattern(value, m_Constant()) ||
        isa_and_nonnull<tensor::FromElementsOp>(op))
      continue;
    if (--budget < 0) {
      data.insert(root);
      return;
    }
    if (Value source = skipUnitReshape(value)) {
      pending.push_back(source);
    } else if (linalg::LinalgOp loop = getHostLoop(value)) {
      llvm::append_range(pending, loop.getDpsInputs());
      pending.push_back(loop.getBlock()->getTerminator()->getOperand(0));
    } else {
      data.insert(value);
    }
  }
}

void Scalarizer::readBefore(Operation *loop, Value tensor) {
  OpBuilder builder(loop);
  Value scalar = computeOnly(builder, tensor);
  reads[{loop, tensor}] = scalar;
}

Value Scalarizer::copyScalar(OpBuilder &builder, Value scalar,
                             IRMapping &mapping, ValueRange position) {
  Operation *op = scalar.getDefiningOp();
  if (mapping.contains(scalar) || !op)
    return mapping.lookupOrDefault(scalar);
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return position[index.getDim()];
  if (auto read = dyn_cast<tensor::ExtractOp>(op)) {
    const auto indices = llvm::map_to_vector(read.getIndices(), [&](Value at) {
      return copyScalar(builder, at, mapping, position);
    });
    mapping.map(scalar, computeElement(builder, read.getTensor(), indices));
    return mapping.lookup(scalar);
  }
  if (!isa<linalg::LinalgOp>(op->getParentOp()))
    return scalar;
  for (Value operand : op->getOperands())
    if (operand.getType().isIntOrIndex())
      mapping.map(operand, copyScalar(builder, operand, mapping, position));
  return builder.clone(*op, mapping)->getResult(0);
}

Value Scalarizer::computeElement(OpBuilder &builder, Value tensor,
                                 ValueRange position) {
  if (Value known = computed.lookup(tensor))
    return known;
  if (Value read =
          lookupRead(tensor, builder.getInsertionBlock()->getParentOp()))
    return read;
  IndexBuilder at = {builder, tensor.getLoc()};
  if (Value source = skipUnitReshape(tensor))
    return computeElement(
        builder, source,
        SmallVector<Value>(cast<ShapedType>(source.getType()).getRank(),
                           at.get(0)));

  // A tensor that needs data is read, and not computed again.
  linalg::LinalgOp loop = getHostLoop(tensor);
  SetVector<Value> data;
  if (loop)
    findData(tensor, data);
  Operation *where = builder.getInsertionBlock()->getParentOp();
  if (!loop || !llvm::all_of(
                   data, [&](Value other) { return lookupRead(other, where); }))
    return at.extract(tensor, position);

  IRMapping mapping;
  for (OpOperand *input : loop.getDpsInputOperands()) {
    const auto from = llvm::map_to_vector(
        loop.getMatchingIndexingMap(input).getResults(), [&](AffineExpr expr) {
          auto dim = dyn_cast<AffineDimExpr>(expr);
          return dim ? position[dim.getPosition()] : at.get(0);
        });
    mapping.map(loop.getMatchingBlockArgument(input),
                loop.isScalar(input)
                    ? input->get()
                    : computeElement(builder, input->get(), from));
  }
  Value element =
      copyScalar(builder, loop.getBlock()->getTerminator()->getOperand(0),
                 mapping, position);
  if (hasOneElement(tensor))
    computed[tensor] = element;
  return element;
}

Value Scalarizer::computeOnly(OpBuilder &builder, Value tensor) {
  computed.clear();
  IndexBuilder at = {builder, tensor.getLoc()};
  return computeElement(
      builder, tensor,
      SmallVector<Value>(cast<ShapedType>(tensor.getType()).getRank(),
                         at.get(0)));
}
