//===- ControlFlow.cpp - Loops, branches and stacks -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each carried value and each result of a branch gets memory of its own, and is
// copied there. `plan-elide-copies` then removes the copies that it can.
//
//===----------------------------------------------------------------------===//

#include "Bufferizer.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::sl;

static bool isScalarValue(Value value) {
  return value.getType().isIntOrIndexOrFloat();
}

static SmallVector<Value> keepScalars(ValueRange values) {
  return llvm::filter_to_vector(values, isScalarValue);
}

static LogicalResult checkCarried(Operation *op, TypeRange types) {
  for (Type type : types)
    if (!isa<RankedTensorType>(type) && !type.isIntOrIndex())
      return op->emitOpError("carries tensors and integers in a plan, and not ")
             << type;
  return success();
}

//===----------------------------------------------------------------------===//
// The host's scalars
//===----------------------------------------------------------------------===//

/// Collects the scalars that steer control flow or pick a layer, and all that
/// they are computed from.
void Bufferizer::findHostScalars() {
  function.walk([&](Operation *op) {
    if (isa<PickOp, tensor::FromElementsOp>(op) ||
        isa_and_nonnull<scf::SCFDialect>(op->getDialect()))
      hostScalars.insert_range(keepScalars(op->getOperands()));
  });
  for (size_t next = 0; next < hostScalars.size(); ++next)
    if (Operation *op = hostScalars[next].getDefiningOp())
      hostScalars.insert_range(keepScalars(op->getOperands()));
}

/// Constants and sizes are rebuilt at each use, because one may be used both at
/// load and in a call, which are separate regions.
Value Bufferizer::getScalar(Value value) {
  OpBuilder &builder = program.getBuilder();
  if (auto constant = value.getDefiningOp<arith::ConstantOp>())
    return builder.clone(*constant)->getResult(0);
  if (value.getDefiningOp<tensor::DimOp>()) {
    const Extent size = *evaluateSize(value);
    if (const std::optional<int64_t> constant = size.getConstant())
      return arith::ConstantIndexOp::create(builder, value.getLoc(), *constant);
    return plan::ExtentOp::create(builder, value.getLoc(), size.toString());
  }
  return scalars.at(value);
}

SmallVector<Value> Bufferizer::getScalars(ValueRange values) {
  return llvm::map_to_vector(keepScalars(values),
                             [&](Value value) { return getScalar(value); });
}

void Bufferizer::setScalars(ValueRange values, ValueRange converted) {
  for (auto [value, scalar] : llvm::zip_equal(keepScalars(values), converted))
    scalars[value] = scalar;
}

LogicalResult Bufferizer::convertRead(tensor::ExtractOp op) {
  Value tensor = op.getTensor();
  if (!op.getTensor().getType().hasStaticShape() || !op.getType().isInteger())
    return op.emitOpError("gives the host an integer of a static tensor; "
                          "compute the condition or the index in one");
  OpBuilder &builder = program.getBuilder();
  const Location location = op.getLoc();
  auto get = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, location, value);
  };
  Value position;
  for (auto [index, size] :
       llvm::zip_equal(op.getIndices(), getShape(tensor.getType()))) {
    Value inside = arith::MinUIOp::create(builder, location, getScalar(index),
                                          get(size - 1));
    position =
        !position
            ? inside
            : arith::AddIOp::create(builder, location, inside,
                                    arith::MulIOp::create(builder, location,
                                                          position, get(size)));
  }
  // The host has the plan's constants, and need not wait for them.
  const Parts parts = lookup(tensor);
  const bool isConstant =
      parts.front().memory.getDefiningOp<plan::ConstantOp>();
  Value buffer = view(tensor, isConstant ? parts : read(tensor));
  scalars[op] =
      plan::ReadOp::create(builder, location, op.getType(), buffer, position);
  return success();
}

LogicalResult Bufferizer::convertScalar(Operation *op) {
  // A scalar that the host does not need is computed inside the loops that use
  // it.
  if (!hostScalars.contains(op->getResult(0)) ||
      isa<arith::ConstantOp, tensor::DimOp>(op))
    return success();
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return convertRead(extract);
  if (!isHostArithmetic(op))
    return op->emitOpError("is not among the integer ops that the host runs; "
                           "compute the condition or the index in a tensor");
  IRMapping mapping;
  mapping.map(op->getOperands(), getScalars(op->getOperands()));
  scalars[op->getResult(0)] =
      program.getBuilder().clone(*op, mapping)->getResult(0);
  return success();
}

