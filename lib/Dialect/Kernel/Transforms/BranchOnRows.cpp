//===- BranchOnRows.cpp - A tile for each range of M ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Branches.h"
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

/// The extents at which `launch` is split, so that each range gets its own
/// tile.
static ArrayRef<int64_t> getLimits(LaunchOp launch, const Target &target) {
  // While a model generates it has one token, and so one row in each group that
  // is used.
  static constexpr int64_t oneToken[] = {1};
  const DeviceKernel *kernel = lookupDeviceKernel(launch, target);
  const ArrayRef<int64_t> steps = kernel->getRowSteps();
  const ArrayRef<int64_t> shape = getShape(launch.getResult(0).getType());
  if (launch.getRagged())
    return ArrayRef(oneToken).take_front(
        ShapedType::isDynamicShape(shape) &&
        (!steps.empty() || kernel->readsPrologue()));
  return !steps.empty() && ShapedType::isDynamic(shape.end()[-2])
             ? steps
             : ArrayRef<int64_t>();
}

namespace {
struct BranchOnRowsPass : kernel::impl::BranchOnRowsBase<BranchOnRowsPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (LaunchOp launch : collectOps<LaunchOp>(getOperation())) {
      if (launch.getTile() || launch.getNumResults() != 1 ||
          launch->getParentOfType<kernel::TryOp>())
        continue;
      for (int64_t limit : getLimits(launch, *target))
        if (limit >= getMinExtent(launch) && limit < getMaxExtent(launch))
          kernel::copyForFewRows(launch, limit);
    }
  }
};
} // namespace
