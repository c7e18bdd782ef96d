//===- Engines.cpp - cuDNN's plans for a graph, best first ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Engines.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::cuda;

Engines::Engines(const Cudnn &cudnn, PlanningTarget planningTarget,
                 const MatmulGraph &graph, Descriptor cache)
    : cudnn(cudnn), target(std::move(planningTarget)), graph(graph),
      kernelCache(std::move(cache)) {
  listConfigurations(graph.build(cudnn, target.handle, bool(kernelCache)));
}

void Engines::listConfigurations(const Descriptor &operations) {
  for (cudnnBackendHeurMode_t mode :
       {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    Descriptor heuristics(cudnn, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
    heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
    if (target.properties)
      heuristics.link(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, target.properties);
    cudnnStatus_t status = heuristics.tryFinalize();
    if (status == CUDNN_STATUS_SUCCESS)
      for (Descriptor &configuration :
           heuristics.getDescriptors(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))
        configurations.push_back(std::move(configuration));
    if (configurations.empty() && firstRefusal.empty())
      firstRefusal =
          cudnn.describe(status ? status : CUDNN_STATUS_NOT_SUPPORTED);
  }
}

bool Engines::compileNext(bool onlyShared) {
  // Out of engines for dynamic shapes: go on with those for this shape alone.
  if (numTried == configurations.size() && kernelCache && !onlyShared) {
    kernelCache = {};
    firstRefusal.clear();
    listConfigurations(graph.build(cudnn, target.handle));
  }
  if (numTried == configurations.size())
    return false;
  Descriptor plan(cudnn, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
            configurations[numTried++]);
  if (target.handle)
    plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE,
             target.handle);
  else
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, target.properties);
  if (kernelCache)
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_KERNEL_CACHE, kernelCache);
  cudnnStatus_t status = plan.tryFinalize();
  if (status == CUDNN_STATUS_SUCCESS)
    compiled.push_back(
        {plan, plan.getInteger(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)});
  else if (firstRefusal.empty())
    firstRefusal = cudnn.describe(status);
  return true;
}

Engine Engines::get(size_t rank, int64_t maxWorkspace, bool onlyShared) {
  for (size_t index = 0; index < compiled.size() || compileNext(onlyShared);)
    if (index < compiled.size() &&
        compiled[index++].workspaceBytes <= maxWorkspace && rank-- == 0)
      return compiled[index - 1];
  if (compiled.empty())
    fail("cuDNN has no engine for ", graph.toString(),
         kernelCache ? " with dynamic shapes" : "",
         " on this GPU: ", firstRefusal);
  fail("none of cuDNN's ", compiled.size(), " engines for ", graph.toString(),
       " runs within ", maxWorkspace, " bytes of workspace");
}

Descriptor EngineCache::getKernelCache(const plan::CudnnMatmulT &stored) {
  if (std::ranges::count(stored.output->shape, plan::kDynamic) == 0)
    return {};
  const MatmulGraph largest(stored, maxExtent);
  Descriptor &cache = kernelCaches[largest];
  if (!cache)
    cache = Descriptor(cudnn, CUDNN_BACKEND_KERNEL_CACHE_DESCRIPTOR)
                .link(CUDNN_ATTR_KERNEL_CACHE_OPERATION_GRAPH,
                      largest.build(cudnn, target.handle, /*isDynamic=*/true))
                .finalize("start a cache of kernels");
  return cache;
}

Engine EngineCache::get(const plan::CommandT &command, int64_t extent,
                        size_t rank, int64_t maxWorkspace) {
  const plan::CudnnMatmulT &stored = *command.action.AsCudnnMatmul();
  const MatmulGraph graph(stored, extent);
  std::scoped_lock lock(mutex);
  return engines
      .try_emplace(graph, cudnn, target, graph, getKernelCache(stored))
      .first->second.get(rank, maxWorkspace,
                         hasBackup(command) && extent != maxExtent);
}
