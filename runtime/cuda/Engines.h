//===- Engines.h - cuDNN's plans for a graph, best first --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_ENGINES_H
#define SCALELOOM_RUNTIME_CUDA_ENGINES_H

#include "cuda/MatmulGraph.h"

namespace scaleloom::cuda {

/// What cuDNN plans for: a GPU's handle, or else the properties of one.
struct PlanningTarget {
  cudnnHandle_t handle = nullptr;
  Descriptor properties = {};
};

struct Engine {
  Descriptor plan;
  int64_t workspaceBytes = 0;
};

/// An engine can pass the heuristics and then fail to compile, or compile and
/// then refuse to run, so they are tried in order.
class Engines {
public:
  /// Throws if cuDNN refuses the graph.
  Engines(const Cudnn &cudnn, PlanningTarget target, const MatmulGraph &graph);

  /// The engine of that rank among those that compile and need no more than
  /// `maxWorkspace`. Throws, with cuDNN's reasons, if there is none.
  Engine get(size_t rank, int64_t maxWorkspace = INT64_MAX);

private:
  /// Returns false if no configuration is left to try.
  bool compileNext();

  const Cudnn &cudnn;
  PlanningTarget target;
  std::string name;
  std::vector<Descriptor> configurations;
  size_t numTried = 0;
  std::vector<Engine> compiled;
  std::string firstRefusal;
};

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_ENGINES_H
