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
using namespace mlir::sl::feature;

static constexpr StringLiteral kAvx2[] = {"avx2", "fma", "f16c"};
static constexpr StringLiteral kHopper[] = {kMma16};
static constexpr StringLiteral kDatacenterBlackwell[] = {kMma16, kTcgen05};
static constexpr StringLiteral kConsumerBlackwell[] = {kMma16,
                                                       kBlockScaledWarpMma};
static constexpr StringLiteral kVega20[] = {kDot4};

static constexpr StringLiteral kX86 = "x86_64-unknown-linux-gnu";
static constexpr StringLiteral kNvptx = "nvptx64-nvidia-cuda";

/// CPUs are best first, within an architecture.
static constexpr Target kTargets[] = {
    {"x86-64-avx2", DeviceKind::Cpu, kX86, kAvx2},
    {"x86-64", DeviceKind::Cpu, kX86, {}},
    {"aarch64", DeviceKind::Cpu, "aarch64-unknown-linux-gnu", {}},
    {"sm_90a", DeviceKind::Cuda, kNvptx, kHopper, 90},
    {"sm_100a", DeviceKind::Cuda, kNvptx, kDatacenterBlackwell, 100},
    {"sm_103a", DeviceKind::Cuda, kNvptx, kDatacenterBlackwell, 103},
    {"sm_120a", DeviceKind::Cuda, kNvptx, kConsumerBlackwell, 120},
    {"sm_121a", DeviceKind::Cuda, kNvptx, kConsumerBlackwell, 121},
    {"gfx906", DeviceKind::Hip, "amdgcn-amd-amdhsa", kVega20},
};

ArrayRef<StringLiteral> Target::getBackends() const {
  static constexpr StringLiteral cpu[] = {"cpu"}, cuda[] = {"cudnn", "nvvm"},
                                 hip[] = {"rocdl"};
  if (device == DeviceKind::Cuda)
    return cuda;
  return device == DeviceKind::Cpu ? cpu : hip;
}

static bool runsOnThisMachine(const Target &target) {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return llvm::Triple(target.triple).getArch() ==
             llvm::Triple(llvm::sys::getProcessTriple()).getArch() &&
         llvm::all_of(target.features,
                      [&](StringRef name) { return features.lookup(name); });
}

const Target &Target::getHost() const {
  if (device == DeviceKind::Cpu)
    return *this;
  // The baseline of the architecture that the compiler was built for.
  return *llvm::find_if(kTargets, [](const Target &target) {
    return target.features.empty() && runsOnThisMachine(target);
  });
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
  const Target *found = llvm::find_if(kTargets, [&](const Target &target) {
    if (name == "host")
      return runsOnThisMachine(target);
    return name == target.name || (target.device == DeviceKind::Cuda &&
                                   name == target.name.drop_back());
  });
  if (found == std::end(kTargets))
    return llvm::createStringError(
        (name == "host" ? "no target runs on this machine"
                        : "unknown target '" + name.str() + "'") +
        "; the targets are host, " +
        llvm::join(llvm::map_range(kTargets, std::mem_fn(&Target::name)),
                   ", "));
  if (!backend.empty() && !llvm::is_contained(found->getBackends(), backend))
    return llvm::createStringError("the target " + found->name +
                                   " has no back end '" + backend + "'; use " +
                                   llvm::join(found->getBackends(), " or "));
  llvm::Expected<int> version = parseCudnnVersion(cudnnVersion);
  if (!version)
    return version.takeError();
  Target target = *found;
  target.cudnnVersion = *version;
  return target;
}
