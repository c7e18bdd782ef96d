//===- DeviceCode.h - From kernels to what a driver loads -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_DEVICECODE_H
#define SCALELOOM_LIB_CODEGEN_DEVICECODE_H

#include "KernelLibrary.h"
#include "abi/PlanFile.h"

namespace mlir::sl {

LogicalResult addDeviceCode(Location location, KernelLibrary &kernels,
                            const Target &target, scaleloom::plan::PlanT &plan);
FailureOr<std::string> emitDeviceAssembly(Location location,
                                          KernelLibrary &kernels,
                                          const Target &target);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_DEVICECODE_H
