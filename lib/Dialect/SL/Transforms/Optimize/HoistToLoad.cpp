//===- HoistToLoad.cpp - Work on weights, done once -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

namespace mlir::sl {
#define GEN_PASS_DEF_HOISTTOLOAD
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Only tensors are kept with the model. So a scalar that a call needs is
/// computed again there, from the tensors that it was read from.
static void recomputeScalars(const SetVector<Operation *> &hoisted) {
  for (Operation *op : llvm::reverse(hoisted)) {
    auto isPerCall = [&](OpOperand &use) {
      return !hoisted.contains(
          op->getBlock()->findAncestorOpInBlock(*use.getOwner()));
    };
    if (op->getNumResults() == 1 &&
        op->getResult(0).getType().isIntOrIndexOrFloat() &&
        llvm::any_of(op->getUses(), isPerCall))
      op->replaceUsesWithIf(OpBuilder(op).clone(*op)->getResults(), isPerCall);
  }
}

namespace {
struct HoistToLoadPass : sl::impl::HoistToLoadBase<HoistToLoadPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    DenseSet<Value> loadTime = findLoadTimeValues(function);
    // Constants and the like cost nothing, and stay where both sides see them.
    SmallVector<Operation *> leaves;
    SetVector<Operation *> hoisted;
    for (Operation &op : function.front()) {
      if (op.getNumResults() == 0 || !loadTime.contains(op.getResult(0)))
        continue;
      if (op.getNumOperands() == 0 && !isa<ParameterOp>(op))
        leaves.push_back(&op);
      else
        hoisted.insert(&op);
    }
    if (hoisted.empty())
      return;
    recomputeScalars(hoisted);

    auto body = std::make_unique<Block>();
    for (Operation *op : hoisted)
      op->moveBefore(body.get(), body->end());
    auto isPerCall = [&](OpOperand &use) {
      return function->isAncestor(use.getOwner());
    };
    SmallVector<Value> kept;
    for (Operation *op : hoisted)
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUses(), isPerCall))
          kept.push_back(result);

    OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
    auto atLoad = AtLoadOp::create(builder, function.getLoc(),
                                   ValueRange(kept).getTypes());
    for (Operation *leaf : leaves)
      leaf->moveBefore(atLoad);
    for (auto [value, result] : llvm::zip_equal(kept, atLoad.getResults()))
      value.replaceUsesWithIf(result, isPerCall);
    builder.setInsertionPointToEnd(body.get());
    YieldOp::create(builder, function.getLoc(), kept);
    atLoad.getBody().push_back(body.release());
  }
};
} // namespace
