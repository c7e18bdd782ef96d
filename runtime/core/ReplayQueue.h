//===- ReplayQueue.h - Calls that recur, as one graph each ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_REPLAYQUEUE_H
#define SCALELOOM_RUNTIME_CORE_REPLAYQUEUE_H

#include "core/GpuDevice.h"

namespace scaleloom {

/// A queue that gives the driver its commands one by one.
class CommandQueue : public Queue {
public:
  struct Work {
    size_t commands = 0;
    bool usesLibrary = false;
    /// False if the host must wait for the device during the call, or if a loop
    /// is too long to unroll. The other fields then mean nothing.
    bool fitsGraph = false;
  };
  /// Like `prepare`, but for all the extents of `frame`.
  virtual void prepareCall(const Frame &frame) = 0;
  /// What a call that has been prepared would queue.
  virtual Work describe(const Frame &frame, size_t numCommands) const = 0;
  /// Records a warning for Executable::takeWarning.
  virtual void warn(const std::string &text) const = 0;
};

/// Wraps `commands` in a queue that replays recurring calls as CUDA or HIP
/// graphs. Returns it unwrapped if the device has no graphs, or
/// SCALELOOM_GRAPHS is 0.
std::unique_ptr<Queue> addReplay(std::unique_ptr<CommandQueue> commands,
                                 GpuDevice &device, const plan::PlanT &plan);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_REPLAYQUEUE_H
