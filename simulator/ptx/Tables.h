//===- Tables.h - The simulator as a driver and a cuDNN ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_TABLES_H
#define SCALELOOM_SIMULATOR_PTX_TABLES_H

#include "common/Streams.h"
#include "cuda/Cudnn.h"
#include "cuda/Driver.h"
#include "ptx/Gpu.h"

namespace scaleloom::sim {

/// A GPU, with what its driver keeps for it.
struct Context : Gpu {
  using Gpu::Gpu;

  /// The GPU's counters, and for each kernel how it was launched.
  std::string getAllCounters() const;

  struct LaunchCounts {
    int64_t graphs = 0, dependent = 0;
    /// The value of `graphLaunches` when it last ran in a graph.
    int64_t lastGraph = 0;
  };

  Streams streams;
  /// By the kernel's name.
  std::map<std::string, LaunchCounts> launchCounts;
  int64_t graphLaunches = 0;
  bool isInGraph = false;
};

/// The simulator's driver. Each of its contexts is a simulated GPU, so the
/// functions that find and open a GPU are null.
const cuda::Driver &getDriver();
CUresult enqueueOnHost(const HostWork &work, std::span<const uint8_t> input,
                       std::span<uint8_t> output, CUstream stream);

inline CUcontext toContext(Context &gpu) {
  return reinterpret_cast<CUcontext>(&gpu);
}
inline Context &toGpu(CUcontext context) {
  return *reinterpret_cast<Context *>(context);
}

/// The GPU that this thread last gave to cuCtxPushCurrent. Throws if there is
/// none.
Context &getCurrentGpu();

/// The simulator's cuDNN, which computes each graph in f64 from the memory of
/// the current GPU.
const cuda::Cudnn &getCudnn();

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_TABLES_H
