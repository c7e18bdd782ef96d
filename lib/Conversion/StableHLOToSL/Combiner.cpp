//===- Combiner.cpp - The region of a reduction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"

using namespace mlir;
using namespace mlir::sl;

using Values = SmallVector<Value>;

static bool isScalarTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 0 &&
         lookupElementType(tensor.getElementType());
}

Combiner::Combiner(const SourceOp &source)
    : source(source), body(source.op->getNumRegions() == 1 &&
                                   source.op->getRegion(0).hasOneBlock()
                               ? &source.op->getRegion(0).front()
                               : nullptr) {
  auto hasAny = [&](ArrayRef<StringRef> names) {
    return body && llvm::any_of(*body, [&](Operation &op) {
             return llvm::is_contained(names, op.getName().stripDialect());
           });
  };
  if (hasAny({"add", "divide", "multiply", "subtract"}) &&
      !hasAny({"bitcast_convert"}))
    leastFloat = ElementType::F32;
}

bool Combiner::is(StringRef name) const {
  return body && body->getOperations().size() == 2 &&
         body->front().getName().stripDialect() == name &&
         std::ranges::is_permutation(
             llvm::to_vector(body->front().getOperands()),
             llvm::to_vector_of<Value>(body->getArguments()));
}

bool Combiner::isSeparable() const {
  const size_t count = source.resultTypes.size();
  if (!body || body->empty() || body->back().getNumOperands() != count)
    return false;
  for (auto [index, result] : llvm::enumerate(body->back().getOperands())) {
    SetVector<Value> used;
    used.insert(result);
    for (size_t next = 0; next < used.size(); ++next) {
      if (Operation *op = used[next].getDefiningOp())
        used.insert_range(op->getOperands());
      else if (cast<BlockArgument>(used[next]).getArgNumber() % count != index)
        return false;
    }
  }
  return true;
}

Type Combiner::getPartialType(size_t index) const {
  return getScalarType(
      source.op->getContext(),
      widen(getElementType(source.resultTypes[index]), leastFloat));
}

Value Combiner::toPartial(Value tensor, size_t index) const {
  const ElementType type = getElementType(source.resultTypes[index]);
  return convertTensor(source.builder, source.getLoc(), tensor, type,
                       widen(type, leastFloat));
}

Value Combiner::toResult(Value tensor, size_t index) const {
  const ElementType type = getElementType(source.resultTypes[index]);
  return convertTensor(source.builder, source.getLoc(), tensor,
                       widen(type, leastFloat), type);
}

LogicalResult Combiner::translate(Operation *op, OpBuilder &builder,
                                  Scalars &scalars) const {
  StringRef name = op->getName().stripDialect();
  Translation translation = name == "constant"       ? lookupMovement(name)
                            : name.ends_with("iota") ? nullptr
                                                     : lookupElementwise(name);
  if (!translation || op->getNumResults() != 1 ||
      !isScalarTensor(op->getResult(0).getType()))
    return op->emitOpError("is not supported in a reduction's region");
  SourceOp inner = {op,
                    name,
                    {},
                    {cast<RankedTensorType>(op->getResult(0).getType())},
                    builder};
  inner.isScalar = true;
  if (name != "constant")
    inner.leastFloat = leastFloat;
  for (Value operand : op->getOperands()) {
    // JAX may leave a constant outside the region.
    Operation *outer =
        scalars.contains(operand) ? nullptr : operand.getDefiningOp();
    if (outer && outer->getNumOperands() == 0 &&
        failed(translate(outer, builder, scalars)))
      return failure();
    if (!scalars.contains(operand))
      return op->emitOpError("may use only its region's values and constants");
    inner.operands.push_back(scalars.at(operand));
  }
  if (failed(translation(inner)))
    return failure();
  inner.leastFloat = leastFloat;
  scalars[op->getResult(0)] = createFloatCast(
      builder, op->getLoc(), inner.results[0], inner.getScalarType());
  return success();
}

FailureOr<Values> Combiner::translate(OpBuilder &builder, ValueRange partials,
                                      ValueRange elements) const {
  auto types = llvm::map_to_vector(source.resultTypes,
                                   [](RankedTensorType type) -> Type {
                                     return type.clone(ArrayRef<int64_t>());
                                   });
  if (!body || body->empty() ||
      !llvm::equal(body->getArgumentTypes(),
                   llvm::concat<Type>(types, types)) ||
      body->back().getName().stripDialect() != "return" ||
      !llvm::equal(body->back().getOperandTypes(), types))
    return source.error()
           << "needs a region that combines two scalars of each result's type";

  Scalars scalars;
  for (size_t index = 0; index < types.size(); ++index) {
    scalars[body->getArgument(index)] = createFloatCast(
        builder, source.getLoc(), partials[index], getPartialType(index));
    scalars[body->getArgument(types.size() + index)] = createFloatCast(
        builder, source.getLoc(), elements[index], getPartialType(index));
  }
  for (Operation &op : llvm::drop_end(*body))
    if (failed(translate(&op, builder, scalars)))
      return failure();
  auto results =
      llvm::map_to_vector(body->back().getOperands(),
                          [&](Value value) { return scalars.lookup(value); });
  if (llvm::is_contained(results, Value()))
    return source.error() << "must return values of its own region";
  return Values(results);
}

Values Combiner::operator()(OpBuilder &builder, ValueRange partials,
                            ValueRange elements) {
  if (failed(status))
    return partials;
  FailureOr<Values> results = translate(builder, partials, elements);
  status = results;
  return results.value_or(Values(partials));
}

LogicalResult sl::checkReductionInputs(SourceOp &source, size_t count) {
  if (failed(source.expectCounts(2 * count, count)))
    return failure();
  for (size_t index = 0; index < count; ++index)
    if (source.getOperandShape(index) != source.getOperandShape(0) ||
        !source.getOperandShape(count + index).empty() ||
        source.getOperandType(count + index) != source.getOperandType(index) ||
        getElementType(source.resultTypes[index]) !=
            source.getOperandType(index) ||
        source.resultTypes[index].getShape() != source.getShape())
      return source.error() << "needs inputs of one shape, each with an "
                               "initial value and a result of its element type";
  return success();
}
