//===- Kernels.cpp - The catalogue that routing picks from ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "scaleloom/Target/Backend.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::sl;

bool Kernel::runsOn(const Target &target) const {
  return features.empty() || llvm::any_of(features, [&](StringRef feature) {
           return target.has(feature);
         });
}

std::optional<std::string> Kernel::findObstacle(DotOp dot,
                                                const Target &target) const {
  if (!runsOn(target))
    return (target.name + " has no " + llvm::join(features, " or ")).str();
  if (!takesGroups && isGroupDot(dot))
    return "it takes no ragged dots";
  return check(dot, target);
}

std::optional<std::string> Kernel::findLayoutFault(DotOp dot) const {
  if (storage == OperandStorage::Panels) {
    auto weight = dyn_cast<ScaledType>(dot.getRhs().getType());
    if (weight && weight.isInPanels())
      return std::nullopt;
    return "it reads its right operand in panels";
  }
  if (storage == OperandStorage::Fragments) {
    auto weight = dyn_cast<ScaledType>(dot.getRhs().getType());
    if (weight && weight.getFragments() == chooseFragments(dot))
      return std::nullopt;
    return "it reads its right operand in fragments<" +
           std::string(getName(chooseFragments(dot))) + ">";
  }
  for (OpOperand *operand : dot.getFactors()) {
    auto type = dyn_cast<ScaledType>(operand->get().getType());
    if (type && type.getPacked())
      return "it reads no " + describeStorage(type);
    // A ragged dot lays out its left scales as it sorts the rows.
    if (!type || storage == OperandStorage::Either ||
        (isGroupDot(dot) && operand->getOperandNumber() == 0))
      continue;
    if (const ScaledType wanted = getWantedType(type); type != wanted)
      return "it reads scales in " + describeStorage(wanted) +
             (wanted.hasPadding() ? ", with zero padding" : "");
  }
  return std::nullopt;
}

ScaledType Kernel::getWantedType(ScaledType type) const {
  Layout wanted;
  if (storage == OperandStorage::Swizzled)
    wanted = Layout::getSwizzled128x4();
  if (std::string error; storage == OperandStorage::Stated)
    wanted = *cast<SLDialect>(type.getDialect()).parseLayout(layout, error);
  return type.withLayout(wanted).withZeroPadding();
}

LogicalResult Kernel::verifyTakes(Operation *step, DotOp dot,
                                  const Target &target) const {
  auto error = [&] {
    return step->emitOpError("@") << getStepName() << " cannot take this dot: ";
  };
  if (std::optional<std::string> obstacle = findObstacle(dot, target))
    return error() << *obstacle << "; use another kernel";
  if (std::optional<std::string> fault = findLayoutFault(dot))
    return error() << *fault << "; relayout the operand first";
  return success();
}

SmallVector<const Kernel *> sl::getKernels(const Target &target) {
  SmallVector<const Kernel *> kernels = target.addedKernels;
  auto ranksBefore = [](const Kernel *a, const Kernel *b) {
    return a->rank < b->rank;
  };
  for (const Backend *backend : getBuiltinBackends())
    if (llvm::is_contained(target.getBackends(), backend->getName()))
      for (const Kernel &kernel : backend->getKernels())
        kernels.insert(
            llvm::upper_bound(
                llvm::drop_begin(kernels, target.addedKernels.size()), &kernel,
                ranksBefore),
            &kernel);
  return kernels;
}

const Kernel *sl::lookupKernel(DotOp dot, const Target &target) {
  auto pin = dot->getAttrOfType<StringAttr>(SLDialect::kKernelAttr);
  const Kernel *first = nullptr;
  for (const Kernel *kernel : getKernels(target))
    if (dot.getKernel() == kernel->name &&
        dot.getBackend() == kernel->backend &&
        (!pin || pin == kFallbackKernel || kernel->isCalled(pin)) &&
        !kernel->findObstacle(dot, target)) {
      if (!kernel->findLayoutFault(dot))
        return kernel;
      first = first ? first : kernel;
    }
  return first;
}

const Kernel *sl::lookupKernel(StringRef stepName, const Target &target) {
  for (const Kernel *kernel : getKernels(target))
    if (kernel->getStepName() == stepName)
      return kernel;
  return nullptr;
}

const Kernel *sl::findFewRowsKernel(DotOp dot, const Target &target) {
  for (const Kernel *kernel : getKernels(target))
    if (kernel->maxRows > 0 && !kernel->findLayoutFault(dot) &&
        !kernel->findObstacle(dot, target))
      return kernel;
  return nullptr;
}

const Kernel *sl::findBackupKernel(DotOp dot, const Target &target) {
  SmallVector<const Kernel *> kernels = getKernels(target);
  llvm::erase_if(kernels, [&](const Kernel *kernel) {
    return !isOwnBackend(kernel->backend) ||
           getBackend(kernel->backend, dot.getContext()).mayBeUnavailable() ||
           kernel->findLayoutFault(dot);
  });
  return chooseKernel(kernels, dot, target);
}

bool sl::packsPanels(StringRef chip, MLIRContext *context) {
  std::optional<Target> target =
      llvm::expectedToOptional(lookupTarget(chip, "", "", context));
  return target && llvm::any_of(getKernels(*target), [](const Kernel *kernel) {
           return kernel->storage == OperandStorage::Panels;
         });
}

const Kernel *sl::chooseKernel(ArrayRef<const Kernel *> kernels, DotOp dot,
                               const Target &target) {
  const Kernel *passedOver = nullptr;
  for (const Kernel *kernel : kernels) {
    if (kernel->findObstacle(dot, target))
      continue;
    if (!kernel->findDrawback || !kernel->findDrawback(dot, target))
      return kernel;
    passedOver = passedOver ? passedOver : kernel;
  }
  return passedOver;
}

scaleloom::MmaType sl::chooseFragments(DotOp dot) {
  return scaleloom::FragmentLayout::chooseMma(
      getFormat(dot.getLhs().getType()), getFormat(dot.getRhs().getType()));
}

bool sl::hasQuantizedOperand(DotOp dot) {
  return getFormat(dot.getLhs().getType()).isQuantized() ||
         getFormat(dot.getRhs().getType()).isQuantized();
}
