//===- DispatchOnM.cpp - A kernel for calls with few rows -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_DISPATCHONM
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;

/// Has `copy` read what is in front of each relayout that only `dot` needs, and
/// returns those.
static SmallVector<RelayoutOp> bypassRelayouts(DotOp dot, DotOp copy,
                                               const Kernel &kernel) {
  SmallVector<RelayoutOp> bypassed;
  for (OpOperand *operand : copy.getFactors()) {
    auto relayout = operand->get().getDefiningOp<RelayoutOp>();
    if (!relayout || relayout->getBlock() != dot->getBlock() ||
        !relayout->getResult(0).hasNUses(2))
      continue;
    operand->set(relayout.getInput());
    if (kernel.findLayoutFault(copy))
      operand->set(relayout);
    else
      bypassed.push_back(relayout);
  }
  return bypassed;
}

static void dispatchDot(DotOp dot, const Kernel &few) {
  IRRewriter rewriter(dot);
  auto copy = cast<DotOp>(rewriter.clone(*dot));
  copy.setBackend(few.backend);
  copy.setKernel(few.name);
  const SmallVector<RelayoutOp> bypassed = bypassRelayouts(dot, copy, few);
  if (getMaxExtent(dot) <= few.maxRows) {
    rewriter.replaceOp(dot, copy);
    for (RelayoutOp relayout : bypassed)
      rewriter.eraseOp(relayout);
    return;
  }

  auto dispatch = kernel::DispatchOp::create(rewriter, dot.getLoc(),
                                             dot.getType(), few.maxRows);
  rewriter.replaceAllUsesWith(dot, dispatch);
  for (auto [region, branch] : {std::pair(&dispatch.getFew(), copy),
                                std::pair(&dispatch.getMany(), dot)}) {
    rewriter.createBlock(region);
    branch->moveBefore(
        kernel::YieldOp::create(rewriter, dot.getLoc(), branch.getResult()));
  }
  for (RelayoutOp relayout : bypassed)
    relayout->moveBefore(dot);
}

namespace {
struct DispatchOnMPass : kernel::impl::DispatchOnMBase<DispatchOnMPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> chip =
        settleModuleTarget(getOperation(), target, cudnnVersion);
    if (failed(chip))
      return signalPassFailure();
    for (DotOp dot : collectOps<DotOp>(getOperation())) {
      if (!dot.getAdaptive())
        continue;
      dot.setAdaptive(false);
      const Kernel *few = findFewRowsKernel(dot, *chip);
      if (few && !few->findLayoutFault(dot) &&
          !dot->hasAttr(SLDialect::kKernelAttr) &&
          !dot->hasAttr(SLDialect::kTileAttr) &&
          ShapedType::isDynamic(dot.getType().getShape().end()[-2]))
        dispatchDot(dot, *few);
    }
  }
};
} // namespace
