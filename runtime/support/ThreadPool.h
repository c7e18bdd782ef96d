//===- ThreadPool.h - Threads that share out numbered tasks ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_THREADPOOL_H
#define SCALELOOM_RUNTIME_SUPPORT_THREADPOOL_H

#include "support/Numa.h"

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace scaleloom {

/// A job ends when its tasks do, not when every worker has seen it, so a
/// worker that gets no processor time holds nothing up. Idle workers spin
/// briefly, then yield, then sleep.
class ThreadPool {
public:
  static constexpr int kMaxThreads = 1024;

  /// `threads` counts the caller; 0 means one for each available core, within
  /// any CPU quota. If they need several `nodes`, the threads are divided
  /// among those in proportion to their cores, and each worker is pinned to its
  /// node.
  explicit ThreadPool(int threads,
                      std::vector<NumaNode> nodes = readNumaNodes());
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool() { stop(); }

  int getNumThreads() const { return int(workers.size()) + 1; }

  /// Suppose that the tasks of a `forEachInRuns` read `total` bytes in order,
  /// of which `bytes` are those from `offset` on. This puts each page on the
  /// NUMA node of the thread whose run reads it.
  void placeForRuns(std::span<const uint8_t> bytes, int64_t offset,
                    int64_t total) const;

  /// Calls `body(task, thread)` for every task below `count`, and waits. No
  /// two calls at one time have the same `thread`. `body` must not throw.
  template <typename Body> void forEach(int64_t count, Body body) {
    if (count <= 1 || workers.empty()) {
      for (int64_t task = 0; task < count; ++task)
        body(task, 0);
      return;
    }
    run({count, &body, [](void *state, int64_t task, int thread) {
           (*static_cast<Body *>(state))(task, thread);
         }});
  }

  /// The same, but each thread takes a run of neighbouring tasks in order, and
  /// then helps with the others' runs. Tasks can be small and still stream, and
  /// a slow core holds nothing up. A thread always starts with the same run.
  template <typename Body> void forEachInRuns(int64_t count, Body body) {
    constexpr int64_t maxRuns = 64;
    struct alignas(64) Cursor {
      int64_t next;
    };
    Cursor cursors[maxRuns];
    const int64_t runs = std::min({count, int64_t(getNumThreads()), maxRuns});
    for (int64_t run = 0; run < runs; ++run)
      cursors[run].next = count * run / runs;
    forEach(std::min<int64_t>(count, getNumThreads()),
            [&](int64_t, int thread) {
              const int64_t first = thread * runs / getNumThreads();
              for (int64_t step = 0; step < runs; ++step) {
                const int64_t run = (first + step) % runs,
                              end = count * (run + 1) / runs;
                std::atomic_ref next(cursors[run].next);
                for (int64_t task; next.load(std::memory_order_relaxed) < end &&
                                   (task = next++) < end;)
                  body(task, thread);
              }
            });
  }

private:
  struct Job {
    int64_t count;
    void *state;
    void (*call)(void *state, int64_t task, int thread);
  };

  void run(const Job &next);
  /// Claims and runs tasks until none is left.
  void drain(int thread);
  void work(int thread);
  void stop();

  /// Empty unless the threads span several. Node `i` has the threads from
  /// `firstThreads[i]` up to the next entry.
  std::vector<NumaNode> nodes;
  std::vector<int> firstThreads = {0};
  std::vector<std::thread> workers;
  std::mutex turn;
  /// A thread may read this only from when it claims a task until it finishes
  /// that task.
  Job job = {};
  alignas(64) std::atomic<int64_t> unclaimed = 0;
  alignas(64) std::atomic<int64_t> unfinished = 0;
  alignas(64) std::atomic<uint32_t> generation = 0;
  std::atomic<bool> isStopping = false;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_THREADPOOL_H
