//===- ChooseTiles.cpp - A tile for each launch and loop ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Target/Backend.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_CHOOSETILES
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ChooseTilesPass : kernel::impl::ChooseTilesBase<ChooseTilesPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    const SmallVector<const Backend *> backends = getAllBackends(&getContext());
    getOperation().walk([&](kernel::StepOpInterface step) {
      if (auto launch = dyn_cast<kernel::LaunchOp>(*step))
        return completeGeometry(launch, *target);
      for (const Backend *backend : backends)
        backend->chooseTile(step);
    });
  }
};
} // namespace
