//===- NumaTest.cpp - Threads and weights on NUMA nodes -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/Memory.h"
#include "support/ThreadPool.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <latch>
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>

using namespace scaleloom;

static std::vector<int> listOwnCores() {
  cpu_set_t set = {};
  sched_getaffinity(0, sizeof set, &set);
  std::vector<int> cores;
  for (int core = 0; core < CPU_SETSIZE; ++core)
    if (CPU_ISSET(core, &set))
      cores.push_back(core);
  return cores;
}

TEST(Numa, ListsOnlyNodesWithCoresThatWeMayUse) {
  const std::string root =
                        testing::TempDir() + "numa" + std::to_string(getpid()),
                    own = std::to_string(listOwnCores()[0]);
  for (const std::string &name :
       {"node10/cpu" + own, std::string("node10/cpulist"),
        std::string("node2/memory0"), std::string("node3/cpu100000"),
        std::string("power")})
    std::filesystem::create_directories(root + "/sys/devices/system/node/" +
                                        name);
  const std::vector<NumaNode> nodes = readNumaNodes(root);
  std::filesystem::remove_all(root);
  ASSERT_EQ(nodes.size(), 1U);
  EXPECT_EQ(nodes[0].id, 10);
  EXPECT_EQ(nodes[0].cores, std::vector{listOwnCores()[0]});
  EXPECT_TRUE(readNumaNodes(root).empty());
}

TEST(Numa, EachThreadStaysOnItsNodeAndStartsWithItsRun) {
  const std::vector<int> cores = listOwnCores();
  ThreadPool pool(4, {{0, {cores.front()}}, {1, {cores.back()}}});
  std::latch allStarted(4);
  std::array<std::vector<int>, 4> allowed;
  std::array<int64_t, 4> firstTasks = {};
  pool.forEachInRuns(40, [&](int64_t task, int thread) {
    if (!allowed[thread].empty())
      return;
    allowed[thread] = listOwnCores();
    firstTasks[thread] = task;
    allStarted.arrive_and_wait();
  });
  // The caller's own thread is not ours to move.
  EXPECT_EQ(allowed,
            (decltype(allowed){
                cores, {cores.front()}, {cores.back()}, {cores.back()}}));
  EXPECT_EQ(firstTasks, (decltype(firstTasks){0, 10, 20, 30}));
}

/// The second node does not exist, so only the first one's pages get a policy.
TEST(Numa, PlacesThePartThatANodeReads) {
  const std::vector<NumaNode> real = readNumaNodes();
  const int64_t page = sysconf(_SC_PAGESIZE), size = 1024 * page;
  const Memory memory(size);
  auto getPolicy = [&](int64_t index) {
    int policy = -1;
    syscall(SYS_get_mempolicy, &policy, nullptr, 0,
            memory.data() + index * page, MPOL_F_ADDR);
    return policy;
  };
  if (real.empty() || getPolicy(0) != MPOL_DEFAULT)
    GTEST_SKIP() << "unsupported: this process cannot set memory policies";
  const int core = real[0].cores[0];
  const ThreadPool pool(4, {{real[0].id, {core, core, core}}, {1000, {core}}});
  // Of 2,048 pages, three threads of four read the first 1,536.
  pool.placeForRuns({memory.data(), size_t(size)}, size, 2 * size);
  EXPECT_EQ(getPolicy(0), MPOL_PREFERRED);
  EXPECT_EQ(getPolicy(511), MPOL_PREFERRED);
  EXPECT_EQ(getPolicy(512), MPOL_DEFAULT);
}
