//===- SplitK.cpp - More blocks for a dot with a long K -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_SPLITK
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

/// `launch` itself becomes the one that finishes, as it has the epilogue.
static void splitLaunch(LaunchOp launch, const KSplit &split,
                        const Target &target) {
  OpBuilder builder(launch);
  SmallVector<int64_t> shape = {split.count};
  llvm::append_range(shape, getShape(launch.getResult(0).getType()));
  auto partial = cast<LaunchOp>(
      kernel::createStep(builder, launch.getLoc(), LaunchOp::getOperationName(),
                         launch.getInputs().take_front(2), /*outputs=*/{},
                         RankedTensorType::get(shape, split.partialSum),
                         launch->getAttrDictionary().getValue()));
  partial.removeEpilogueAttr();
  partial.setConfigAttr(kernel::Config(launch).with(
      "splits", builder.getI64IntegerAttr(split.count)));
  completeGeometry(partial, target);

  SmallVector<Value> inputs = launch.getInputs();
  inputs.insert(inputs.begin() + 2, partial.getResult(0));
  launch.getInputsMutable().assign(inputs);
  launch.setKernel(split.finisher);
  if (NamedAttrList config(launch.getConfigAttr()); config.erase("splits"))
    launch.setConfigAttr(config.getDictionary(launch.getContext()));
  launch.removeFallbackAttr();
  launch.removeTileAttr();
  completeGeometry(launch, target);
}

static void splitWithinLaunch(LaunchOp launch, int64_t splits,
                              const Target &target) {
  OpBuilder builder(launch);
  auto split = cast<LaunchOp>(kernel::createStep(
      builder, launch.getLoc(), LaunchOp::getOperationName(),
      launch.getInputs(), /*outputs=*/{},
      {launch.getResult(0).getType(), getPartialSumsType(launch, splits)},
      launch->getAttrDictionary().getValue()));
  split.setConfigAttr(
      kernel::Config(launch).with("splits", builder.getI64IntegerAttr(splits)));
  completeGeometry(split, target);
  launch.getResult(0).replaceAllUsesWith(split.getResult(0));
  launch.erase();
}

namespace {
struct SplitKPass : kernel::impl::SplitKBase<SplitKPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    bool hasChanged = false;
    for (LaunchOp launch : collectOps<LaunchOp>(getOperation())) {
      if (launch.getNumResults() != 1 || !launch.getGrid())
        continue;
      if (std::optional<Variant> best = chooseVariant(launch, *target)) {
        if (best->splits > 1)
          splitWithinLaunch(launch, best->splits, *target);
        hasChanged |= best->splits > 1;
        continue;
      }
      // The partial sums have one more axis.
      if (std::ssize(getShape(launch.getResult(0).getType())) == kMaxRank)
        continue;
      if (std::optional<KSplit> split =
              lookupDeviceKernel(launch, *target)
                  ->chooseSplit(launch, getMaxExtent(launch))) {
        splitLaunch(launch, *split, *target);
        hasChanged = true;
      }
    }
    if (!hasChanged)
      markAllAnalysesPreserved();
  }
};
} // namespace
