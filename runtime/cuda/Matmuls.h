//===- Matmuls.h - A plan's cuDNN dots --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_MATMULS_H
#define SCALELOOM_RUNTIME_CUDA_MATMULS_H

#include "core/GpuDevice.h"
#include "cuda/Driver.h"

namespace scaleloom::cuda {

/// Builds cuDNN's plans for the largest dynamic extent.
std::unique_ptr<Library> loadMatmuls(const Gpu &gpu, const plan::PlanT &plan);

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_MATMULS_H
