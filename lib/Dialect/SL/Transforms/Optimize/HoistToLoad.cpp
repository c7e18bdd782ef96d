//===- HoistToLoad.cpp - Work on weights, done once -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"
#include "scaleloom/Dialect/SL/Utils/LoadTime.h"

#include "mlir/IR/IRMapping.h"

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

/// Whether loading should keep `layer` for every index. Other work on a layer
/// stays in the call, as its result may be far larger than the layer.
static bool isWorthStacking(Value layer, const LoadTimeValues &known) {
  if (auto pick = layer.getDefiningOp<PickOp>())
    return !pick.isAligned();
  return isa<ScaledType>(layer.getType()) ||
         layer.getDefiningOp<DisassembleOp>() ||
         llvm::any_of(layer.getUses(), [&](OpOperand &use) {
           Operation *user = use.getOwner();
           return ((isa<DotOp, RaggedDotOp>(user) &&
                    use.getOperandNumber() < 2) ||
                   isa<AssembleOp>(user)) &&
                  !known.contains(user->getResult(0));
         });
}

/// Builds one `sl.stack` that gives `layers`, which depend on choices among
/// `count`, and has their users pick from it. `ops` are in program order.
static void createStack(OpBuilder &builder, int64_t count,
                        ArrayRef<Value> layers, ArrayRef<Operation *> ops,
                        const LoadTimeValues &known) {
  const Location location = layers.front().getLoc();
  auto create = [&](ValueRange yielded) {
    return StackOp::create(
        builder, location,
        llvm::map_to_vector(yielded, [&](Value layer) -> Type {
          return StackType::get(layer.getContext(), count, layer.getType());
        }));
  };
  StackOp draft = create(layers);
  OpBuilder inner(builder.getContext());
  Block *body =
      inner.createBlock(&draft.getBody(), {}, inner.getIndexType(), location);

  SetVector<Value> needed(layers.begin(), layers.end());
  SmallVector<Operation *> copied;
  for (Operation *op : llvm::reverse(ops))
    if (llvm::any_of(op->getResults(),
                     [&](Value result) { return needed.contains(result); })) {
      copied.push_back(op);
      needed.insert_range(getEverythingUsed(op));
    }
  IRMapping mapping;
  for (Value layer : layers)
    mapping.map(known.at(layer).index, body->getArgument(0));
  for (Operation *op : llvm::reverse(copied))
    inner.clone(*op, mapping);
  auto yield = YieldOp::create(inner, location,
                               llvm::map_to_vector(layers, [&](Value layer) {
                                 return mapping.lookup(layer);
                               }));

  // Two loops over the same weights, as for a prompt and for each token, share
  // what they pack.
  for (Operation &op : llvm::make_early_inc_range(body->without_terminator()))
    for (Operation &earlier : llvm::make_range(body->begin(), op.getIterator()))
      if (OperationEquivalence::isEquivalentTo(
              &earlier, &op, OperationEquivalence::IgnoreLocations)) {
        op.replaceAllUsesWith(&earlier);
        op.erase();
        break;
      }
  const SmallVector<Value> yielded = yield.getOperands();
  const SetVector<Value> distinct(yielded.begin(), yielded.end());
  yield->setOperands(distinct.getArrayRef());
  StackOp stack = create(distinct.getArrayRef());
  stack.getBody().takeBody(draft.getBody());
  draft.erase();
  for (auto [original, copy] : llvm::zip_equal(layers, yielded)) {
    Value layer = original;
    inner.setInsertionPointAfterValue(layer);
    layer.replaceAllUsesWith(PickOp::create(
        inner, layer.getLoc(),
        stack.getResult(llvm::find(distinct, copy) - distinct.begin()),
        known.at(layer).index));
  }
}

/// Moves the work on weights out of loops and branches, to the start of the
/// function. That on a layer of a stack is done there for every layer.
static void liftFromControlFlow(func::FuncOp function) {
  const LoadTimeValues known = analyzeLoadTime(function);
  SmallVector<Operation *> fixed, perLayer;
  forEachStep(function.front(), [&](Operation *op) {
    if (op->getNumResults() > 0 && known.contains(op->getResult(0)))
      (known.at(op->getResult(0)) ? perLayer : fixed).push_back(op);
  });
  OpBuilder builder = OpBuilder::atBlockBegin(&function.front());
  for (Operation *op : fixed) {
    op->moveBefore(&function.front(), builder.getInsertionPoint());
    builder.setInsertionPointAfter(op);
  }

  // An op stays in the call if one of its users stays, and its result is not
  // worth stacking.
  DenseSet<Operation *> replaced;
  llvm::MapVector<int64_t, SmallVector<Value>> layers;
  for (Operation *op : llvm::reverse(perLayer)) {
    bool stays = false;
    for (Value result : op->getResults()) {
      if (llvm::all_of(result.getUsers(), [&](Operation *user) {
            while (user && !replaced.contains(user))
              user = user->getParentOp();
            return user;
          }))
        continue;
      if (isWorthStacking(result, known))
        layers[known.at(result).count].push_back(result);
      else
        stays = true;
    }
    if (!stays)
      replaced.insert(op);
  }
  for (auto &[count, some] : layers)
    createStack(builder, count, llvm::to_vector(llvm::reverse(some)), perLayer,
                known);
  eraseDeadKnownOps(function);
}

namespace {
struct HoistToLoadPass : sl::impl::HoistToLoadBase<HoistToLoadPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isExternal())
      return;
    if (hasControlFlow(function))
      liftFromControlFlow(function);
    const LoadTimeValues loadTime = analyzeLoadTime(function);
    // Constants and the like cost nothing, and stay where both sides see them.
    SmallVector<Operation *> leaves;
    SetVector<Operation *> hoisted;
    for (Operation &op : function.front()) {
      if (op.getNumResults() == 0 || !loadTime.contains(op.getResult(0)) ||
          loadTime.at(op.getResult(0)))
        continue;
      if (op.getNumOperands() == 0 && !isa<ParameterOp, RankOp, StackOp>(op))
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
