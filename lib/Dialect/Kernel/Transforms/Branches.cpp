//===- Branches.cpp - Two kernels for one dot -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Branches.h"
#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Target/DeviceKernel.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;
using namespace mlir::sl;

/// The relayouts in the block of `dot` that nothing else reads.
static SmallVector<RelayoutOp> findOwnRelayouts(DotOp dot) {
  SmallVector<RelayoutOp> relayouts;
  for (OpOperand *operand : dot.getFactors())
    if (auto relayout = operand->get().getDefiningOp<RelayoutOp>();
        relayout && relayout->getBlock() == dot->getBlock() &&
        relayout->hasOneUse())
      relayouts.push_back(relayout);
  return relayouts;
}

/// Inserts a copy of `dot` that is routed to `kernel`, with copies of those of
/// its own relayouts that the kernel needs.
static DotOp copyForKernel(OpBuilder &builder, DotOp dot,
                           const Kernel &kernel) {
  const SmallVector<RelayoutOp> relayouts = findOwnRelayouts(dot);
  auto copy = cast<DotOp>(builder.clone(*dot));
  copy.setBackend(kernel.backend);
  copy.setKernel(kernel.name);
  copy.setReplaceable(false);
  for (OpOperand *operand : copy.getFactors()) {
    auto relayout = operand->get().getDefiningOp<RelayoutOp>();
    if (!llvm::is_contained(relayouts, relayout))
      continue;
    operand->set(relayout.getInput());
    if (kernel.findLayoutFault(copy))
      operand->set(OpBuilder(copy).clone(*relayout)->getResult(0));
  }
  return copy;
}

void kernel::fillBranches(Operation *choice, Region &own, DotOp dot,
                          Region &other, const Kernel &kernel) {
  OpBuilder builder(choice);
  dot->replaceAllUsesWith(choice);
  builder.createBlock(&other);
  kernel::YieldOp::create(builder, dot.getLoc(),
                          copyForKernel(builder, dot, kernel).getResult());

  const SmallVector<RelayoutOp> relayouts = findOwnRelayouts(dot);
  builder.createBlock(&own);
  dot->moveBefore(
      kernel::YieldOp::create(builder, dot.getLoc(), dot.getResult()));
  for (RelayoutOp relayout : relayouts)
    relayout->moveBefore(dot);
}

DotOp kernel::takeCalls(DotOp dot, int64_t limit, const Kernel &kernel) {
  IRRewriter rewriter(dot);
  if (limit >= getMaxExtent(dot)) {
    const SmallVector<RelayoutOp> relayouts = findOwnRelayouts(dot);
    DotOp copy = copyForKernel(rewriter, dot, kernel);
    rewriter.replaceOp(dot, copy);
    for (RelayoutOp relayout : relayouts)
      rewriter.eraseOp(relayout);
    return copy;
  }
  auto dispatch =
      kernel::DispatchOp::create(rewriter, dot.getLoc(), dot.getType(), limit);
  fillBranches(dispatch, dispatch.getMany(), dot, dispatch.getFew(), kernel);
  return *dispatch.getFew().getOps<DotOp>().begin();
}

Operation *kernel::copyForFewRows(Operation *op, int64_t limit) {
  OpBuilder builder(op);
  Value result = op->getResult(0);
  auto dispatch = kernel::DispatchOp::create(builder, op->getLoc(),
                                             result.getType(), limit);
  result.replaceAllUsesWith(dispatch);
  builder.createBlock(&dispatch.getFew());
  Operation *copy = builder.clone(*op);
  kernel::YieldOp::create(builder, op->getLoc(), copy->getResults());
  builder.createBlock(&dispatch.getMany());
  op->moveBefore(kernel::YieldOp::create(builder, op->getLoc(), result));
  return copy;
}
