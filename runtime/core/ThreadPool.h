//===- ThreadPool.h - Threads that share out numbered tasks ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_THREADPOOL_H
#define SCALELOOM_RUNTIME_CORE_THREADPOOL_H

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

  /// `threads` counts the caller; 0 means one for each available core.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool &) = delete;
  ThreadPool &operator=(const ThreadPool &) = delete;
  ~ThreadPool() { stop(); }

  int getNumThreads() const { return int(workers.size()) + 1; }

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

private:
  struct Job {
    int64_t count;
    void *state;
    void (*call)(void *state, int64_t task, int thread);
  };

  void run(const Job &next);
  void drain(int thread);
  void work(int thread);
  void stop();

  std::vector<std::thread> workers;
  std::mutex turn;
  /// Stable from when a thread claims a task until it finishes it.
  Job job = {};
  alignas(64) std::atomic<int64_t> unclaimed = 0;
  alignas(64) std::atomic<int64_t> unfinished = 0;
  alignas(64) std::atomic<uint32_t> generation = 0;
  std::atomic<bool> isStopping = false;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_THREADPOOL_H
