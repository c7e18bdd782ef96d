//===- Simulator.h - The table of the PTX simulator -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_SIMULATOR_H
#define SCALELOOM_RUNTIME_CUDA_SIMULATOR_H

#include "cuda/Cudnn.h"
#include "cuda/Driver.h"

namespace scaleloom::cuda {

/// What the simulator's module gives. Each simulated GPU is a context of its
/// driver.
struct Simulator {
  const Driver &driver;
  const Cudnn &cudnn;
  CUcontext (*addGpu)(const char *chip, uint64_t seed);
  void (*removeGpu)(CUcontext gpu);
  /// What its kernels have done so far, as JSON.
  std::string (*getCounters)(CUcontext gpu);
};

} // namespace scaleloom::cuda

extern "C" __attribute__((visibility("default")))
const scaleloom::cuda::Simulator *
slGetPtxSimulator();

#endif // SCALELOOM_RUNTIME_CUDA_SIMULATOR_H
