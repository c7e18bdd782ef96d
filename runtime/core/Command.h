//===- Command.h - One step of a plan, ready to run -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_COMMAND_H
#define SCALELOOM_RUNTIME_CORE_COMMAND_H

#include "core/CodeLibrary.h"
#include "core/Frame.h"
#include "cpu/Workspace.h"

namespace scaleloom {

class Command {
public:
  /// Throws if `command` is invalid. Both arguments must outlive the result.
  static std::unique_ptr<Command> create(const plan::CommandT &command,
                                         const CodeLibrary &code);
  virtual ~Command() = default;

  virtual cpu::ScratchSize getScratchSize(int64_t /*maxExtent*/) const {
    return {};
  }
  /// Before `weights` are written, puts those that the command streams on the
  /// NUMA nodes whose threads will read them.
  virtual void placeWeights(const uint8_t * /*weights*/,
                            const ThreadPool &) const {}
  /// Throws if `run` would refuse the call's arguments.
  virtual void check(const Frame &) const {}
  virtual void run(const Frame &frame,
                   const cpu::Workspace &workspace) const = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_COMMAND_H
