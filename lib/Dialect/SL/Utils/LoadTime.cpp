//===- LoadTime.cpp - What weights and constants determine ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/LoadTime.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/HostScalars.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::sl;

static bool canRunAtLoad(Operation *op) {
  // Loading runs on the host, whose kernels are those that read panels.
  if (auto dot = dyn_cast<DotOp>(op)) {
    auto weight = dyn_cast<ScaledType>(dot.getRhs().getType());
    return !dot.getBackend() || (weight && weight.isInPanels());
  }
  // Dequantized weights would grow in memory, a loop at load could not be
  // interrupted, and each rank loads alone.
  return !isa<DequantizeOp, RaggedDotOp, scf::IfOp, scf::WhileOp>(op) &&
         !isCollective(op) && isMemoryEffectFree(op);
}

/// Adds the results of `op`, if they are known. What it uses has been added.
static void addIfKnown(Operation *op, LoadTimeValues &known) {
  if (isa<AtLoadOp>(op)) {
    for (Value result : op->getResults())
      known[result] = {};
    return;
  }
  if (!canRunAtLoad(op))
    return;
  LayerChoice choice;
  SetVector<Value> used = getEverythingUsed(op);
  if (auto pick = dyn_cast<PickOp>(op);
      pick && !known.contains(pick.getIndex())) {
    choice = {pick.getIndex(), pick.getCount()};
    used.remove(pick.getIndex());
  }
  for (Value value : used) {
    const auto found = known.find(value);
    if (found == known.end() ||
        (choice && found->second && found->second != choice))
      return;
    choice = choice ? choice : found->second;
  }
  for (Value result : op->getResults())
    known[result] = choice;
}

LoadTimeValues sl::analyzeLoadTime(func::FuncOp function) {
  LoadTimeValues known;
  for (Value argument : function.getArguments())
    if (isWeightArgument(argument))
      known[argument] = {};
  for (Block &block : function)
    forEachStep(block, [&](Operation *op) { addIfKnown(op, known); });
  return known;
}

DenseSet<Value> sl::findLoadTimeValues(func::FuncOp function) {
  return {llvm::from_range, llvm::make_first_range(analyzeLoadTime(function))};
}

/// Nothing if `root` is not known at load.
static std::optional<LayerChoice> traceLoadTime(Value root) {
  LoadTimeValues known;
  DenseSet<Value> seen;
  // Each value is met twice: to ask for what it uses, and then to be judged.
  SmallVector<std::pair<Value, bool>> pending = {{root, false}};
  for (bool hasPick = false; !pending.empty();) {
    const auto [value, isReady] = pending.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (!isReady && !seen.insert(value).second)
      continue;
    if (!isReady && op && !isa<AtLoadOp>(op) && canRunAtLoad(op)) {
      hasPick |= isa<PickOp>(op);
      pending.emplace_back(value, true);
      for (Value used : getEverythingUsed(op))
        pending.emplace_back(used, false);
      continue;
    }
    if (op)
      addIfKnown(op, known);
    else if (isWeightArgument(value))
      known[value] = {};
    // Only the index of a pick may be unknown.
    if (!hasPick && !known.contains(value))
      return std::nullopt;
  }
  const auto found = known.find(root);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

bool sl::isKnownAtLoad(Value value) { return traceLoadTime(value).has_value(); }

bool sl::isFixedAtLoad(Value value) {
  return traceLoadTime(value) == LayerChoice();
}

/// Has each pick compute its own layer.
static void undoStacking(StackOp stack, IRRewriter &rewriter) {
  Block &body = stack.getBody().front();
  for (Operation *user : llvm::to_vector(stack->getUsers())) {
    auto pick = dyn_cast<PickOp>(user);
    if (!pick)
      continue;
    IRMapping mapping;
    mapping.map(body.getArgument(0), pick.getIndex());
    Value layer = body.getTerminator()->getOperand(
        cast<OpResult>(pick.getStack()).getResultNumber());
    SetVector<Value> needed;
    needed.insert(layer);
    for (Operation &op : llvm::reverse(body))
      if (llvm::any_of(op.getResults(),
                       [&](Value result) { return needed.contains(result); }))
        needed.insert_range(getEverythingUsed(&op));
    rewriter.setInsertionPoint(pick);
    for (Operation &op : body)
      if (llvm::any_of(op.getResults(),
                       [&](Value result) { return needed.contains(result); }))
        rewriter.clone(op, mapping);
    rewriter.replaceOp(pick, mapping.lookupOrDefault(layer));
  }
  if (stack->use_empty())
    rewriter.eraseOp(stack);
}

void sl::undoHoisting(Operation *root) {
  IRRewriter rewriter(root->getContext());
  SmallVector<StackOp> stacks;
  root->walk([&](AtLoadOp atLoad) {
    llvm::append_range(stacks, atLoad.getBody().getOps<StackOp>());
    Operation *yield = atLoad.getBody().front().getTerminator();
    rewriter.inlineBlockBefore(&atLoad.getBody().front(), atLoad);
    rewriter.replaceOp(atLoad, yield->getOperands());
    rewriter.eraseOp(yield);
  });
  for (StackOp stack : stacks)
    undoStacking(stack, rewriter);
}
