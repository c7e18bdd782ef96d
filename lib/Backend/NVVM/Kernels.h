//===- Kernels.h - NVIDIA's own kernels -------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H
#define SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H

#include "../GPU/DotKernels.h"

namespace mlir::sl {

const DeviceKernel &getTcgen05Kernel();
const DeviceKernel &getWarpMmaKernel();
/// These decode any format to bf16 in shared memory.
const DeviceKernel &getWgmmaKernel();
const DeviceKernel &getDecodedMmaKernel();

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_NVVM_KERNELS_H
