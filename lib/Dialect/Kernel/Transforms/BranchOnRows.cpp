//===- BranchOnRows.cpp - A tile for each range of M ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_BRANCHONROWS
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

/// Calls with up to `limit` rows get a copy of `launch`.
static void branchLaunch(LaunchOp launch, int64_t limit) {
  OpBuilder builder(launch);
  Value result = launch.getResult(0);
  auto dispatch = kernel::DispatchOp::create(builder, launch.getLoc(),
                                             result.getType(), limit);
  result.replaceAllUsesWith(dispatch);
  builder.createBlock(&dispatch.getFew());
  kernel::YieldOp::create(builder, launch.getLoc(),
                          builder.clone(*launch)->getResults());
  builder.createBlock(&dispatch.getMany());
  launch->moveBefore(kernel::YieldOp::create(builder, launch.getLoc(), result));
}

namespace {
struct BranchOnRowsPass : kernel::impl::BranchOnRowsBase<BranchOnRowsPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (LaunchOp launch : collectOps<LaunchOp>(getOperation())) {
      const ArrayRef<int64_t> steps =
          lookupDeviceKernel(launch, *target)->getRowSteps();
      if (steps.empty() || launch.getTile() || launch.getNumResults() != 1 ||
          launch->getParentOfType<kernel::TryOp>() ||
          !ShapedType::isDynamic(
              getShape(launch.getResult(0).getType()).end()[-2]))
        continue;
      for (int64_t step : steps)
        if (step >= getMinExtent(launch) && step < getMaxExtent(launch))
          branchLaunch(launch, step);
    }
  }
};
} // namespace
