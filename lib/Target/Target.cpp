//===- Target.cpp - The chips that we compile for -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/Target.h"

#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/Triple.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr StringLiteral kAvx2Features[] = {"avx2", "fma", "f16c"};

/// Best first, within an architecture.
static constexpr Target kTargets[] = {
    {"x86-64-avx2", "x86_64-unknown-linux-gnu", kAvx2Features},
    {"x86-64", "x86_64-unknown-linux-gnu", {}},
};

static bool runsOnHost(const Target &target) {
  llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return llvm::Triple(target.triple).getArch() ==
             llvm::Triple(llvm::sys::getProcessTriple()).getArch() &&
         llvm::all_of(target.features,
                      [&](StringRef name) { return features.lookup(name); });
}

llvm::Expected<const Target &> sl::lookupTarget(StringRef name,
                                                StringRef backend) {
  std::string known = "host";
  for (const Target &target : kTargets) {
    known += (", " + target.name).str();
    if (name == "host" ? !runsOnHost(target) : name != target.name)
      continue;
    if (backend.empty() || backend == "cpu")
      return target;
    return llvm::createStringError("the target " + target.name +
                                   " has no back end '" + backend +
                                   "'; use cpu");
  }
  return llvm::createStringError((name == "host"
                                      ? "no target runs on this machine"
                                      : "unknown target '" + name.str() + "'") +
                                 "; the targets are " + known);
}
