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

/// Lets a caller stop a context's loop, by raising a flag or through a callback
/// that we poll.
class Interrupts {
public:
  /// Any thread may call this, and so may a signal handler.
  void raise() { isRaised = true; }
  /// Called at the start of each call.
  void clear() { isRaised = false; }

  void setPoll(SlInterruptPoll function, void *given) {
    poll = function;
    user = given;
  }

  /// Called between two iterations of a loop.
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
