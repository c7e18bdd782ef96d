//===- Matmuls.cpp - A plan's cuDNN dots ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Matmuls.h"

#include "support/Error.h"

#include <utility>

using namespace scaleloom;
using namespace scaleloom::cuda;

static constexpr int64_t kWorkspaceAlignment = 256;

/// A finalized pack cannot change, so it is kept for as long as the pointers do
/// not.
void MatmulStep::bind(const Frame &frame) {
  for (size_t index = 0; index < pointers.size(); ++index) {
    void *pointer = index < buffers.size()
                        ? frame.resolve(buffers[index])
                        : frame.arena + planner.workspaceOffset;
    if (reinterpret_cast<uintptr_t>(pointer) % 16 != 0)
      fail("cuDNN needs tensors that are aligned to 16 bytes; align the inputs "
           "and outputs, or compile with --backend=nvvm");
    if (std::exchange(pointers[index], pointer) != pointer)
      pack = {};
  }
  if (pack)
    return;
  pack = Descriptor(planner.cudnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
             .setAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                     std::span(ids))
             .setAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                     std::span(pointers).first(ids.size()))
             .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                  pointers.back())
             .finalize("take these pointers");
}

void MatmulStep::run(const Frame &frame, cudnnHandle_t handle) {
  const Cudnn &cudnn = planner.cudnn;
  const Choice &choice = choices.at(frame.extent);
  if (!choice.engine.plan)
    return;
  bind(frame);
  while (cudnnStatus_t status = cudnn.cudnnBackendExecute(
             handle, choice.engine.plan.get(), pack.get())) {
    if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED)
      cudnn.check(status, "run a dot");
    std::string refusal = cudnn.describe(status);
    try {
      choose(frame.extent, choice.rank + 1);
    } catch (const Error &error) {
      fail(error.what(), "; the last one gave ", refusal);
    }
  }
}

static const Cudnn &openCudnn(const Gpu &gpu, const plan::PlanT &plan) {
  const Driver &driver = gpu.driver;
  const Cudnn &cudnn =
      gpu.cudnn ? *gpu.cudnn
                : Cudnn::get(plan.cudnn_version, plan.cudnn_version_reason);
  int needed = int(cudnn.cudnnGetCudartVersion()) / 1000;
  if (driver.version / 1000 < needed)
    fail("this cuDNN needs an NVIDIA driver for CUDA ", needed,
         ", and the driver is for CUDA ", driver.version / 1000, ".",
         driver.version % 1000 / 10);
  return cudnn;
}

CudnnPlanner::CudnnPlanner(const Gpu &gpu, const plan::PlanT &plan)
    : cudnn(openCudnn(gpu, plan)),
      workspaceOffset(roundUp(plan.call->arena_bytes, kWorkspaceAlignment)),
      handle(gpu, cudnn) {
  for (const auto &command : plan.call->commands)
    if (const plan::CudnnMatmulT *matmul = command->action.AsCudnnMatmul())
      workspaceBytes = std::max(
          workspaceBytes,
          getEngine(MatmulGraph(*matmul, plan.max_extent), 0, INT64_MAX)
              .workspaceBytes);
}

Engine CudnnPlanner::getEngine(const MatmulGraph &graph, size_t rank,
                               int64_t maxWorkspace) const {
  std::scoped_lock lock(mutex);
  return engines.try_emplace(graph, cudnn, PlanningTarget{handle.get()}, graph)
      .first->second.get(rank, maxWorkspace);
}
