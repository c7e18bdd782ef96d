//===- ControlOps.cpp - Loops, branches and stacks ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ControlOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

/// A loop may swap its values, so all are read before any is set.
static void forwardValues(ValueRange from, ValueRange to, State &state) {
  auto values = llvm::map_to_vector(
      from, [&](Value value) { return state.getParts(value); });
  for (auto [value, parts] : llvm::zip_equal(to, values))
    state.setParts(value, std::move(parts));
}

static LogicalResult evaluateRegion(Region &region, ValueRange results,
                                    State &state) {
  if (region.empty())
    return success();
  if (failed(evaluateBlock(region.front(), state)))
    return failure();
  forwardValues(region.front().getTerminator()->getOperands(), results, state);
  return success();
}

static LogicalResult evaluateControl(scf::WhileOp op, State &state) {
  forwardValues(op.getInits(), op.getBeforeArguments(), state);
  scf::ConditionOp condition = op.getConditionOp();
  while (succeeded(evaluateBlock(*op.getBeforeBody(), state))) {
    if (state.get(condition.getCondition()).front() == 0) {
      forwardValues(condition.getArgs(), op.getResults(), state);
      return success();
    }
    forwardValues(condition.getArgs(), op.getAfterArguments(), state);
    if (failed(evaluateRegion(op.getAfter(), op.getBeforeArguments(), state)))
      break;
  }
  return failure();
}

static LogicalResult evaluateControl(scf::IfOp op, State &state) {
  const bool isThen = state.get(op.getCondition()).front() != 0;
  return evaluateRegion(isThen ? op.getThenRegion() : op.getElseRegion(),
                        op.getResults(), state);
}

static LogicalResult evaluateControl(AtLoadOp op, State &state) {
  return evaluateRegion(op.getBody(), op.getResults(), state);
}

/// Each part of a stack is that part of every layer, one after another.
static LogicalResult evaluateControl(StackOp op, State &state) {
  Block &body = op.getBody().front();
  std::vector<std::vector<Codes>> stacks(op.getNumResults());
  for (int64_t index = 0; index < op.getCount(); ++index) {
    state.set(body.getArgument(0), {uint64_t(index)});
    if (failed(evaluateBlock(body, state)))
      return failure();
    for (auto [stack, layer] :
         llvm::zip_equal(stacks, body.getTerminator()->getOperands())) {
      stack.resize(state.getParts(layer).size());
      for (auto [all, part] : llvm::zip_equal(stack, state.getParts(layer)))
        llvm::append_range(all, part);
    }
  }
  for (auto [result, stack] : llvm::zip_equal(op.getResults(), stacks))
    state.setParts(result, std::move(stack));
  return success();
}

static LogicalResult evaluateControl(PickOp op, State &state) {
  const int64_t index = std::clamp<int64_t>(
      int64_t(state.get(op.getIndex()).front()), 0, op.getCount() - 1);
  std::vector<Codes> layer;
  for (const Codes &all : state.getParts(op.getStack())) {
    const int64_t size = std::ssize(all) / op.getCount();
    layer.emplace_back(all.begin() + index * size,
                       all.begin() + (index + 1) * size);
  }
  state.setParts(op, std::move(layer));
  return success();
}

static LogicalResult evaluateControl(arith::SelectOp op, State &state) {
  const bool isTrue = state.get(op.getCondition()).front() != 0;
  forwardValues(isTrue ? op.getTrueValue() : op.getFalseValue(), op.getResult(),
                state);
  return success();
}

static LogicalResult evaluateControl(tensor::FromElementsOp op, State &state) {
  Codes codes;
  for (Value element : op.getElements())
    codes.push_back(state.get(element).front());
  state.set(op, std::move(codes));
  return success();
}

std::optional<LogicalResult> interpreter::evaluateControlOp(Operation *op,
                                                            State &state) {
  if (isa<arith::SelectOp>(op) && !op->getOperand(0).getType().isInteger(1))
    return std::nullopt;
  return TypeSwitch<Operation *, std::optional<LogicalResult>>(op)
      .Case<arith::SelectOp, AtLoadOp, PickOp, scf::IfOp, scf::WhileOp, StackOp,
            tensor::FromElementsOp>(
          [&](auto typed) { return evaluateControl(typed, state); })
      .Default([](Operation *) { return std::nullopt; });
}
