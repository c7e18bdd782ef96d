//===- Workspace.h - What a CPU command runs with -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_WORKSPACE_H
#define SCALELOOM_RUNTIME_CPU_WORKSPACE_H

#include "cpu/Kernels.h"
#include "support/ThreadPool.h"

#include <algorithm>

namespace scaleloom::cpu {

struct ScratchSize {
  int64_t shared = 0;
  int64_t perThread = 0;

  void cover(ScratchSize other) {
    shared = std::max(shared, roundUp(other.shared, PanelLayout::kAlignment));
    perThread =
        std::max(perThread, roundUp(other.perThread, PanelLayout::kAlignment));
  }
  int64_t getTotal(int threads) const { return shared + threads * perThread; }
};

/// The threads, kernels and scratch memory of a command. The scratch starts on
/// a cache line and is not initialized. Each thread's part follows the shared
/// one.
struct Workspace {
  ThreadPool &pool;
  const KernelSet &kernels;
  ScratchSize size;
  uint8_t *shared;

  uint8_t *getPrivate(int thread) const {
    return shared + size.shared + thread * size.perThread;
  }

  /// Runs `body(begin, end, thread)` over ranges of rows, each with enough
  /// work to be worth handing to another thread.
  template <typename Body>
  void forEachRowRange(int64_t rows, int64_t columns, Body body) const {
    constexpr int64_t elementsPerTask = 16384;
    int64_t step = divideCeil(elementsPerTask, std::max<int64_t>(columns, 1));
    pool.forEach(divideCeil(rows, step), [&](int64_t task, int thread) {
      body(task * step, std::min(rows, (task + 1) * step), thread);
    });
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_WORKSPACE_H
