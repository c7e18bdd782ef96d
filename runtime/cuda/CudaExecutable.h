//===- CudaExecutable.h - A plan's call list on an NVIDIA GPU ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_CUDAEXECUTABLE_H
#define SCALELOOM_RUNTIME_CUDA_CUDAEXECUTABLE_H

#include "core/Device.h"
#include "cuda/Driver.h"

namespace scaleloom::cuda {

/// Loads the kernels, and builds cuDNN's plans for the largest dynamic extent.
std::unique_ptr<Executable> createExecutable(const Gpu &gpu,
                                             const plan::PlanT &plan);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_CUDAEXECUTABLE_H
