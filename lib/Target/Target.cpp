//===- Target.cpp - The table of chips ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/VersionTuple.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Chip;
using scaleloom::getChips;

ArrayRef<StringLiteral> Target::getBackends() const {
  static constexpr StringLiteral cpu[] = {"cpu"}, cuda[] = {"cudnn", "nvvm"},
                                 hip[] = {"rocdl"};
  if (device == DeviceKind::Cuda)
    return cuda;
  return device == DeviceKind::Cpu ? cpu : hip;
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
                                        StringRef cudnnVersion) {
  const Chip *chip = scaleloom::lookupChip(name);
  for (const Chip &candidate : getChips())
    if (name == "host" && !chip && runsOnThisMachine(candidate))
      chip = &candidate;
  if (!chip)
    return llvm::createStringError(scaleloom::describeUnknownChip(name));
  Target target(*chip);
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
