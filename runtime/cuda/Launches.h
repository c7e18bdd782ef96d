//===- Launches.h - A plan's own kernels ------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_LAUNCHES_H
#define SCALELOOM_RUNTIME_CUDA_LAUNCHES_H

#include "core/Frame.h"
#include "cuda/Driver.h"
#include "plan/Launch.h"

namespace scaleloom::cuda {

/// A plan's device code, loaded on one GPU, which must be current.
class KernelModule {
public:
  KernelModule(const Gpu &gpu, const plan::PlanT &plan);

  /// `command` is the launch's position in the call list.
  void launch(size_t command, const Frame &frame, plan::DeviceStatus *status,
              CUstream stream) const;

private:
  struct Unload {
    void operator()(CUmodule module) const;
    const Gpu *gpu;
  };

  const Driver &driver;
  const plan::PlanT &plan;
  std::unique_ptr<CUmod_st, Unload> module;
  /// For each command; null if it is no launch.
  std::vector<CUfunction> functions;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_LAUNCHES_H
