//===- Motion.h - Which steps may change places -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_MOTION_H
#define SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_MOTION_H

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"

namespace mlir::sl::kernel {

/// Whether a step in `op` names a state, or moves the sequence's position on.
/// No step moves past such an op.
bool usesState(Operation *op);

/// Makes what `op` reads available at `anchor`, an earlier op of its block, by
/// moving up the ops that take no work. The anchor's own results count as
/// available. It fails, and changes nothing, if `op` needs a step between them
/// or a state is in the way.
LogicalResult prepareToHoist(Operation *op, Operation *anchor);

} // namespace mlir::sl::kernel

#endif // SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_MOTION_H
