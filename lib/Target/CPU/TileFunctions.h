//===- TileFunctions.h - Loops for epilogues and for glue -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_CPU_TILEFUNCTIONS_H
#define SCALELOOM_LIB_TARGET_CPU_TILEFUNCTIONS_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// The tensors that the function for `op` reads, in the order of its buffers.
/// The result's buffer follows them.
SmallVector<Value> getTileInputs(Operation *op);

/// Whether `op` is computed by a function of its own. A dot is not, but has one
/// as its epilogue.
bool isGlue(Operation *op);

/// Adds a plan::TileFunction called `name` to `module`, in scf, arith and math.
LogicalResult buildTileFunction(ModuleOp module, StringRef name, Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_CPU_TILEFUNCTIONS_H
