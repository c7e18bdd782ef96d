//===- DeviceFunction.h - The generated part of a GPU kernel ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
#define SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H

#include "scaleloom/Target/DeviceKernel.h"

namespace mlir::sl {

/// A module that defines what a kernel calls: its `sl_element` or `sl_scatter`,
/// and its functions of scalars. Null after an error.
OwningOpRef<ModuleOp> buildDeviceFunctions(const Specialization &kernel,
                                           MLIRContext *context);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_DEVICEFUNCTION_H
