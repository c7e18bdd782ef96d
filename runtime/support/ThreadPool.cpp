//===- ThreadPool.cpp - Threads that share out numbered tasks -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "support/ThreadPool.h"
#include "support/CpuQuota.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"
#include "support/Launcher.h"

#include <algorithm>
#include <chrono>
#include <sched.h>
#include <unistd.h>

using namespace scaleloom;

static int countAvailableCores() {
  cpu_set_t cores;
  const int count = sched_getaffinity(0, sizeof cores, &cores) == 0
                        ? CPU_COUNT(&cores)
                        : std::max(int(std::thread::hardware_concurrency()), 1);
  const int all = std::max(int(sysconf(_SC_NPROCESSORS_ONLN)), count);
  // The ranks on a machine share it, whether or not each is bound to its cores.
  return std::clamp(std::min(all, readCpuQuota().value_or(all)) /
                        Launcher::read().localRanks,
                    1, count);
}

/// Polls `isReady` for about a millisecond. After a short spin it yields, as
/// the awaited thread may be queued on this very core.
template <typename Predicate> static bool poll(Predicate isReady) {
  for (int spin = 0; spin < 256; ++spin) {
    if (isReady())
      return true;
#ifdef __x86_64__
    _mm_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
  using Clock = std::chrono::steady_clock;
  for (auto end = Clock::now() + std::chrono::milliseconds(1);
       Clock::now() < end; std::this_thread::yield())
    if (isReady())
      return true;
  return false;
}

ThreadPool::ThreadPool(int threads, std::vector<NumaNode> available) {
  if (threads < 0 || threads > kMaxThreads)
    fail("the number of threads must be from 0 to ", kMaxThreads, ", not ",
         threads);
  if (threads == 0)
    threads = countAvailableCores();
  int64_t cores = 0, counted = 0;
  for (const NumaNode &node : available)
    cores += std::ssize(node.cores);
  // If the threads fit on one node, none is pinned: the kernel's scheduler
  // knows better which node is free.
  if (available.size() > 1 && threads > std::ssize(available[0].cores))
    nodes = std::move(available);
  for (const NumaNode &node : nodes)
    firstThreads.push_back(
        int(threads * (counted += std::ssize(node.cores)) / cores));
  try {
    for (int thread = 1; thread < threads; ++thread)
      workers.emplace_back([this, thread] { work(thread); });
  } catch (const std::exception &error) {
    stop();
    fail("cannot start ", threads, " threads: ", error.what());
  }
}

void ThreadPool::placeForRuns(std::span<const uint8_t> bytes, int64_t offset,
                              int64_t total) const {
  auto getStart = [&](size_t node) {
    return std::clamp<int64_t>(total * firstThreads[node] / getNumThreads() -
                                   offset,
                               0, std::ssize(bytes));
  };
  for (size_t node = 0; node < nodes.size(); ++node)
    nodes[node].place(bytes.first(getStart(node + 1)).subspan(getStart(node)));
}

void ThreadPool::stop() {
  isStopping = true;
  ++generation;
  generation.notify_all();
  for (std::thread &worker : workers)
    worker.join();
}

void ThreadPool::drain(int thread) {
  for (int64_t left = unclaimed; left > 0;) {
    if (!unclaimed.compare_exchange_weak(left, left - 1))
      continue;
    job.call(job.state, job.count - left, thread);
    --unfinished;
    left = unclaimed;
  }
}

void ThreadPool::work(int thread) {
  FloatEnvironment environment;
  if (!nodes.empty())
    nodes[std::ranges::upper_bound(firstThreads, thread) -
          firstThreads.begin() - 1]
        .holdThisThread();
  for (uint32_t seen = generation; !isStopping; seen = generation) {
    drain(thread);
    if (!poll([&] { return generation != seen; }))
      generation.wait(seen);
  }
}

void ThreadPool::run(const Job &next) {
  std::scoped_lock lock(turn);
  job = next;
  unfinished = job.count;
  unclaimed = job.count;
  ++generation;
  generation.notify_all();
  drain(0);
  while (!poll([&] { return unfinished == 0; })) {
  }
}
