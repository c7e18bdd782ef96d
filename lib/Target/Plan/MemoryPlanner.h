//===- MemoryPlanner.h - Offsets for buffers that share an arena ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_PLAN_MEMORYPLANNER_H
#define SCALELOOM_LIB_TARGET_PLAN_MEMORYPLANNER_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"

namespace mlir::sl {

struct Allocation {
  int64_t bytes;
  /// The first and last command that use it.
  int64_t first, last;
  int64_t offset = 0;
};

/// Sets offsets, multiples of `alignment`, such that buffers in use at the same
/// time never overlap. `allocations` are in order of first use. Returns the
/// size of the arena.
int64_t planMemory(ArrayRef<Allocation *> allocations, int64_t alignment);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_PLAN_MEMORYPLANNER_H
