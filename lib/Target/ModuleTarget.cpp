//===- ModuleTarget.cpp - The chip that a module is lowered for -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/ModuleTarget.h"
#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "support/Version.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::KernelDialect;

static FailureOr<Target> lookUpOrReport(Location location, StringRef name,
                                        StringRef cudnnVersion) {
  llvm::Expected<Target> target =
      lookupTarget(name, /*backend=*/"", cudnnVersion, location.getContext());
  if (!target)
    return emitError(location, toString(target.takeError()));
  return *target;
}

bool sl::hasModuleTarget(ModuleOp module) {
  return module->hasAttr(KernelDialect::kTargetAttr);
}

FailureOr<Target> sl::getModuleTarget(Operation *op) {
  const kernel::TargetAttr target = kernel::getTargetAttr(op);
  if (!target)
    return emitError(op->getLoc(), "the module has no '")
           << KernelDialect::kTargetAttr
           << "'; run a pass such as convert-sl-to-cpu first";
  return lookUpOrReport(op->getLoc(), target.getChip(),
                        target.getCudnn() ? target.getCudnn().getValue() : "");
}

static void attachTarget(ModuleOp module, const Target &target) {
  Builder builder(module);
  const StringAttr cudnn =
      target.device == DeviceKind::Cuda
          ? builder.getStringAttr(
                scaleloom::formatCudnnVersion(target.cudnnVersion))
          : nullptr;
  module->setAttr(
      KernelDialect::kTargetAttr,
      kernel::TargetAttr::get(module.getContext(), target.name, cudnn));

  const SmallVector<Operation *> relayouts = findScaleRelayouts(module);
  const int64_t perCall = llvm::count_if(relayouts, isPerCall);
  module->setAttr(KernelDialect::kRelayoutsAttr,
                  builder.getDictionaryAttr(
                      {{"load_time", builder.getI64IntegerAttr(
                                         std::ssize(relayouts) - perCall)},
                       {"per_call", builder.getI64IntegerAttr(perCall)}}));
}

FailureOr<Target> sl::settleModuleTarget(ModuleOp module, StringRef name,
                                         StringRef cudnnVersion) {
  const Location nowhere = UnknownLoc::get(module.getContext());
  if (!hasModuleTarget(module)) {
    FailureOr<Target> target =
        lookUpOrReport(nowhere, name.empty() ? "host" : name, cudnnVersion);
    if (succeeded(target))
      attachTarget(module, *target);
    return target;
  }

  FailureOr<Target> own = getModuleTarget(module);
  if (failed(own))
    return failure();
  FailureOr<Target> asked =
      lookUpOrReport(nowhere, name.empty() ? own->name : name, cudnnVersion);
  if (failed(asked))
    return failure();
  if (asked->name != own->name)
    return emitError(nowhere, "this IR is lowered for ")
           << own->name << ", not " << asked->name
           << "; compile its source for another target";
  if (own->device == DeviceKind::Cuda && !cudnnVersion.empty() &&
      asked->cudnnVersion != own->cudnnVersion)
    return emitError(nowhere, "this IR is lowered for cuDNN ")
           << scaleloom::formatCudnnVersion(own->cudnnVersion) << ", not "
           << cudnnVersion << "; compile its source for another version";
  return own;
}
