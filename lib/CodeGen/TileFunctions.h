//===- TileFunctions.h - The CPU's loops over a tile ------------*- C++ -*-===//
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

/// A plan::TileFunction in scf, arith and math, but with one parameter for each
/// buffer, the result's last. If `hasWholeRows`, no tile starts or ends inside
/// a row. Null after an error.
OwningOpRef<func::FuncOp> buildTileBody(const kernel::ElementFunction &function,
                                        bool hasWholeRows);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_TILEFUNCTIONS_H