LogicalResult Bufferizer::convertControl(tensor::FromElementsOp op) {
  if (op.getElements().size() != 1 ||
      !op.getType().getElementType().isInteger())
    return op.emitOpError("is supported for one integer");
  OpBuilder &builder = program.getBuilder();
  Value scalar = getScalar(op.getElements().front());
  // A device's memory is set a word at a time, and the low byte comes first.
  RankedTensorType stored = op.getType();
  if (stored.getElementTypeBitWidth() < 32) {
    stored = stored.clone(builder.getI32Type());
    scalar = arith::ExtUIOp::create(builder, op.getLoc(), builder.getI32Type(),
                                    scalar);
  }
  const Parts parts = values[op] = program.allocate(stored, op.getLoc());
  plan::WriteOp::create(builder, op.getLoc(), scalar,
                        program.view(stored, parts));
  return success();
}

//===----------------------------------------------------------------------===//
// Loops and branches
//===----------------------------------------------------------------------===//

void Bufferizer::allocateAll(ValueRange tensors) {
  for (Value tensor : tensors)
    if (!isScalarValue(tensor))
      values[tensor] = program.allocate(tensor, tensor.getLoc());
}

void Bufferizer::copyAll(ValueRange from, ValueRange to, StringRef label) {
  DenseSet<Value> overwritten;
  SmallVector<std::pair<Value, Part>> copies;
  for (auto [source, target] : llvm::zip_equal(from, to)) {
    if (isScalarValue(source) || source.getDefiningOp<tensor::EmptyOp>())
      continue;
    const Part part = read(source).front(), place = lookup(target).front();
    if (part.getKey() == place.getKey())
      continue;
    copies.emplace_back(target, part);
    overwritten.insert(place.memory);
  }
  // A loop may swap its values, so a source that is also a target is first
  // copied to a temporary.
  for (auto &[target, part] : copies)
    if (overwritten.contains(plan::getWholeMemory(part.memory))) {
      const Part spare = program.allocate(target, target.getLoc()).front();
      program.copy(target, std::exchange(part, spare), spare, target.getLoc(),
                   label);
    }
  for (auto [target, part] : copies)
    program.copy(target, part, lookup(target).front(), target.getLoc(), label);
}

/// Starts a block in `region` that takes the scalars among `arguments`.
void Bufferizer::openBlock(Region &region, ValueRange arguments) {
  Block *block = program.getBuilder().createBlock(&region);
  for (Value scalar : keepScalars(arguments))
    scalars[scalar] = block->addArgument(scalar.getType(), scalar.getLoc());
}

LogicalResult Bufferizer::convertControl(scf::WhileOp op) {
  if (failed(checkCarried(op, op.getOperandTypes())) ||
      failed(checkCarried(op, op.getResultTypes())))
    return failure();
  constexpr StringLiteral label = "copy of a carried value";
  OpBuilder &builder = program.getBuilder();
  allocateAll(op.getBeforeArguments());
  copyAll(op.getInits(), op.getBeforeArguments(), label);
  // A tensor that the condition computes and passes on must outlive the
  // iteration, so it gets memory outside the loop.
  scf::ConditionOp condition = op.getConditionOp();
  for (auto [passed, result] :
       llvm::zip_equal(condition.getArgs(), op.getResults()))
    if (passed.getDefiningOp() && !op.isDefinedOutsideOfLoop(passed))
      allocateAll(result);
    else
      forward(result, passed);
  forward(op.getAfterArguments(), op.getResults());

  const SmallVector<Value> starts = getScalars(op.getInits());
  auto loop = scf::WhileOp::create(
      builder, op.getLoc(), ValueRange(keepScalars(op.getResults())).getTypes(),
      starts);
  const OpBuilder::InsertionGuard guard(builder);
  openBlock(loop.getBefore(), op.getBeforeArguments());
  if (failed(convertBlock(*op.getBeforeBody())))
    return failure();
  for (auto [passed, result] :
       llvm::zip_equal(condition.getArgs(), op.getResults()))
    if (passed.getDefiningOp() && !op.isDefinedOutsideOfLoop(passed))
      copyAll(passed, result, label);
  const SmallVector<Value> passed = getScalars(condition->getOperands());
  scf::ConditionOp::create(builder, op.getLoc(), passed.front(),
                           ArrayRef(passed).drop_front());

  openBlock(loop.getAfter(), op.getAfterArguments());
  if (failed(convertBlock(*op.getAfterBody())))
    return failure();
  copyAll(op.getYieldOp().getOperands(), op.getBeforeArguments(), label);
  scf::YieldOp::create(builder, op.getLoc(),
                       getScalars(op.getYieldOp().getOperands()));
  setScalars(op.getResults(), loop.getResults());
  return success();
}

