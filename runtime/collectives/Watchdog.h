//===- Watchdog.h - Ending a job whose ranks have stalled -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_COLLECTIVES_WATCHDOG_H
#define SCALELOOM_RUNTIME_COLLECTIVES_WATCHDOG_H

#include <atomic>
#include <cstdint>

namespace scaleloom::collectives {

/// Exits the process when it has waited too long for another rank. mpirun ends
/// a job when a rank dies, but not when one is stopped or loses its connection,
/// and neither MPI nor NCCL lets us interrupt a call that blocks.
class Watchdog {
public:
  /// Starts the thread, with the timeout of SCALELOOM_RANK_TIMEOUT. The thread
  /// is detached, so from then on this object must never be destroyed.
  void start();

  /// Marks a scope in which this rank waits for others.
  class Wait {
  public:
    explicit Wait(Watchdog &watchdog) : watchdog(watchdog) { ++watchdog.begun; }
    Wait(const Wait &) = delete;
    Wait &operator=(const Wait &) = delete;
    ~Wait() { ++watchdog.ended; }

  private:
    Watchdog &watchdog;
  };

private:
  [[noreturn]] void watch(int seconds) const;

  std::atomic<int64_t> begun = 0, ended = 0;
};

} // namespace scaleloom::collectives

#endif // SCALELOOM_RUNTIME_COLLECTIVES_WATCHDOG_H
