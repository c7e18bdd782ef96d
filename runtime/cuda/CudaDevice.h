//===- CudaDevice.h - An NVIDIA GPU -----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H
#define SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H

#include "core/Device.h"

namespace scaleloom::cuda {

std::shared_ptr<Device> openDevice(int index);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_CUDADEVICE_H
