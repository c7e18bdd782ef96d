//===- ScalarRegion.cpp - A region that works on scalars ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ScalarRegion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

static bool isScalarTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 0 &&
         lookupElementType(tensor.getElementType());
}

static SmallVector<Type> getScalarTensors(TypeRange tensors) {
  return llvm::map_to_vector(tensors, [](Type type) -> Type {
    return RankedTensorType::get({}, getElementTypeOrSelf(type));
  });
}

ScalarRegion::ScalarRegion(const SourceOp &source, unsigned index,
                           TypeRange arguments, TypeRange results,
                           StringRef duty)
    : source(source), resultTypes(getScalarTensors(results)), duty(duty) {
  if (index >= source.op->getNumRegions() ||
      !source.op->getRegion(index).hasOneBlock())
    return;
  Block &block = source.op->getRegion(index).front();
  if (!block.empty() && block.back().getName().stripDialect() == "return" &&
      llvm::equal(block.getArgumentTypes(), getScalarTensors(arguments)) &&
      llvm::equal(block.back().getOperandTypes(), resultTypes))
    body = &block;
}

Operation *ScalarRegion::getOnlyOp() const {
  return body && body->getOperations().size() == 2 &&
                 llvm::equal(body->front().getResults(),
                             body->back().getOperands())
             ? &body->front()
             : nullptr;
}

Type ScalarRegion::getStandIn(Type tensor) const {
  return getScalarType(tensor.getContext(),
                       widen(getElementType(tensor), leastFloat));
}

LogicalResult
ScalarRegion::translateOperands(Operation *op, OpBuilder &builder,
                                Mapping &scalars,
                                SmallVectorImpl<Value> &operands) const {
  for (Value operand : op->getOperands()) {
    // JAX may leave a constant outside the region.
    Operation *outer =
        scalars.contains(operand) ? nullptr : operand.getDefiningOp();
    if (outer && outer->getNumOperands() == 0 &&
        failed(translate(outer, builder, scalars)))
      return failure();
    if (!scalars.contains(operand))
      return op->emitOpError("may use only its region's values and constants");
    operands.push_back(scalars.at(operand));
  }
  return success();
}

LogicalResult ScalarRegion::translate(Operation *op, OpBuilder &builder,
                                      Mapping &scalars) const {
  StringRef name = op->getName().stripDialect();
  Translation translation = name == "constant" ? lookupMovement(name)
                            : name == "broadcast_in_dim" || name == "reshape"
                                ? translateIdentity
                            : name.ends_with("iota") ? nullptr
                                                     : lookupElementwise(name);
  if (!translation || op->getNumResults() != 1 ||
      !isScalarTensor(op->getResult(0).getType()))
    return op->emitOpError("is not supported in the region of '")
           << source.op->getName() << "'";
  SourceOp inner = {op,
                    name,
                    {},
                    {cast<RankedTensorType>(op->getResult(0).getType())},
                    builder};
  inner.isScalar = true;
  if (name != "constant")
    inner.leastFloat = leastFloat;
  if (failed(translateOperands(op, builder, scalars, inner.operands)) ||
      failed(translation(inner)))
    return failure();
  scalars[op->getResult(0)] =
      createFloatCast(builder, op->getLoc(), inner.results[0],
                      getStandIn(inner.resultTypes[0]));
  return success();
}

SmallVector<Value> ScalarRegion::operator()(OpBuilder &builder,
                                            ValueRange arguments) {
  if (succeeded(status) && !body)
    status = source.error() << "needs a region that " << duty;
  SmallVector<Value> results;
  if (succeeded(status)) {
    Mapping scalars;
    for (auto [argument, scalar] :
         llvm::zip_equal(body->getArguments(), arguments))
      scalars[argument] = createFloatCast(builder, source.getLoc(), scalar,
                                          getStandIn(argument.getType()));
    status = success(
        llvm::all_of(llvm::drop_end(*body),
                     [&](Operation &op) {
                       return succeeded(translate(&op, builder, scalars));
                     }) &&
        succeeded(translateOperands(&body->back(), builder, scalars, results)));
  }
  if (succeeded(status))
    return results;
  return llvm::map_to_vector(resultTypes, [&](Type type) -> Value {
    return arith::ConstantOp::create(
        builder, source.getLoc(),
        getScalarAttr(type.getContext(), getElementType(getStandIn(type)), 0));
  });
}
