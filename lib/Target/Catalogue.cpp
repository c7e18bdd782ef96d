//===- Catalogue.cpp - A host's own chips and back ends -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Catalogue.h"

using namespace mlir;
using namespace mlir::sl;

Catalogue &Catalogue::get(MLIRContext *context) {
  auto *dialect = context->getOrLoadDialect<SLDialect>();
  auto *found = dialect->getRegisteredInterface<Catalogue>();
  return found ? *found : dialect->addInterface<Catalogue>();
}

const Catalogue *Catalogue::lookup(MLIRContext *context) {
  auto *dialect = context ? context->getLoadedDialect<SLDialect>() : nullptr;
  return dialect ? dialect->getRegisteredInterface<Catalogue>() : nullptr;
}

InFlightDiagnostic Catalogue::emitError() const {
  return mlir::emitError(UnknownLoc::get(getContext()));
}

LogicalResult Catalogue::addChip(const scaleloom::Chip &chip) {
  if (chip.name.empty())
    return emitError() << "a chip needs a name";
  if (chip.name == "host" || scaleloom::lookupChip(chip.name) ||
      llvm::any_of(chips, [&](const scaleloom::Chip &other) {
        return other.name == chip.name;
      }))
    return emitError() << "the chip name '" << StringRef(chip.name)
                       << "' is taken";
  chips.push_back(chip);
  return success();
}

LogicalResult Catalogue::addLayout(StringRef name, StringRef digits) {
  std::string error;
  std::optional<Layout> layout = Layout::parse(digits, error);
  if (!layout)
    return emitError() << "the layout '" << name << "': " << error;
  return cast<SLDialect>(getDialect())->addLayoutName(name, *layout);
}

LogicalResult Catalogue::addBackend(std::unique_ptr<Backend> backend) {
  const StringRef name = backend->getName();
  if (getBackend(name, getContext()).getName() == name)
    return emitError() << "the back end name '" << name << "' is taken";
  const size_t earlier = kernels.size();
  for (const Kernel &kernel : backend->getKernels()) {
    if (kernel.backend != name)
      emitError() << "the kernel '" << kernel.name
                  << "' must have the back end '" << name << "'";
    else if (succeeded(addKernel(kernel)))
      continue;
    while (kernels.size() > earlier)
      kernels.pop_back();
    return failure();
  }
  backends.push_back(std::move(backend));
  return success();
}

LogicalResult Catalogue::addKernel(const Kernel &kernel) {
  auto error = [&] {
    return emitError() << "the kernel '" << kernel.name << "' ";
  };
  if (kernel.backend.empty() || isOwnBackend(kernel.backend))
    return error() << "needs a back end of the host's own, not '"
                   << kernel.backend << "'";
  if (!kernel.check || kernel.id || kernel.gpuId)
    return error() << "needs a check, and no id";
  if (llvm::any_of(kernels, [&](const Kernel &other) {
        return other.name == kernel.name && other.backend == kernel.backend;
      }))
    return error() << "has a name that is taken";
  if (std::string problem;
      kernel.storage == OperandStorage::Stated &&
      !cast<SLDialect>(getDialect())->parseLayout(kernel.layout, problem))
    return error() << "wants an " << problem;
  kernels.push_back(kernel);
  return success();
}
