//===- Combiner.cpp - The region of a reduction ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"

using namespace mlir;
using namespace mlir::sl;

using Values = SmallVector<Value>;

static SmallVector<Type> repeatResultTypes(const SourceOp &source, int times) {
  SmallVector<Type> types;
  for (int time = 0; time < times; ++time)
    llvm::append_range(types, source.resultTypes);
  return types;
}

Combiner::Combiner(const SourceOp &source, unsigned region)
    : source(source), region(source, region, repeatResultTypes(source, 2),
                             repeatResultTypes(source, 1),
                             "combines two scalars of each result's type") {
  Block *body = this->region.getBody();
  auto hasAny = [&](ArrayRef<StringRef> names) {
    return body && llvm::any_of(*body, [&](Operation &op) {
             return llvm::is_contained(names, op.getName().stripDialect());
           });
  };
  if (hasAny({"add", "divide", "multiply", "subtract"}) &&
      !hasAny({"bitcast_convert", "next_after"}))
    carryIn(ElementType::F32);
}

bool Combiner::is(StringRef name) const {
  Operation *op = region.getOnlyOp();
  return op && op->getName().stripDialect() == name &&
         std::ranges::is_permutation(
             llvm::to_vector(op->getOperands()),
             llvm::to_vector_of<Value>(region.getBody()->getArguments()));
}

bool Combiner::isSeparable() const {
  const size_t count = source.resultTypes.size();
  Block *body = region.getBody();
  if (!body)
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

bool Combiner::onlySelects(size_t index) const {
  Block *body = region.getBody();
  if (!body)
    return false;
  SetVector<Value> choices;
  choices.insert(body->back().getOperand(index));
  for (size_t next = 0; next < choices.size(); ++next) {
    Operation *op = choices[next].getDefiningOp();
    if (op && op->getName().stripDialect() == "select" &&
        op->getNumOperands() == 3)
      choices.insert_range(op->getOperands().drop_front());
    else if (choices[next] != body->getArgument(index) &&
             choices[next] !=
                 body->getArgument(index + source.resultTypes.size()))
      return false;
  }
  return true;
}

Type Combiner::getPartialType(size_t index) const {
  return getScalarType(
      source.op->getContext(),
      widen(getElementType(source.resultTypes[index]), region.leastFloat));
}

Value Combiner::toPartial(Value tensor, size_t index) const {
  const ElementType type = getElementType(source.resultTypes[index]);
  return convertTensor(source.builder, source.getLoc(), tensor, type,
                       widen(type, region.leastFloat));
}

Value Combiner::toResult(Value tensor, size_t index) const {
  const ElementType type = getElementType(source.resultTypes[index]);
  return convertTensor(source.builder, source.getLoc(), tensor,
                       widen(type, region.leastFloat), type);
}

Values Combiner::operator()(OpBuilder &builder, ValueRange partials,
                            ValueRange elements) {
  Values arguments(partials);
  llvm::append_range(arguments, elements);
  return region(builder, arguments);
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
