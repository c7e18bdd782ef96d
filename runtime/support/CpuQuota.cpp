//===- CpuQuota.cpp - A container's share of the processors ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/CpuQuota.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>

using namespace scaleloom;
namespace fs = std::filesystem;

static constexpr int kNoQuota = INT_MAX;

static bool listsCpu(const std::string &controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

static int readGroupQuota(const fs::path &group, bool isVersion2) {
  // With no limit the quota is "max", which reads as 0, or -1.
  int64_t quota = 0, period = 0;
  if (isVersion2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0)
    return kNoQuota;
  return int(std::min<int64_t>((quota - 1) / period + 1, kNoQuota));
}

/// Empty if the process is in none.
static fs::path findOwnGroup(const std::string &root, bool isVersion2) {
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') &&
       std::getline(groups, controllers, ':') && std::getline(groups, path);)
    if (isVersion2 ? controllers.empty() : listsCpu(controllers))
      return path;
  return {};
}

std::optional<int> scaleloom::readCpuQuota(const std::string &root) {
  int cores = kNoQuota;
  std::ifstream mounts(root + "/proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const size_t dash = line.find(" - ");
    if (dash == std::string::npos)
      continue;
    std::string skipped, top, mountPoint, type, options;
    std::istringstream(line) >> skipped >> skipped >> skipped >> top >>
        mountPoint;
    std::istringstream(line.substr(dash + 3)) >> type >> skipped >> options;
    const bool isVersion2 = type == "cgroup2";
    if (!isVersion2 && (type != "cgroup" || !listsCpu(options)))
      continue;
    // A container mounts its own group, and sees none above that.
    fs::path group = root + mountPoint;
    cores = std::min(cores, readGroupQuota(group, isVersion2));
    for (const fs::path &name :
         findOwnGroup(root, isVersion2).lexically_relative(top)) {
      if (name == "..")
        break;
      cores = std::min(cores, readGroupQuota(group /= name, isVersion2));
    }
  }
  return cores == kNoQuota ? std::nullopt : std::optional(cores);
}
