//===- CudaExecutable.cpp - A plan's call list on an NVIDIA GPU -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudaExecutable.h"

#include "cuda/Launches.h"
#include "cuda/Matmuls.h"

#include <bit>

using namespace scaleloom;
using namespace scaleloom::cuda;
using plan::DeviceStatus;

static bool runsAt(const plan::CommandT &command, int64_t extent) {
  return extent >= command.min_extent &&
         extent <= command.max_extent.value_or(extent);
}

namespace {

class CudaExecutable final : public Executable {
public:
  CudaExecutable(const Gpu &gpu, const plan::PlanT &plan)
      : gpu(gpu), plan(plan) {
    CurrentGpu current(gpu);
    for (const auto &command : plan.call->commands) {
      const plan::LaunchT *launch = command->action.AsLaunch();
      const bool isMatmul = command->action.AsCudnnMatmul();
      if (!launch && !isMatmul && !command->action.AsCopy())
        fail("the plan is invalid: it holds a command that a GPU cannot run");
      if (isMatmul && !planner)
        planner.emplace(gpu, plan);
      if (launch && !kernels)
        kernels.emplace(gpu, plan);
      needsStatus |= plan.max_context > 0 || (launch && !launch->fault.empty());
    }
  }

  int64_t getArenaBytes() const override {
    return planner ? planner->workspaceOffset + planner->workspaceBytes
                   : plan.call->arena_bytes;
  }
  std::unique_ptr<Queue> createQueue() const override;

  const Gpu &gpu;
  const plan::PlanT &plan;
  std::optional<CudnnPlanner> planner;
  std::optional<KernelModule> kernels;
  bool needsStatus = false;
};

/// Owns a DeviceStatus on the GPU.
class StatusMemory {
public:
  explicit StatusMemory(const Gpu &gpu) : gpu(gpu) {
    CurrentGpu current(gpu);
    gpu.driver.check(gpu.driver.cuMemAlloc(&address, sizeof(DeviceStatus)),
                     "allocate on the GPU");
  }
  StatusMemory(const StatusMemory &) = delete;
  StatusMemory &operator=(const StatusMemory &) = delete;
  ~StatusMemory() {
    releaseOn(gpu, [&] { gpu.driver.cuMemFree(address); });
  }

  /// Queues a write of `value` to `count` words from byte `offset` on.
  void fill(size_t offset, size_t count, int64_t value, CUstream stream) const {
    gpu.driver.check(gpu.driver.cuMemsetD32Async(
                         address + offset, unsigned(value), count, stream),
                     "write to the GPU");
  }

  DeviceStatus read() const {
    DeviceStatus status;
    gpu.driver.check(gpu.driver.cuMemcpyDtoH(&status, address, sizeof status),
                     "copy from the GPU");
    return status;
  }

  DeviceStatus *get() const { return std::bit_cast<DeviceStatus *>(address); }

private:
  const Gpu &gpu;
  CUdeviceptr address = 0;
};

class CudaQueue final : public Queue {
public:
  explicit CudaQueue(const CudaExecutable &executable)
      : executable(executable), driver(executable.gpu.driver),
        commands(executable.plan.call->commands) {
    CurrentGpu current(executable.gpu);
    if (executable.planner)
      handle.emplace(executable.gpu, executable.planner->cudnn);
    for (size_t index = 0; index < commands.size(); ++index)
      if (const plan::CudnnMatmulT *matmul =
              commands[index]->action.AsCudnnMatmul())
        matmuls.try_emplace(index, *executable.planner, *matmul);
    prepare(executable.plan.max_extent);
    if (executable.needsStatus) {
      status.emplace(executable.gpu)
          .fill(0, sizeof(DeviceStatus) / 4, 0, stream);
      wait();
    }
  }

  void setStream(void *given) override {
    CurrentGpu current(executable.gpu);
    auto *next = static_cast<CUstream>(given);
    if (handle) {
      const Cudnn &cudnn = executable.planner->cudnn;
      cudnn.check(cudnn.cudnnSetStream(handle->get(), next), "use this stream");
    }
    stream = next;
  }

  void prepare(int64_t extent) override {
    CurrentGpu current(executable.gpu);
    for (auto &[index, matmul] : matmuls)
      if (runsAt(*commands[index], extent))
        matmul.prepare(extent);
  }

  void run(const Frame &frame, size_t numCommands) override {
    // A shape that cuDNN refuses is then found before anything is written.
    prepare(frame.extent);
    CurrentGpu current(executable.gpu);
    for (size_t index = 0; index < numCommands; ++index) {
      const plan::CommandT &command = *commands[index];
      if (!runsAt(command, frame.extent))
        continue;
      if (const plan::CopyT *copy = command.action.AsCopy())
        runCopy(*copy, frame);
      else if (command.action.AsLaunch())
        executable.kernels->launch(index, frame,
                                   status ? status->get() : nullptr, stream);
      else
        matmuls.at(index).run(frame, handle->get());
    }
  }

  void wait() override {
    CurrentGpu current(executable.gpu);
    driver.check(driver.cuStreamSynchronize(stream), "finish the GPU's work");
    if (!status)
      return;
    const DeviceStatus found = status->read();
    position = found.position;
    if (found.fault == 0)
      return;
    status->fill(offsetof(DeviceStatus, fault), 1, 0, stream);
    std::string message =
        commands.at(found.fault - 1)->action.AsLaunch()->fault;
    if (size_t place = message.find("{}"); place != std::string::npos)
      message.replace(place, 2, std::to_string(found.culprit));
    throw ReportedFault(message);
  }

  int64_t getPosition() const override { return position; }

  void setPosition(int64_t given) override {
    CurrentGpu current(executable.gpu);
    status->fill(offsetof(DeviceStatus, position), 1, given, stream);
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
  const std::vector<std::unique_ptr<plan::CommandT>> &commands;
  std::optional<CudnnHandle> handle;
  std::optional<StatusMemory> status;
  CUstream stream = nullptr;
  /// By their positions in the call list.
  std::map<size_t, MatmulStep> matmuls;
  int64_t position = 0;
};

} // namespace

std::unique_ptr<Queue> CudaExecutable::createQueue() const {
  return std::make_unique<CudaQueue>(*this);
}

std::unique_ptr<Executable> cuda::createExecutable(const Gpu &gpu,
                                                   const plan::PlanT &plan) {
  return std::make_unique<CudaExecutable>(gpu, plan);
}
