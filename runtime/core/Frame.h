//===- Frame.h - Where a plan's buffers are during a run --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_FRAME_H
#define SCALELOOM_RUNTIME_CORE_FRAME_H

#include "abi/PlanFile.h"

namespace scaleloom {

class Device;
class Checkpoint;

/// For one run of a command list.
struct Frame {
  std::span<uint8_t *const> arguments, results;
  uint8_t *constants = nullptr;
  uint8_t *weights = nullptr;
  uint8_t *arena = nullptr;
  uint8_t *state = nullptr;
  int64_t extent = 0;
  /// The tokens that came before these.
  int64_t position = 0;
  /// Room for the buffers of any one command's generated functions.
  std::span<uint8_t *> pointers;
  /// Null for a CPU plan.
  Device *device = nullptr;
  /// At load, if the plan has parameters.
  const Checkpoint *checkpoint = nullptr;

  uint8_t *resolve(const plan::Buffer &buffer) const {
    switch (buffer.space()) {
    case plan::Space::Argument:
      return arguments[buffer.index()] + buffer.offset();
    case plan::Space::Result:
      return results[buffer.index()] + buffer.offset();
    case plan::Space::Constant:
      return constants + buffer.offset();
    case plan::Space::Weights:
      return weights + buffer.offset();
    case plan::Space::State:
      return state + buffer.offset();
    case plan::Space::Arena:
      break;
    }
    return arena + buffer.offset();
  }
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_FRAME_H