LogicalResult Bufferizer::convertControl(scf::IfOp op) {
  if (failed(checkCarried(op, op.getResultTypes())))
    return failure();
  OpBuilder &builder = program.getBuilder();
  allocateAll(op.getResults());
  auto choice = scf::IfOp::create(
      builder, op.getLoc(), ValueRange(keepScalars(op.getResults())).getTypes(),
      getScalar(op.getCondition()), /*addThenBlock=*/false,
      /*addElseBlock=*/false);
  const OpBuilder::InsertionGuard guard(builder);
  for (auto [from, to] :
       llvm::zip_equal(op->getRegions(), choice->getRegions()))
    for (Block &block : from) {
      openBlock(to, {});
      if (failed(convertBlock(block)))
        return failure();
      const ValueRange yielded = block.getTerminator()->getOperands();
      copyAll(yielded, op.getResults(), "copy of a branch's result");
      scf::YieldOp::create(builder, op.getLoc(), getScalars(yielded));
    }
  setScalars(op.getResults(), choice.getResults());
  return success();
}

//===----------------------------------------------------------------------===//
// Stacks
//===----------------------------------------------------------------------===//

LogicalResult Bufferizer::convertControl(PickOp op) {
  const bool isPadded = isa<StackType>(op.getStack().getType());
  if (!op.isAligned() && program.isOnDevice())
    return op.emitOpError("has layers that a GPU cannot read in place, as "
                          "their size is no multiple of 16 bytes");
  const Parts stacks = isPadded ? lookup(op.getStack()) : read(op.getStack());
  Value index = getScalar(op.getIndex());
  Parts layer;
  for (auto [stack, type] :
       llvm::zip_equal(stacks, plan::getStoredTypes(op.getType(), {})))
    layer.push_back(program.pick(
        stack, index, op.getCount(),
        isPadded ? program.getStackStride(type)
                 : plan::getStoredBytes(type, program.isOnDevice())));
  values[op] = layer;
  return success();
}

LogicalResult Bufferizer::convertControl(kernel::ReinterpretOp op) {
  Parts parts;
  for (Value input : op.getInputs())
    parts.append(isa<StackType>(input.getType()) ? lookup(input) : read(input));
  ArrayRef<Part> rest = parts;
  for (Value result : op->getResults()) {
    const size_t count = plan::getStoredTypes(result.getType(), {}).size();
    values[result] = Parts(rest.take_front(count));
    rest = rest.drop_front(count);
  }
  return success();
}

LogicalResult Bufferizer::convertControl(StackOp op) {
  OpBuilder &builder = program.getBuilder();
  const Location location = op.getLoc();
  auto get = [&](int64_t value) -> Value {
    return arith::ConstantIndexOp::create(builder, location, value);
  };
  Block &body = op.getBody().front();
  Value counter = body.getArgument(0);
  auto loop =
      scf::WhileOp::create(builder, location, counter.getType(), get(0));
  const OpBuilder::InsertionGuard guard(builder);
  openBlock(loop.getBefore(), counter);
  Value hasMore =
      arith::CmpIOp::create(builder, location, arith::CmpIPredicate::slt,
                            scalars.at(counter), get(op.getCount()));
  scf::ConditionOp::create(builder, location, hasMore, scalars.at(counter));

  openBlock(loop.getAfter(), counter);
  if (failed(convertBlock(body)))
    return failure();
  // Layers that share their codes share a stack of them.
  std::map<std::pair<std::pair<void *, int64_t>, int64_t>, Part> stacks;
  for (auto [result, layer] :
       llvm::zip_equal(op.getResults(), body.getTerminator()->getOperands())) {
    Parts parts;
    for (auto [part, type] : llvm::zip_equal(
             lookup(layer), plan::getStoredTypes(layer.getType(), {}))) {
      Part &stack = stacks[{part.getKey(),
                            plan::getStoredBytes(type, /*isOnDevice=*/false)}];
      if (!stack.memory)
        stack =
            program.keepLayer(part, type, scalars.at(counter), op.getCount());
      parts.push_back(stack);
    }
    values[result] = parts;
  }
  Value next =
      arith::AddIOp::create(builder, location, scalars.at(counter), get(1));
  scf::YieldOp::create(builder, location, next);
  return success();
}
