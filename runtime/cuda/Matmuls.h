//===- Matmuls.h - A plan's cuDNN dots --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_MATMULS_H
#define SCALELOOM_RUNTIME_CUDA_MATMULS_H

#include "cuda/Driver.h"
#include "cuda/Engines.h"

#include <map>
#include <mutex>
#include <numeric>

namespace scaleloom::cuda {

/// A cuDNN handle serves one thread at a time.
class CudnnHandle {
public:
  CudnnHandle(const Gpu &gpu, const Cudnn &cudnn) : gpu(gpu), cudnn(cudnn) {
    CurrentGpu current(gpu);
    cudnn.check(cudnn.cudnnCreate(&handle), "start");
  }
  CudnnHandle(const CudnnHandle &) = delete;
  CudnnHandle &operator=(const CudnnHandle &) = delete;
  ~CudnnHandle() {
    releaseOn(gpu, [&] { cudnn.cudnnDestroy(handle); });
  }

  cudnnHandle_t get() const { return handle; }

private:
  const Gpu &gpu;
  const Cudnn &cudnn;
  cudnnHandle_t handle = nullptr;
};

/// Dots of one shape share their engines, whichever context asks.
class CudnnPlanner {
public:
  /// Builds cuDNN's plans for the largest dynamic extent.
  CudnnPlanner(const Gpu &gpu, const plan::PlanT &plan);

  Engine getEngine(const MatmulGraph &graph, size_t rank,
                   int64_t maxWorkspace) const;

  const Cudnn &cudnn;
  /// In the arena, after the plan's own buffers.
  const int64_t workspaceOffset;
  int64_t workspaceBytes = 0;

private:
  CudnnHandle handle;
  mutable std::mutex mutex;
  mutable std::map<MatmulGraph, Engines> engines;
};

/// One dot, with what a context remembers of it between calls.
class MatmulStep {
public:
  MatmulStep(const CudnnPlanner &planner, const plan::CudnnMatmulT &stored)
      : planner(planner), stored(stored),
        buffers(MatmulGraph::getBuffers(stored)), ids(buffers.size()),
        pointers(buffers.size() + 1) {
    std::iota(ids.begin(), ids.end(), 1);
  }

  void prepare(int64_t extent) {
    if (!choices.contains(extent))
      choose(extent, 0);
  }

  void run(const Frame &frame, cudnnHandle_t handle);

private:
  struct Choice {
    /// Has no plan if the result is empty.
    Engine engine;
    size_t rank;
  };

  void choose(int64_t extent, size_t rank) {
    MatmulGraph graph(stored, extent);
    choices[extent] = {
        graph.isEmpty()
            ? Engine()
            : planner.getEngine(graph, rank, planner.workspaceBytes),
        rank};
  }

  void bind(const Frame &frame);

  const CudnnPlanner &planner;
  const plan::CudnnMatmulT &stored;
  std::vector<plan::Buffer> buffers;
  std::vector<int64_t> ids;
  /// What `pack` holds: the tensors, and then the workspace.
  std::vector<void *> pointers;
  Descriptor pack;
  std::map<int64_t, Choice> choices;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_MATMULS_H
