//===- Command.h - One step of a plan, ready to run -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_COMMAND_H
#define SCALELOOM_RUNTIME_CORE_COMMAND_H

#include "core/CodeLibrary.h"
#include "cpu/Workspace.h"

namespace scaleloom {

/// Where a plan's buffers are during one run of a command list.
struct Frame {
  std::span<uint8_t *const> arguments, results;
  uint8_t *constants = nullptr;
  uint8_t *weights = nullptr;
  uint8_t *arena = nullptr;
  int64_t extent = 0;
  /// Room for the buffers of any one generated function.
  std::span<uint8_t *> pointers;

  uint8_t *resolve(const plan::Buffer &buffer) const;
};

class Command {
public:
  /// Throws if the command is invalid. It refers to `command` afterwards.
  static std::unique_ptr<Command> create(const plan::CommandT &command,
                                         const CodeLibrary &code);
  virtual ~Command() = default;

  virtual cpu::ScratchSize getScratchSize(int64_t /*maxExtent*/) const {
    return {};
  }
  virtual void run(const Frame &frame,
                   const cpu::Workspace &workspace) const = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_COMMAND_H
