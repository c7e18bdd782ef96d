//===- Launches.h - A plan's own kernels, on an NVIDIA GPU ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_LAUNCHES_H
#define SCALELOOM_RUNTIME_CUDA_LAUNCHES_H

#include "core/GpuDevice.h"
#include "cuda/Driver.h"

namespace scaleloom::cuda {

std::unique_ptr<KernelModule> loadKernels(const Gpu &gpu,
                                          const plan::PlanT &plan);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_LAUNCHES_H
