//===- Context.h - Running one call at a time -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_CONTEXT_H
#define SCALELOOM_RUNTIME_CORE_CONTEXT_H

#include "core/Batcher.h"
#include "core/CallShapes.h"
#include "core/Interrupts.h"
#include "core/Model.h"

namespace scaleloom {

/// Runs one of a model's two command lists, and owns the memory that this
/// needs. It takes one call at a time.
class Context {
public:
  enum class Phase : uint8_t { Load, Call };

  /// `model` must outlive the context.
  Context(const Model &model, Phase phase, std::shared_ptr<ThreadPool> pool);

  /// `inputs` are the arguments of this phase. Checks every tensor first, and
  /// allocates nothing unless it throws.
  void run(std::span<const SlTensor> inputs, std::span<const SlTensor> outputs,
           const Checkpoint *checkpoint = nullptr);

  /// Takes tokens into the state, and computes no result.
  void feed(std::span<const SlTensor> inputs);
  /// Both refer to sequence 0, if the plan has several.
  int64_t getPosition() const;
  void rewind(int64_t earlier);

  /// Both throw unless the plan has a `batch`. `logits` may be null.
  void advance(std::span<const SlSequenceStep> steps, const SlTensor *logits);
  Sequences &getSequences() const;

  /// Waits for the device. If a kernel reported a fault, drops the tokens that
  /// were given since the last wait, and throws.
  void wait();

  void setProfiler(SlProfiler function, void *user);

  /// Does ahead of time what the first call with this dynamic extent would do,
  /// such as building cuDNN's graphs.
  void prepare(int64_t extent);

  Interrupts &getInterrupts() { return interrupts; }

  /// Null unless the calls run on a device.
  Queue *getQueue() const { return queue.get(); }

private:
  /// Checks a call's tensors, and records their addresses. `outputs` is null
  /// for a feed.
  void bind(std::span<const SlTensor> inputs,
            const std::span<const SlTensor> *outputs);
  /// Runs `check`. With several ranks it also throws unless `hash` gives the
  /// same on all, and returns a lock to hold until the call ends.
  std::unique_lock<std::mutex> beginCall(auto check, auto hash);
  uint64_t hashInputs(std::span<const SlTensor> inputs) const;
  void checkTokens(int64_t count) const;
  Frame createFrame(const Checkpoint *checkpoint);
  /// Gives the bound tokens, `[T]` or `[B, T]`, to the first sequences.
  void advanceBound(SlLogits logits);
  /// Runs what the batcher has started.
  void runBatch();
  /// Runs the first `numCommands`, on a chunk of tokens at a time.
  void execute(size_t numCommands, const Checkpoint *checkpoint);
  void runCommands(const Frame &frame, size_t numCommands);
  /// Gives a command's times to the profiler.
  void report(size_t command, int64_t begin, int64_t end) const;
  void checkOverlap(std::span<const SlTensor> inputs,
                    std::span<const SlTensor> outputs) const;
  uint8_t *checkData(const char *role, size_t index, const TensorSpec &spec,
                     const SlTensor &tensor) const;
  int64_t getBytes(const TensorSpec &spec, int64_t extent) const;
  int64_t getBytes(const SlTensor &tensor) const;

  const Model &model;
  const Program &program;
  const CommandList &list;
  const plan::CommandListT &storedList;
  std::shared_ptr<ThreadPool> pool;
  CallShapes shapes;
  std::vector<uint8_t *> arguments, results, pointers;
  Memory arena, scratch, state;
  std::vector<uint64_t> registers;
  Interrupts interrupts;
  /// 0 unless the calls continue a sequence.
  int64_t maxContext;
  /// The tokens that the context holds, and that it held at the last successful
  /// `wait`.
  int64_t position = 0, settledPosition = 0;
  /// With several ranks, a hash of the inputs of every call that they agreed
  /// on.
  uint64_t history = 0;
  SlProfiler profiler = nullptr;
  void *profilerUser = nullptr;
  std::unique_ptr<Queue> queue;

  /// The rest is only for a plan with a `batch`.
  std::unique_ptr<Sequences> sequences;
  std::unique_ptr<Batcher> batcher;
  std::vector<SlSequenceStep> boundSteps;
  /// A copy of tokens that are on a GPU.
  Memory boundTokens;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_CONTEXT_H
