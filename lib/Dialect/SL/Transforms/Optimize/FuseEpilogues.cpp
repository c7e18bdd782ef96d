//===- FuseEpilogues.cpp - Elementwise work into dots ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include <set>

namespace mlir::sl {
#define GEN_PASS_DEF_FUSEEPILOGUES
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Bounds an epilogue's size, and so the number of its operands.
static constexpr size_t kMaxFusedOps = 256;

/// Whether `op` only reshapes `members`, or reads them element by element.
static bool isFusable(Operation *op, const DenseSet<Value> &members) {
  if (op->getNumResults() == 1 && getReshapeSource(op->getResult(0)))
    return true;
  linalg::LinalgOp pointwise = asPointwise(op);
  if (!pointwise || members.contains(pointwise.getDpsInits()[0]))
    return false;
  return llvm::all_of(pointwise.getDpsInputOperands(), [&](OpOperand *input) {
    if (!members.contains(input->get()))
      return true;
    TensorView view(input->get());
    view.applyIndexing(*input);
    return view.isReshape();
  });
}

/// The longest run of the dot's users, in program order, after which only the
/// last one's result is in use.
static SmallVector<Operation *> findFusableOps(Operation *dot) {
  auto isEarlier = [](Operation *a, Operation *b) {
    return a->isBeforeInBlock(b);
  };
  std::set<Operation *, decltype(isEarlier)> pending;
  DenseSet<Value> members;
  SmallVector<Operation *> ops;
  size_t length = 0;
  // The uses of the results so far by ops that are not in the run.
  int64_t openUses = 0;
  for (Operation *op = dot; ops.size() < kMaxFusedOps;) {
    Value result = op->getResult(0);
    // A ragged dot writes whole bytes, so its result cannot be narrower.
    if (openUses == 0 && !getReshapeSource(result) &&
        (isa<DotOp>(dot) ||
         getDeviceBits(getElementType(result.getType())) >= 8))
      length = ops.size();
    members.insert(result);
    for (OpOperand &use : result.getUses()) {
      // A use in another block never ends, and so stops the run.
      if (Operation *user =
              dot->getBlock()->findAncestorOpInBlock(*use.getOwner()))
        pending.insert(user);
      ++openUses;
    }
    if (pending.empty() || !isFusable(*pending.begin(), members))
      break;
    op = pending.extract(pending.begin()).value();
    ops.push_back(op);
    openUses -= llvm::count_if(op->getOperands(), [&](Value value) {
      return members.contains(value);
    });
  }
  ops.truncate(length);
  return ops;
}

/// A pointwise op's `input` in the dot's `shape`, with 1 where it is broadcast.
static Value createExtra(OpBuilder &builder, OpOperand &input,
                         ArrayRef<int64_t> shape) {
  Location location = input.getOwner()->getLoc();
  TensorView view = TensorView::trace(input.get());
  view.applyIndexing(input);
  if (!view.reshape(shape))
    return createReshape(builder, location, view.materialize(builder, location),
                         shape);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (view.getRepeat(dim) == size)
      view.dropRepeat(dim);
  return view.materialize(builder, location);
}

template <typename Dot> static void fuse(Dot dot, ArrayRef<Operation *> ops) {
  Value last = ops.back()->getResult(0);
  ExtentBuilder builder(OpBuilder(ops.back()), dot.getLhs());
  DenseSet<Value> members = {dot.getResult()};
  for (Operation *op : ops)
    members.insert(op->getResult(0));

  SmallVector<Value> extras(dot.getExtras());
  for (Operation *op : ops)
    if (linalg::LinalgOp pointwise = asPointwise(op))
      for (OpOperand *input : pointwise.getDpsInputOperands())
        if (!members.contains(input->get()))
          extras.push_back(
              createExtra(builder, *input, dot.getType().getShape()));

  auto fused = cast<Dot>(builder.cloneWithoutRegions(*dot));
  fused.getResult().setType(dot.getType().clone(getElementTypeOrSelf(last)));
  fused.getExtrasMutable().assign(extras);
  fused.setMerged(false);
  Block *body = fused.addEpilogueBlock();
  OpBuilder inner = OpBuilder::atBlockEnd(body);
  size_t next = dot.getExtras().size() + 1;
  DenseMap<Value, Value> scalars;
  scalars[dot] = dot.getEpilogue().empty()
                     ? body->getArgument(0)
                     : cloneBody(inner, dot.getEpilogue().front(),
                                 body->getArguments().take_front(next));
  for (Operation *op : ops) {
    Value scalar = scalars.lookup(op->getOperand(0));
    if (linalg::LinalgOp pointwise = asPointwise(op)) {
      SmallVector<Value> arguments;
      for (Value input : pointwise.getDpsInputs())
        arguments.push_back(members.contains(input)
                                ? scalars.lookup(input)
                                : body->getArgument(next++));
      scalar = cloneBody(inner, *pointwise.getBlock(), arguments);
    }
    scalars[op->getResult(0)] = scalar;
  }
  YieldOp::create(inner, dot.getLoc(), scalars.lookup(last));

  last.replaceAllUsesWith(
      createReshape(builder, dot.getLoc(), fused, getShape(last.getType())));
  for (Operation *op : llvm::reverse(ops))
    op->erase();
  dot.erase();
}

template <typename Dot> static void fuseEach(func::FuncOp function) {
  const bool knowsExtent = knowsExtents(function);
  for (Dot dot : collectOps<Dot>(function))
    if (knowsExtent || dot.getType().hasStaticShape())
      if (SmallVector<Operation *> ops = findFusableOps(dot); !ops.empty())
        fuse(dot, ops);
}

namespace {
struct FuseEpiloguesPass : sl::impl::FuseEpiloguesBase<FuseEpiloguesPass> {
  void runOnOperation() override {
    fuseEach<RaggedDotOp>(getOperation());
    fuseEach<DotOp>(getOperation());
  }
};
} // namespace
