//===- HostScalars.h - What the host computes -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Conditions, counters and the indices of layers are integer scalars outside
// any loop's body. The host computes them. A `tensor.extract` brings it an
// element, for which it must wait if a GPU has the tensor, and
// `tensor.from_elements` takes one back with no wait.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_HOSTSCALARS_H
#define SCALELOOM_DIALECT_SL_UTILS_HOSTSCALARS_H

#include "mlir/IR/Operation.h"

namespace mlir::sl {

/// Whether `op` is arithmetic on integer scalars that a plan can hold.
bool isHostArithmetic(Operation *op);

/// Whether the host can compute `scalar` without reading any tensor but a
/// constant, and so without waiting for a device.
bool isKnownToHost(Value scalar);

/// Whether `root` holds a loop, a branch or an `sl.pick`.
bool hasControlFlow(Operation *root);

/// Visits the ops of `block`, and those within its loops and branches, in
/// order. `visit` may erase its op.
void forEachStep(Block &block, function_ref<void(Operation *)> visit);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_HOSTSCALARS_H
