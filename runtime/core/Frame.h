//===- Frame.h - Where a plan's buffers are during a run --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_FRAME_H
#define SCALELOOM_RUNTIME_CORE_FRAME_H

#include "abi/CallTable.h"
#include "abi/PlanFile.h"

namespace scaleloom {

class Device;
class Checkpoint;
class Interrupts;
class Ranks;

/// The addresses and sizes that one run of a command list works with.
struct Frame {
  std::span<uint8_t *const> arguments, results;
  uint8_t *constants = nullptr;
  uint8_t *weights = nullptr;
  uint8_t *arena = nullptr;
  uint8_t *state = nullptr;
  /// What -1 means in a shape.
  int64_t extent = 0;
  /// The value of each of the plan's `sizes`. Empty if it has one extent.
  std::span<const int64_t> sizes = {};
  /// Which sequence and positions the rows belong to. A GPU's kernels read this
  /// from device memory instead.
  std::span<const plan::Segment> segments = {};
  /// Null unless the plan has a `batch`.
  const plan::CallTable *table = nullptr;
  /// Room for the buffers of any one command's generated functions.
  std::span<uint8_t *> pointers;
  /// Null for a CPU plan.
  Device *device = nullptr;
  /// At load, if the plan has parameters.
  const Checkpoint *checkpoint = nullptr;
  /// The counters of loops, and the addresses of picked layers.
  std::span<uint64_t> registers = {};
  /// Null if nothing may stop the run.
  Interrupts *interrupts = nullptr;
  /// Null for a plan of one rank.
  const Ranks *ranks = nullptr;

  int64_t getSize(int32_t number) const {
    return sizes.empty() ? extent : sizes[number];
  }
  /// A copy whose `extent` is that of `command`.
  Frame at(const plan::CommandT &command) const {
    Frame own = *this;
    own.extent = getSize(command.size);
    return own;
  }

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
    case plan::Space::Size:
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never read through.
      return reinterpret_cast<uint8_t *>(sizes[buffer.index()]);
    case plan::Space::Picked:
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a Pick has put one there.
      return reinterpret_cast<uint8_t *>(registers[buffer.index()]) +
             buffer.offset();
    case plan::Space::Arena:
      break;
    }
    return arena + buffer.offset();
  }
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_FRAME_H
