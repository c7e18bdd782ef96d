//===- CudaExecutable.cpp - A plan's call list on an NVIDIA GPU -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudaExecutable.h"
#include "cuda/Engines.h"
#include "support/Error.h"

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

class CudaExecutable final : public Executable {
public:
  CudaExecutable(const Gpu &gpu, const plan::PlanT &plan);

  int64_t getWorkspaceOffset() const {
    return roundUp(plan.call->arena_bytes, kWorkspaceAlignment);
  }
  int64_t getArenaBytes() const override {
    return getWorkspaceOffset() + workspaceBytes;
  }
  std::unique_ptr<Queue> createQueue() const override;

  /// Dots of one shape share their engines, whichever context asks.
  Engine getEngine(const MatmulGraph &graph, size_t rank,
                   int64_t maxWorkspace) const {
    std::scoped_lock lock(mutex);
    return engines
        .try_emplace(graph, *cudnn, PlanningTarget{planner->get()}, graph)
        .first->second.get(rank, maxWorkspace);
  }

  const Gpu &gpu;
  const plan::PlanT &plan;
  /// Null if the plan has no dot.
  const Cudnn *cudnn = nullptr;
  int64_t workspaceBytes = 0;

private:
  std::optional<CudnnHandle> planner;
  mutable std::mutex mutex;
  mutable std::map<MatmulGraph, Engines> engines;
};

/// One dot, with what a context remembers of it between calls.
class MatmulStep {
public:
  MatmulStep(const CudaExecutable &executable, const plan::CudnnMatmulT &stored)
      : executable(executable), stored(stored),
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
            : executable.getEngine(graph, rank, executable.workspaceBytes),
        rank};
  }

  void bind(const Frame &frame);

  const CudaExecutable &executable;
  const plan::CudnnMatmulT &stored;
  std::vector<plan::Buffer> buffers;
  std::vector<int64_t> ids;
  /// What `pack` holds: the tensors, and then the workspace.
  std::vector<void *> pointers;
  Descriptor pack;
  std::map<int64_t, Choice> choices;
};

class CudaQueue final : public Queue {
public:
  explicit CudaQueue(const CudaExecutable &executable)
      : executable(executable), driver(executable.gpu.driver) {
    if (executable.cudnn)
      handle.emplace(executable.gpu, *executable.cudnn);
    for (const auto &command : executable.plan.call->commands)
      if (const plan::CudnnMatmulT *matmul = command->action.AsCudnnMatmul())
        matmuls.emplace_back(executable, *matmul);
    prepare(executable.plan.max_extent);
  }

  void setStream(void *given) override {
    CurrentGpu current(executable.gpu);
    auto *next = static_cast<CUstream>(given);
    if (const Cudnn *cudnn = executable.cudnn)
      cudnn->check(cudnn->cudnnSetStream(handle->get(), next),
                   "use this stream");
    stream = next;
  }

  void prepare(int64_t extent) override {
    CurrentGpu current(executable.gpu);
    for (MatmulStep &matmul : matmuls)
      matmul.prepare(extent);
  }

  void run(const Frame &frame) override {
    // A shape that cuDNN refuses is then found before anything is written.
    prepare(frame.extent);
    CurrentGpu current(executable.gpu);
    auto matmul = matmuls.begin();
    for (const auto &command : executable.plan.call->commands) {
      if (const plan::CopyT *copy = command->action.AsCopy())
        runCopy(*copy, frame);
      else
        matmul++->run(frame, handle->get());
    }
  }

  void wait() override {
    CurrentGpu current(executable.gpu);
    driver.check(driver.cuStreamSynchronize(stream), "finish the GPU's work");
  }

private:
  void runCopy(const plan::CopyT &copy, const Frame &frame) const {
    MatrixShape shape(copy.input->shape, frame.extent);
    if (int64_t count = shape.batch * shape.rows * shape.columns)
      driver.check(
          driver.cuMemcpyDtoDAsync(
              toAddress(frame.resolve(copy.output->buffers.at(0))),
              toAddress(frame.resolve(copy.input->buffers.at(0))),
              getDeviceBytes(toElementType(copy.input->element), count),
              stream),
          "copy on the GPU");
  }

  const CudaExecutable &executable;
  const Driver &driver;
  std::optional<CudnnHandle> handle;
  CUstream stream = nullptr;
  std::vector<MatmulStep> matmuls;
};

} // namespace

/// A finalized pack cannot change, so it is kept for as long as the pointers do
/// not.
void MatmulStep::bind(const Frame &frame) {
  for (size_t index = 0; index < pointers.size(); ++index) {
    void *pointer = index < buffers.size()
                        ? frame.resolve(buffers[index])
                        : frame.arena + executable.getWorkspaceOffset();
    if (std::exchange(pointers[index], pointer) != pointer)
      pack = {};
  }
  if (pack)
    return;
  pack = Descriptor(*executable.cudnn, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
             .setAll(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64,
                     std::span(ids))
             .setAll(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                     std::span(pointers).first(ids.size()))
             .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                  pointers.back())
             .finalize("take these pointers");
}

void MatmulStep::run(const Frame &frame, cudnnHandle_t handle) {
  const Cudnn &cudnn = *executable.cudnn;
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

static void checkDriver(const Driver &driver, const Cudnn &cudnn) {
  int needed = int(cudnn.cudnnGetCudartVersion()) / 1000;
  if (driver.version / 1000 < needed)
    fail("this cuDNN needs an NVIDIA driver for CUDA ", needed,
         ", and the driver is for CUDA ", driver.version / 1000, ".",
         driver.version % 1000 / 10);
}

CudaExecutable::CudaExecutable(const Gpu &gpu, const plan::PlanT &plan)
    : gpu(gpu), plan(plan) {
  CurrentGpu current(gpu);
  for (const auto &command : plan.call->commands) {
    if (command->action.AsCopy())
      continue;
    const plan::CudnnMatmulT *matmul = command->action.AsCudnnMatmul();
    if (!matmul)
      fail("the plan is invalid: it holds a command that a GPU cannot run");
    if (!cudnn) {
      cudnn = &Cudnn::get(plan.cudnn_version, plan.cudnn_version_reason);
      checkDriver(gpu.driver, *cudnn);
      planner.emplace(gpu, *cudnn);
    }
    Engine best =
        getEngine(MatmulGraph(*matmul, plan.max_extent), 0, INT64_MAX);
    workspaceBytes = std::max(workspaceBytes, best.workspaceBytes);
  }
}

std::unique_ptr<Queue> CudaExecutable::createQueue() const {
  return std::make_unique<CudaQueue>(*this);
}

std::unique_ptr<Executable> cuda::createExecutable(const Gpu &gpu,
                                                   const plan::PlanT &plan) {
  return std::make_unique<CudaExecutable>(gpu, plan);
}
