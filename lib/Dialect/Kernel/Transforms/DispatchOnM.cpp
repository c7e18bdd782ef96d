//===- DispatchOnM.cpp - A kernel for calls with few rows -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Branches.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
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

/// A ragged dot counts as having few rows as long as each of its groups is
/// expected to.
static void dispatchRaggedDot(RaggedDotOp dot, const Kernel &few) {
  const int64_t limit = GroupSpread(dot.getType(), dot.getRhs().getType())
                            .getExtentFor(few.maxRows);
  if (getMaxExtent(dot) > limit)
    dot = cast<RaggedDotOp>(kernel::copyForFewRows(dot, limit));
  dot.setBackend(few.backend);
  dot.setKernel(few.name);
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
      if (few && !SLDialect::hasPin(dot) &&
          ShapedType::isDynamic(dot.getType().getShape().end()[-2]))
        kernel::takeCalls(dot, few->maxRows, *few);
    }
    for (RaggedDotOp dot : collectOps<RaggedDotOp>(getOperation())) {
      if (!dot.getAdaptive())
        continue;
      dot.setAdaptive(false);
      const Kernel *few = findFewRowsKernel(GroupDot(dot), *chip);
      if (few && !SLDialect::hasPin(dot) && !dot.getType().hasStaticShape())
        dispatchRaggedDot(dot, *few);
    }
  }
};
} // namespace
