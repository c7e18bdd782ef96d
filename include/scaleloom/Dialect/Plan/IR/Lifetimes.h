//===- Lifetimes.h - When each allocation is in use -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_PLAN_IR_LIFETIMES_H
#define SCALELOOM_DIALECT_PLAN_IR_LIFETIMES_H

#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

namespace mlir::sl::plan {

struct Lifetime {
  AllocOp alloc;
  /// Positions in its list of commands. Both are included.
  int64_t first, last;
};

/// The allocations that share one range of offsets, in order of first use.
using SharedSpace = SmallVector<Lifetime>;

/// The weights, the state, and the arena of each list. Whatever a command of
/// `kernel.siblings` or `plan.while` names is in use throughout that op, and
/// so is what an `scf.while` names and does not declare.
SmallVector<SharedSpace> findLifetimes(ProgramOp program);

/// Visits the declared memory behind a command's operand, if it has any.
void forEachMemory(Value operand, function_ref<void(Value)> visit);

} // namespace mlir::sl::plan

#endif // SCALELOOM_DIALECT_PLAN_IR_LIFETIMES_H
