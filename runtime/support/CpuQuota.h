//===- CpuQuota.h - A container's share of the processors -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_CPUQUOTA_H
#define SCALELOOM_RUNTIME_SUPPORT_CPUQUOTA_H

#include <optional>
#include <string>

namespace scaleloom {

/// The cores, rounded up, that this process's control group and those above it
/// may keep busy, in version 1 or 2. Nothing if there is no limit. /proc and
/// the mounts are looked for under `root`.
std::optional<int> readCpuQuota(const std::string &root = "");

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_CPUQUOTA_H
