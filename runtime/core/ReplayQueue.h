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
    /// If not, the others mean nothing: the host must wait for the device, or
    /// a loop is too long.
    bool fitsGraph = false;
  };
  /// `prepare`, for the extents of `frame`.
  virtual void prepareCall(const Frame &frame) = 0;
  /// What a call that has been prepared would queue.
  virtual Work describe(const Frame &frame, size_t numCommands) const = 0;
  /// For the model's user.
  virtual void warn(const std::string &text) const = 0;
};

/// Runs a call as a graph of what `commands` would queue, wherever that pays.
std::unique_ptr<Queue> addReplay(std::unique_ptr<CommandQueue> commands,
                                 GpuDevice &device, const plan::PlanT &plan);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_REPLAYQUEUE_H
