//===- Matmuls.cpp - A plan's cuDNN dots ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Matmuls.h"

#include "cuda/Engines.h"

#include <map>
#include <mutex>
#include <numeric>
#include <utility>

using namespace scaleloom;
using namespace scaleloom::cuda;

static constexpr int64_t kWorkspaceAlignment = 256;

namespace {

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

/// What a model's contexts share: the engines, and the size of the workspace.
class CudnnPlanner final : public Library {
public:
  CudnnPlanner(const Gpu &gpu, const plan::PlanT &plan);

  int64_t getArenaBytes() const override {
    return workspaceOffset + workspaceBytes;
  }
  std::unique_ptr<LibraryCalls> createCalls() const override;

  Engine getEngine(const plan::CommandT &command, int64_t extent, size_t rank,
                   int64_t maxWorkspace) const;

  const Gpu &gpu;
  const plan::PlanT &plan;
  const Cudnn &cudnn;
  /// In the arena, after the plan's own buffers.
  const int64_t workspaceOffset;
  int64_t workspaceBytes = 0;

private:
  CudnnHandle handle;
  mutable EngineCache engines;
};

/// One dot, with what a context remembers of it between calls.
class MatmulStep {
public:
  MatmulStep(const CudnnPlanner &planner, const plan::CommandT &command)
      : planner(planner), command(command),
        stored(*command.action.AsCudnnMatmul()),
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
    choices[extent] = {
        MatmulGraph(stored, extent).isEmpty()
            ? Engine()
            : planner.getEngine(command, extent, rank, planner.workspaceBytes),
        rank};
  }

  void bind(const Frame &frame);

  const CudnnPlanner &planner;
  const plan::CommandT &command;
  const plan::CudnnMatmulT &stored;
  std::vector<plan::Buffer> buffers;
  std::vector<int64_t> ids;
  /// What `pack` holds: the tensors, and then the workspace.
  std::vector<void *> pointers;
  Descriptor pack;
  std::map<int64_t, Choice> choices;
};

class CudnnCalls final : public LibraryCalls {
public:
  explicit CudnnCalls(const CudnnPlanner &planner)
      : planner(planner), handle(planner.gpu, planner.cudnn) {
    for (size_t index = 0; index < planner.plan.call->commands.size(); ++index)
      if (const plan::CommandT &command = *planner.plan.call->commands[index];
          command.action.AsCudnnMatmul())
        steps.try_emplace(index, planner, command);
  }

  void setStream(void *stream) override {
    CurrentGpu current(planner.gpu);
    planner.cudnn.check(planner.cudnn.cudnnSetStream(
                            handle.get(), static_cast<CUstream>(stream)),
                        "use this stream");
  }

  void prepare(size_t command, int64_t extent) override {
    CurrentGpu current(planner.gpu);
    steps.at(command).prepare(extent);
  }

  void run(size_t command, const Frame &frame) override {
    CurrentGpu current(planner.gpu);
    steps.at(command).run(frame, handle.get());
  }

private:
  const CudnnPlanner &planner;
  CudnnHandle handle;
  std::map<size_t, MatmulStep> steps;
};

} // namespace

/// Makes `pack`, cuDNN's list of a call's pointers, match `frame`. A finalized
/// pack cannot be edited, so it is rebuilt whenever a pointer changes.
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
  auto execute = [&] {
    std::scoped_lock lock(*choice.engine.turn);
    return cudnn.cudnnBackendExecute(handle, choice.engine.plan.get(),
                                     pack.get());
  };
  while (cudnnStatus_t status = execute()) {
    if (CUDNN_STATUS_CATEGORY(status) != CUDNN_STATUS_NOT_SUPPORTED)
      cudnn.check(status, "run a dot");
    std::string refusal = cudnn.describe(status);
    try {
      choose(frame.extent, choice.rank + 1);
    } catch (const Error &error) {
      throw LibraryRefusal(error.what() + ("; the last one gave " + refusal));
    }
  }
}

/// Opens the system's cuDNN. It must be new enough for every dot that has no
/// backup. If all have one, it need only be new enough for some dot.
static const Cudnn &openSystemCudnn(const plan::PlanT &plan) {
  const plan::CudnnMatmulT *oldest = nullptr;
  for (const auto &command : plan.call->commands)
    if (const plan::CudnnMatmulT *matmul = command->action.AsCudnnMatmul();
        matmul && (!oldest || matmul->min_version < oldest->min_version))
      oldest = matmul;
  return plan.cudnn_version || !oldest
             ? Cudnn::get(plan.cudnn_version, plan.cudnn_version_reason)
             : Cudnn::get(oldest->min_version, oldest->min_version_reason);
}

static const Cudnn &openCudnn(const Gpu &gpu, const plan::PlanT &plan) {
  const Driver &driver = gpu.driver;
  const Cudnn &cudnn = gpu.cudnn ? *gpu.cudnn : openSystemCudnn(plan);
  int needed = int(cudnn.cudnnGetCudartVersion()) / 1000;
  if (driver.version / 1000 < needed)
    fail("this cuDNN needs an NVIDIA driver for CUDA ", needed,
         ", and the driver is for CUDA ", driver.version / 1000, ".",
         driver.version % 1000 / 10);
  return cudnn;
}

CudnnPlanner::CudnnPlanner(const Gpu &gpu, const plan::PlanT &plan)
    : gpu(gpu), plan(plan), cudnn(openCudnn(gpu, plan)),
      workspaceOffset(roundUp(plan.call->arena_bytes, kWorkspaceAlignment)),
      handle(gpu, cudnn), engines(cudnn, {handle.get()}, plan.max_extent) {
  for (const auto &command : plan.call->commands) {
    if (!command->action.AsCudnnMatmul())
      continue;
    try {
      workspaceBytes = std::max(
          workspaceBytes,
          getEngine(*command, plan.max_extent, 0, INT64_MAX).workspaceBytes);
    } catch (const Error &) {
      // Each context gets the same error when it prepares this dot, and
      // switches to the backup then.
      if (!hasBackup(*command))
        throw;
    }
  }
}

Engine CudnnPlanner::getEngine(const plan::CommandT &command, int64_t extent,
                               size_t rank, int64_t maxWorkspace) const {
  const plan::CudnnMatmulT &stored = *command.action.AsCudnnMatmul();
  // Check the system's cuDNN against this dot's version. The simulator's passes
  // for any version.
  if (!gpu.cudnn)
    Cudnn::get(stored.min_version, stored.min_version_reason);
  return engines.get(command, extent, rank, maxWorkspace);
}

std::unique_ptr<LibraryCalls> CudnnPlanner::createCalls() const {
  return std::make_unique<CudnnCalls>(*this);
}

std::unique_ptr<Library> cuda::loadMatmuls(const Gpu &gpu,
                                           const plan::PlanT &plan) {
  CurrentGpu current(gpu);
  return std::make_unique<CudnnPlanner>(gpu, plan);
}
