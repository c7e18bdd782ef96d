//===- LoadStore.h - Addresses in any state space ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_LOADSTORE_H
#define SCALELOOM_SIMULATOR_PTX_LOADSTORE_H

#include "ptx/Decoder.h"

namespace scaleloom::sim {

/// `address` is generic, or else within `space`.
const uint8_t *readMemory(Warp &warp, int lane, Space space, uint64_t address,
                          int64_t bytes, Semantics semantics = {});

/// Adds the bank conflicts of an access to shared memory by the active lanes.
void countConflicts(Warp &warp, const std::array<uint32_t, kLanes> &addresses,
                    Mask lanes, int bytes);

/// The operation of an `atom`, a `red` or a `redux`.
struct Combiner {
  enum class Kind : uint8_t {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Exchange,
    CompareAndSwap
  };

  /// For a compare and swap, this is what is stored if the comparison holds.
  uint64_t operator()(uint64_t old, uint64_t given) const;

  Kind kind;
  Type type;
};
Combiner takeCombiner(Decoder &decoder);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_LOADSTORE_H
