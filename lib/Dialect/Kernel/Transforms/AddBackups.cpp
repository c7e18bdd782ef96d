//===- AddBackups.cpp - A kernel for where a library fails ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Branches.h"
#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_ADDBACKUPS
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;

namespace {
struct AddBackupsPass : kernel::impl::AddBackupsBase<AddBackupsPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<Target> chip =
        settleModuleTarget(getOperation(), target, cudnnVersion);
    if (failed(chip))
      return signalPassFailure();
    for (DotOp dot : collectOps<DotOp>(getOperation())) {
      if (!dot.getReplaceable())
        continue;
      dot.setReplaceable(false);
      const Kernel *backup = findBackupKernel(dot, *chip);
      if (!backup || SLDialect::hasPin(dot))
        continue;
      OpBuilder builder(dot);
      auto attempt =
          kernel::TryOp::create(builder, dot.getLoc(), dot.getType());
      kernel::fillBranches(attempt, attempt.getPreferred(), dot,
                           attempt.getBackup(), *backup);
    }
  }
};
} // namespace
