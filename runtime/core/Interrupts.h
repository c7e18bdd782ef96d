//===- Interrupts.h - Stopping a call from outside --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_INTERRUPTS_H
#define SCALELOOM_RUNTIME_CORE_INTERRUPTS_H

#include "scaleloom/Runtime.h"
#include "support/Error.h"

#include <atomic>
#include <chrono>

namespace scaleloom {

struct Interrupted : Error {
  Interrupted() : Error("the call was interrupted") {}
};

/// One context's ways to stop a loop.
class Interrupts {
public:
  /// Any thread may call this, and so may a signal handler.
  void raise() { isRaised = true; }
  /// At the start of a call.
  void clear() { isRaised = false; }

  void setPoll(SlInterruptPoll function, void *given) {
    poll = function;
    user = given;
  }

  /// Between two rounds of a loop.
  bool shouldStop() {
    if (isRaised || !poll)
      return isRaised;
    const auto now = std::chrono::steady_clock::now();
    if (now < nextPoll)
      return false;
    nextPoll = now + kPollInterval;
    return poll(user);
  }

private:
  /// A poll may have to wait for a lock, such as Python's.
  static constexpr std::chrono::milliseconds kPollInterval{100};

  std::atomic<bool> isRaised = false;
  SlInterruptPoll poll = nullptr;
  void *user = nullptr;
  std::chrono::steady_clock::time_point nextPoll;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_INTERRUPTS_H
