//===- Simulator.h - The table of the PTX simulator -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_SIMULATOR_H
#define SCALELOOM_RUNTIME_CUDA_SIMULATOR_H

#include "cuda/Cudnn.h"
#include "cuda/Driver.h"

#include <functional>
#include <span>

namespace scaleloom::cuda {

/// The interface that the simulator's shared library exports. Each simulated
/// GPU is a CUcontext of its `driver`.
struct Simulator {
  const Driver &driver;
  const Cudnn &cudnn;
  CUcontext (*addGpu)(const char *chip, uint64_t seed);
  void (*removeGpu)(CUcontext gpu);
  /// What its kernels have done so far, as JSON.
  std::string (*getCounters)(CUcontext gpu);
  /// Queues `work`, which gets the host's addresses of the two ranges.
  CUresult (*enqueueOnHost)(
      const std::function<void(const uint8_t *, uint8_t *)> &work,
      std::span<const uint8_t> input, std::span<uint8_t> output,
      CUstream stream);
};

} // namespace scaleloom::cuda

extern "C" __attribute__((visibility("default")))
const scaleloom::cuda::Simulator *
slGetPtxSimulator();

#endif // SCALELOOM_RUNTIME_CUDA_SIMULATOR_H
