//===- Engines.h - cuDNN's plans for a graph, best first --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_ENGINES_H
#define SCALELOOM_RUNTIME_CUDA_ENGINES_H

#include "cuda/MatmulGraph.h"

#include <map>
#include <mutex>

namespace scaleloom::cuda {

/// The GPU that cuDNN plans for: given by a handle, or else only by its
/// properties, which needs no GPU.
struct PlanningTarget {
  cudnnHandle_t handle = nullptr;
  Descriptor properties = {};
};

struct Engine {
  Descriptor plan;
  int64_t workspaceBytes = 0;
  /// cuDNN does not promise that two threads can run one plan at once.
  std::shared_ptr<std::mutex> turn = std::make_shared<std::mutex>();
};

/// cuDNN's candidate engines for one graph, compiled on demand in the order of
/// its heuristics. We need more than the first, because an engine may fail to
/// compile, or compile and then refuse to run.
class Engines {
public:
  /// Throws if cuDNN refuses the graph. With a `kernelCache`, the engines for
  /// dynamic shapes come first, and share their kernels through it.
  Engines(const Cudnn &cudnn, PlanningTarget target, const MatmulGraph &graph,
          Descriptor kernelCache = {});

  /// Returns the engine at position `rank`, counting from 0 for the best, among
  /// those that compile and need no more than `maxWorkspace`. Throws, with
  /// cuDNN's reasons, if there is none. With `onlyShared` and a kernel cache,
  /// it does not fall back to engines that are compiled for this shape alone.
  Engine get(size_t rank, int64_t maxWorkspace = INT64_MAX,
             bool onlyShared = false);

private:
  void listConfigurations(const Descriptor &operations);
  /// Returns false if no configuration is left to try.
  bool compileNext(bool onlyShared);

  const Cudnn &cudnn;
  PlanningTarget target;
  MatmulGraph graph;
  /// Null once the engines for dynamic shapes have all been tried.
  Descriptor kernelCache;
  std::vector<Descriptor> configurations;
  size_t numTried = 0;
  std::vector<Engine> compiled;
  std::string firstRefusal;
};

/// Dots of one shape share their engines, and the extents of one dot share
/// their kernels. Any thread may ask.
class EngineCache {
public:
  EngineCache(const Cudnn &cudnn, PlanningTarget target, int64_t maxExtent)
      : cudnn(cudnn), target(std::move(target)), maxExtent(maxExtent) {}

  /// As `Engines::get`, for a CudnnMatmul. Which chips have engines for dynamic
  /// shapes depends on cuDNN's version. Where there is none, each new extent
  /// would stall a call to compile a kernel. So a dot that has a backup is then
  /// refused at every extent but the largest.
  Engine get(const plan::CommandT &command, int64_t extent, size_t rank = 0,
             int64_t maxWorkspace = INT64_MAX);

private:
  /// Null for a dot of static shapes.
  Descriptor getKernelCache(const plan::CudnnMatmulT &stored);

  const Cudnn &cudnn;
  PlanningTarget target;
  int64_t maxExtent;
  std::mutex mutex;
  /// By the graph at the largest extent.
  std::map<MatmulGraph, Descriptor> kernelCaches;
  std::map<MatmulGraph, Engines> engines;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_ENGINES_H
