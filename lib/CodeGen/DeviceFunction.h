//===- DeviceFunction.h - The generated part of a GPU kernel ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
#define SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// The threads that compute each element of a glue op together: 1, or a warp.
int countLanes(Operation *op);

/// A module that defines the kernels' `sl_element` for a glue op, or for a
/// dot's epilogue. Null after an error.
OwningOpRef<ModuleOp> buildElementFunction(Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
