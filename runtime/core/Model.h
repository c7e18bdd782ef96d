//===- Model.h - Loaded weights, and contexts that run them ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_MODEL_H
#define SCALELOOM_RUNTIME_CORE_MODEL_H

#include "core/Device.h"
#include "core/Memory.h"
#include "core/Program.h"
#include "scaleloom/Runtime.h"

namespace scaleloom {

/// A program with its weights packed. Never changes once it is made.
struct Model {
  struct Options {
    std::shared_ptr<ThreadPool> pool;
    /// Empty for the fastest set.
    std::string_view kernels;
    /// Null for the first device of the plan's kind.
    std::shared_ptr<Device> device;
    /// Empty for the path that the plan records.
    std::string_view weightsPath;
  };

  Model(std::shared_ptr<const Program> program,
        std::span<const SlTensor> tensors, const Options &options);

  std::shared_ptr<const Program> program;
  const cpu::KernelSet &kernels;
  /// Null for a CPU plan, as is `executable`.
  std::shared_ptr<Device> device;
  std::unique_ptr<Executable> executable;
  Memory weights;
};

/// The memory with which one of a model's two command lists runs.
class Context {
public:
  enum class Phase : uint8_t { Load, Call };

  /// `model` must outlive the context.
  Context(const Model &model, Phase phase, std::shared_ptr<ThreadPool> pool);

  /// `inputs` are the arguments of this phase. Checks every tensor first, and
  /// allocates nothing unless it throws.
  void run(std::span<const SlTensor> inputs, std::span<const SlTensor> outputs,
           const Checkpoint *checkpoint = nullptr);

  /// Builds what a call with this dynamic extent would build first.
  void prepare(int64_t extent);

  /// Null unless the calls run on a device.
  Queue *getQueue() const { return queue.get(); }

private:
  void bind(std::span<const SlTensor> inputs, std::span<const SlTensor> outputs,
            ShapeChecker &shapes);
  void checkOverlap(int64_t extent) const;
  void checkDevicePointers(int64_t extent) const;
  int64_t getBytes(const TensorSpec &spec, int64_t extent) const;

  const Model &model;
  const Program &program;
  const CommandList &list;
  std::shared_ptr<ThreadPool> pool;
  /// The position in the signature of each input.
  std::vector<size_t> positions;
  std::vector<uint8_t *> arguments, results, pointers;
  Memory arena, scratch;
  std::unique_ptr<Queue> queue;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_MODEL_H
