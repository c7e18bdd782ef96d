//===- CountOnHost.cpp - Counters as scalars ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scalarizer.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::sl {
#define GEN_PASS_DEF_COUNTONHOST
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static bool isOneInteger(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type && type.getElementType().isInteger() && type.hasStaticShape() &&
         type.getNumElements() == 1;
}

namespace {
/// Finds the values of one loop that the host can carry, by the positions of
/// its operands.
class CounterFinder {
public:
  CounterFinder(scf::WhileOp loop, const Scalarizer &scalarizer)
      : loop(loop), scalarizer(scalarizer) {}

  /// The condition's counters may start from, or be compared with, tensors from
  /// outside the loop: reading those once saves a wait in every round.
  void run();

  SetVector<unsigned> counters;
  SetVector<Value> reads;

private:
  std::optional<unsigned> getPosition(Value value);
  /// Adds the counters that `root` needs, and those that they need. Does
  /// nothing if one of them needs a tensor that the host should not read.
  void addIfClosed(Value root, bool mayRead);

  scf::WhileOp loop;
  const Scalarizer &scalarizer;
};
} // namespace

std::optional<unsigned> CounterFinder::getPosition(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  if (argument && argument.getOwner() == loop.getAfterBody())
    argument = dyn_cast<BlockArgument>(
        loop.getConditionOp().getArgs()[argument.getArgNumber()]);
  if (!argument || argument.getOwner() != loop.getBeforeBody())
    return std::nullopt;
  return argument.getArgNumber();
}

void CounterFinder::addIfClosed(Value root, bool mayRead) {
  SetVector<unsigned> found;
  SetVector<Value> data, outside;
  scalarizer.findData(root, data);
  for (size_t next = 0; next < data.size(); ++next) {
    Value tensor = data[next];
    const std::optional<unsigned> position = getPosition(tensor);
    if (!isOneInteger(tensor))
      return;
    if (position && found.insert(*position)) {
      scalarizer.findData(loop.getInits()[*position], data);
      scalarizer.findData(loop.getYieldOp().getOperand(*position), data);
    } else if (!position) {
      if (!mayRead || !loop.isDefinedOutsideOfLoop(tensor))
        return;
      outside.insert(tensor);
    }
  }
  counters.insert_range(found);
  reads.insert_range(outside);
}

void CounterFinder::run() {
  addIfClosed(loop.getConditionOp().getCondition(), /*mayRead=*/true);
  for (Value carried : loop.getBeforeArguments())
    if (isOneInteger(carried))
      addIfClosed(carried, /*mayRead=*/false);
}

/// Changes the type of `value` to a scalar. Its users, except `exempt`, get a
/// tensor made from it.
static void retypeAsScalar(Value value, OpBuilder &builder,
                           Operation *exempt = nullptr) {
  const Type type = value.getType();
  builder.setInsertionPointAfterValue(value);
  value.setType(getElementTypeOrSelf(type));
  auto boxed =
      tensor::FromElementsOp::create(builder, value.getLoc(), type, value);
  value.replaceUsesWithIf(boxed, [&](OpOperand &use) {
    return use.getOwner() != boxed && use.getOwner() != exempt;
  });
}

static void carryCounters(scf::WhileOp loop, Scalarizer &scalarizer) {
  CounterFinder finder(loop, scalarizer);
  finder.run();
  OpBuilder builder(loop);
  for (Value tensor : finder.reads)
    scalarizer.readBefore(loop, tensor);
  scf::ConditionOp condition = loop.getConditionOp();
  for (unsigned position : finder.counters) {
    Value counter = loop.getBeforeArguments()[position];
    retypeAsScalar(counter, builder, condition);
    for (auto [index, forwarded] : llvm::enumerate(condition.getArgs()))
      if (forwarded == counter) {
        retypeAsScalar(loop.getAfterArguments()[index], builder);
        retypeAsScalar(loop.getResult(index), builder);
      }
  }
  for (unsigned position : finder.counters)
    for (OpOperand *source : {&loop->getOpOperand(position),
                              &loop.getYieldOp()->getOpOperand(position)}) {
      builder.setInsertionPoint(source->getOwner());
      source->set(scalarizer.computeOnly(builder, source->get()));
    }
}

namespace {
struct CountOnHostPass : sl::impl::CountOnHostBase<CountOnHostPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal() || !hasControlFlow(function))
      return markAllAnalysesPreserved();
    Scalarizer scalarizer;
    forEachStep(function.front(), [&](Operation *op) {
      if (auto loop = dyn_cast<scf::WhileOp>(op))
        return carryCounters(loop, scalarizer);
      if (!isa<linalg::LinalgOp>(op) || !isOneInteger(op->getResult(0)))
        return;
      Value result = op->getResult(0);
      SetVector<Value> data;
      if (scalarizer.findData(result, data); !data.empty())
        return;
      OpBuilder builder(op);
      result.replaceAllUsesWith(tensor::FromElementsOp::create(
          builder, op->getLoc(), result.getType(),
          scalarizer.computeOnly(builder, result)));
    });
  }
};
} // namespace
