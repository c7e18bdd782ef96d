//===- TileFunctions.h - Loops for epilogues and for glue -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_TILEFUNCTIONS_H
#define SCALELOOM_LIB_CODEGEN_TILEFUNCTIONS_H

#include "ElementBuilder.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// The rows and columns of a glue op's result that make a task for one thread.
std::pair<int64_t, int64_t> getLoopTile(Operation *op);

/// A plan::TileFunction in scf, arith and math, but with one parameter for each
/// buffer, the result's last. Null after an error.
OwningOpRef<func::FuncOp> buildTileBody(Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_TILEFUNCTIONS_H
