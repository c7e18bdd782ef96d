//===- Target.cpp - The table of chips ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Target.h"
#include "scaleloom/Target/Catalogue.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/VersionTuple.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Chip;
using scaleloom::getChips;

bool sl::isOwnBackend(StringRef backend) {
  return llvm::any_of(getBuiltinBackends(), [&](const Backend *own) {
    return own->getName() == backend;
  });
}

Target::Target(const Chip &chip)
    : name(chip.name), triple(chip.triple), device(chip.device),
      features(chip.features.begin(), chip.features.end()),
      computeCapability(chip.computeCapability), ptxVersion(chip.ptxVersion),
      sharedBytes(chip.sharedBytes), multiprocessors(chip.multiprocessors),
      cacheBytes(chip.cacheBytes),
      bytesPerMicrosecond(chip.bytesPerMicrosecond) {
  // The cost models divide by it, and a host's own GPU may leave it out.
  if (device != DeviceKind::Cpu && multiprocessors == 0)
    multiprocessors = 2;
  for (const Backend *backend : getBuiltinBackends())
    if (backend->serves(*this))
      backends.push_back(backend->getName());
}

static void addKernels(Target &target, const Catalogue &catalogue) {
  for (const Kernel &kernel : catalogue.getKernels()) {
    if (!getBackend(kernel.backend, catalogue.getContext()).serves(target) ||
        !kernel.runsOn(target))
      continue;
    target.addedKernels.push_back(&kernel);
    if (!llvm::is_contained(target.backends, kernel.backend))
      target.backends.push_back(kernel.backend);
  }
}

static bool runsOnThisMachine(const Chip &chip) {
  Target target(chip);
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return llvm::Triple(target.triple).getArch() ==
             llvm::Triple(llvm::sys::getProcessTriple()).getArch() &&
         llvm::all_of(target.features,
                      [&](StringRef name) { return features.lookup(name); });
}

Target Target::getHost() const {
  if (device == DeviceKind::Cpu)
    return *this;
  // The baseline of the architecture that the compiler was built for.
  return Target(*llvm::find_if(getChips(), [](const Chip &chip) {
    return chip.features.empty() && runsOnThisMachine(chip);
  }));
}

static llvm::Expected<int> parseCudnnVersion(StringRef text) {
  if (text.empty())
    return kDefaultCudnnVersion;
  llvm::VersionTuple version;
  if (version.tryParse(text) || !version.getMinor() ||
      std::max({version.getMajor(), *version.getMinor(),
                version.getSubminor().value_or(0)}) > 99)
    return llvm::createStringError(
        "a cuDNN version is written as 9.13 or 9.13.1, not '" + text + "'");
  return int(version.getMajor() * 10000 + *version.getMinor() * 100 +
             version.getSubminor().value_or(0));
}

llvm::Expected<Target> sl::lookupTarget(StringRef name, StringRef backend,
                                        StringRef cudnnVersion,
                                        MLIRContext *context) {
  const Catalogue *catalogue = Catalogue::lookup(context);
  const Chip *chip = scaleloom::lookupChip(name);
  for (const Chip &candidate : getChips())
    if (name == "host" && !chip && runsOnThisMachine(candidate))
      chip = &candidate;
  std::string added;
  if (catalogue)
    for (const Chip &candidate : catalogue->getChips()) {
      chip = StringRef(candidate.name) == name ? &candidate : chip;
      added += ", " + std::string(candidate.name);
    }
  if (!chip) {
    // The host's chips end the list, which a suggestion may follow.
    std::string error = scaleloom::describeUnknownChip(name);
    error.insert(std::min(error.find("; did you mean"), error.size()), added);
    return llvm::createStringError(error);
  }
  Target target(*chip);
  if (catalogue)
    addKernels(target, *catalogue);
  if (!backend.empty() && !llvm::is_contained(target.getBackends(), backend))
    return llvm::createStringError("the target " + target.name +
                                   " has no back end '" + backend + "'; use " +
                                   llvm::join(target.getBackends(), " or "));
  llvm::Expected<int> version = parseCudnnVersion(cudnnVersion);
  if (!version)
    return version.takeError();
  target.cudnnVersion = *version;
  return target;
}
