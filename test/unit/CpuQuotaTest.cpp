//===- CpuQuotaTest.cpp - Reading control groups --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/CpuQuota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <unistd.h>

using namespace scaleloom;

static std::optional<int>
readQuotaFrom(const std::map<std::string, std::string> &files) {
  const std::string root =
      testing::TempDir() + "cgroups-" + std::to_string(getpid());
  for (const auto &[name, text] : files) {
    const std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << "\n";
  }
  const std::optional<int> cores = readCpuQuota(root);
  std::filesystem::remove_all(root);
  return cores;
}

TEST(CpuQuota, Version2TakesTheLeastOfItsAncestors) {
  std::map<std::string, std::string> files = {
      {"/proc/self/cgroup", "0::/pod/box"},
      {"/proc/self/mountinfo",
       "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
       "30 20 0:26 / /cg rw,nosuid shared:4 - cgroup2 cgroup2 rw"},
      {"/cg/pod/box/cpu.max", "max 100000"},
      {"/cg/other/cpu.max", "100000 100000"}};
  EXPECT_EQ(readQuotaFrom(files), std::nullopt);
  files["/cg/pod/box/cpu.max"] = "800000 100000";
  EXPECT_EQ(readQuotaFrom(files), 8);
  files["/cg/pod/cpu.max"] = "250000 100000";
  EXPECT_EQ(readQuotaFrom(files), 3);
  files["/proc/self/cgroup"] = "0::/";
  files["/cg/cpu.max"] = "1000 100000";
  EXPECT_EQ(readQuotaFrom(files), 1);
}

TEST(CpuQuota, Version1InAContainerThatMountsItsOwnGroup) {
  std::map<std::string, std::string> files = {
      {"/proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f/job\n0::/"},
      {"/proc/self/mountinfo",
       "31 20 0:27 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n"
       "32 20 0:28 /docker/1f /cg/cpu ro - cgroup cgroup rw,cpu,cpuacct\n"
       "33 20 0:29 / /cg/unified ro - cgroup2 cgroup2 rw"},
      {"/cg/cpu/cpu.cfs_quota_us", "-1"},
      {"/cg/cpu/cpu.cfs_period_us", "50000"}};
  EXPECT_EQ(readQuotaFrom(files), std::nullopt);
  files["/cg/cpu/cpu.cfs_quota_us"] = "200000";
  EXPECT_EQ(readQuotaFrom(files), 4);
  files["/cg/cpu/job/cpu.cfs_quota_us"] = "200000";
  files["/cg/cpu/job/cpu.cfs_period_us"] = "100000";
  EXPECT_EQ(readQuotaFrom(files), 2);
}

TEST(CpuQuota, NoneWithoutProc) { EXPECT_EQ(readQuotaFrom({}), std::nullopt); }
