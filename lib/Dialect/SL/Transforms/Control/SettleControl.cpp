//===- SettleControl.cpp - Loops, ready to lower --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::sl {
#define GEN_PASS_DEF_SETTLECONTROL
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Canonicalization turns an `scf.if` that only yields into a select of
/// tensors, which a plan cannot run. This turns it back.
static void restoreBranch(arith::SelectOp select) {
  if (select.getType().isIntOrIndexOrFloat() ||
      !select.getCondition().getType().isInteger(1))
    return;
  OpBuilder builder(select);
  auto yield = [](Value value) {
    return [=](OpBuilder &inner, Location location) {
      scf::YieldOp::create(inner, location, value);
    };
  };
  select->replaceAllUsesWith(scf::IfOp::create(
      builder, select.getLoc(), select.getCondition(),
      yield(select.getTrueValue()), yield(select.getFalseValue())));
  select.erase();
}

static void hoistInvariants(scf::WhileOp loop) {
  moveLoopInvariantCode(
      loop.getLoopRegions(),
      [&](Value value, Region *) { return loop.isDefinedOutsideOfLoop(value); },
      // A gather may fail, and the loop may never have run it.
      [](Operation *op, Region *) {
        return isKnownOp(op) && !isa<GatherOp>(op) && isMemoryEffectFree(op);
      },
      [&](Operation *op, Region *) { loop.moveOutOfLoop(op); });
}

/// A plan file stores every element of a constant. So a large splat, such as a
/// cache of zeros, becomes a fill at run time.
static void fillCarriedSplats(Operation *op) {
  constexpr int64_t mostCopied = 256;
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    auto type = dyn_cast<RankedTensorType>(operand.get().getType());
    TypedAttr splat = type ? getSplat(operand.get()) : nullptr;
    if (!splat || !type.hasStaticShape() || type.getNumElements() <= mostCopied)
      continue;
    const Location location = op->getLoc();
    Value scalar = arith::ConstantOp::create(builder, location, splat);
    Value empty =
        createEmpty(builder, location, type.getShape(), type.getElementType());
    operand.set(
        linalg::FillOp::create(builder, location, scalar, empty).getResult(0));
  }
}

namespace {
/// Generated code reads only tensors, so it gets a counter in a tensor of rank
/// 0, and computes from that whatever scalars it needs.
class CounterBoxer {
public:
  void passInTensors(Operation *op) {
    auto replace = [&](OpOperand *use) {
      if (use->get().getType().isIntOrIndexOrFloat())
        use->set(getReadable(use->get()));
    };
    for (OpOperand &operand : op->getOpOperands())
      replace(&operand);
    visitUsedValuesDefinedAbove(op->getRegions(), replace);
  }

private:
  Value getReadable(Value scalar);
  static Value box(Value counter);

  DenseMap<Value, Value> readable;
};
} // namespace

Value CounterBoxer::box(Value counter) {
  OpBuilder builder(counter.getContext());
  builder.setInsertionPointAfterValue(counter);
  const Location location = counter.getLoc();
  const Type type = counter.getType();
  if (type.isIndex())
    counter = arith::IndexCastOp::create(builder, location,
                                         builder.getI64Type(), counter);
  Value read = tensor::ExtractOp::create(
      builder, location,
      tensor::FromElementsOp::create(
          builder, location, RankedTensorType::get({}, counter.getType()),
          counter),
      ValueRange());
  return type.isIndex()
             ? arith::IndexCastOp::create(builder, location, type, read)
             : read;
}

Value CounterBoxer::getReadable(Value scalar) {
  if (Value known = readable.lookup(scalar))
    return known;
  Operation *op = scalar.getDefiningOp();
  if (isa<scf::IfOp, scf::WhileOp, StackOp>(
          op ? op : scalar.getParentBlock()->getParentOp()))
    return readable[scalar] = box(scalar);
  if (!op || op->getNumRegions() > 0)
    return scalar;
  IRMapping mapping;
  for (Value operand : op->getOperands())
    if (operand.getType().isIntOrIndexOrFloat())
      if (Value other = getReadable(operand); other != operand)
        mapping.map(operand, other);
  Value result = scalar;
  if (!mapping.getValueMap().empty())
    result = OpBuilder(op).clone(*op, mapping)->getResult(0);
  return readable[scalar] = result;
}

namespace {
struct SettleControlPass : sl::impl::SettleControlBase<SettleControlPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    function.walk(restoreBranch);
    if (!hasControlFlow(function))
      return;
    function.walk(hoistInvariants);

    CounterBoxer boxer;
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto scatter = dyn_cast<ScatterOp>(op);
      if (isa<scf::WhileOp, scf::YieldOp>(op) || scatter)
        fillCarriedSplats(op);
      if (!scatter && !isa<linalg::LinalgOp, tensor::PadOp>(op))
        return WalkResult::advance();
      if (scatter &&
          ShapedType::isStatic(scatter.getType().getShape().back()) &&
          op->getParentOfType<scf::WhileOp>() &&
          llvm::count(op->getOperands(), scatter.getInput()) == 1)
        scatter.setInPlace(true);
      boxer.passInTensors(op);
      return WalkResult::skip();
    });
    eraseDeadKnownOps(function);
    mergeEqualKnownOps(function);
  }
};
} // namespace
