//===- DeviceFunction.h - The generated part of a GPU kernel ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
#define SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H

#include "scaleloom/Dialect/Kernel/Utils/Loops.h"

namespace mlir::sl {

/// A module that defines the kernels' `sl_element`, or for a scatter their
/// `sl_scatter`. Null after an error.
OwningOpRef<ModuleOp>
buildDeviceFunction(const kernel::ElementFunction &source);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
