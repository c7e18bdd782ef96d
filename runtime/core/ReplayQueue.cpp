//===- ReplayQueue.cpp - Calls that recur, as one graph each --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A call is captured as a graph the second time that it is seen, and replayed
// from then on. A language model's one-token call is captured the first time,
// since it is sure to recur, unless it calls cuDNN or has a collective.
//
//===----------------------------------------------------------------------===//

#include "core/ReplayQueue.h"

#include "core/GraphCache.h"
#include "core/Operand.h"
#include "core/Ranks.h"
#include "scaleloom/Layout/Signature.h"

using namespace scaleloom;

namespace {

/// Staging buffers for one token of each argument or result. A caller that
/// steps through a sequence passes new addresses for every token, but a graph's
/// addresses are fixed. So we copy through these, and replay one graph.
class TokenTensors {
public:
  TokenTensors(GpuDevice &device,
               const std::vector<std::unique_ptr<plan::ParameterT>> &parameters)
      : device(device) {
    for (const auto &parameter : parameters) {
      const TensorSpec spec = {toElementType(parameter->type),
                               parameter->shape};
      sizes.push_back(
          parameter->is_weight
              ? 0
              : getDeviceBytes(spec.type,
                               spec.getBytes(1) / getStorageBytes(spec.type)));
      owned.emplace_back(sizes.back() ? device.allocate(sizes.back()) : nullptr,
                         DeviceRelease{&device});
      pointers.push_back(owned.back().get());
    }
  }

  std::span<uint8_t *const> get() const { return pointers; }

  /// Either `to` or `from` is `get()`. Null tensors are skipped: weights, and
  /// the results of a call that only feeds the cache.
  void copy(std::span<uint8_t *const> to, std::span<uint8_t *const> from,
            void *stream) const {
    for (size_t index = 0; index < sizes.size(); ++index)
      if (to[index] && from[index])
        device.copy(to[index], from[index], sizes[index], stream);
  }

private:
  GpuDevice &device;
  std::vector<int64_t> sizes;
  std::vector<DeviceBytes> owned;
  std::vector<uint8_t *> pointers;
};

class ReplayQueue final : public Queue {
public:
  ReplayQueue(std::unique_ptr<CommandQueue> commands, GpuDevice &device,
              const plan::PlanT &plan)
      : commands(std::move(commands)), device(device) {
    if (plan.max_context > 0) {
      arguments.emplace(device, plan.arguments);
      results.emplace(device, plan.results);
    }
  }

  void setStream(void *given) override {
    commands->setStream(given);
    stream = given;
  }

  void run(const Frame &frame, size_t numCommands) override {
    if (hasFailed || device.isCapturing(stream))
      return commands->run(frame, numCommands);
    const bool isToken = arguments && frame.extent == 1;
    // Capture the first token's call on the caller's tensors, since most
    // callers reuse them. Tokens at other addresses go through the staging
    // buffers.
    if (replay(frame, numCommands, isToken && !hasDecoded)) {
      hasDecoded |= isToken;
    } else if (isToken) {
      hasDecoded = true;
      runOnOwnTensors(frame, numCommands);
    } else {
      commands->run(frame, numCommands);
    }
  }

  std::vector<CommandSpan> profile(const Frame &frame,
                                   size_t numCommands) override {
    return commands->profile(frame, numCommands);
  }
  void prepare(int64_t extent) override { commands->prepare(extent); }
  void wait() override { commands->wait(); }
  int64_t getPosition() const override { return commands->getPosition(); }
  void setPosition(int64_t position) override {
    commands->setPosition(position);
  }
  bool isCapturing() const override { return commands->isCapturing(); }
  void settle() override { commands->settle(); }
  uint8_t *setTable(std::span<const int32_t> words) override {
    return commands->setTable(words);
  }
  void copy(uint8_t *target, const uint8_t *source, int64_t bytes) override {
    commands->copy(target, source, bytes);
  }

private:
  /// Launches the call's graph, after capturing it if that is due. Returns
  /// false, having queued nothing, if there is no graph.
  bool replay(const Frame &frame, size_t numCommands, bool willRecur) {
    Graph *graph = hasFailed ? nullptr : cache.find(frame, numCommands);
    const bool captures =
        !graph && shouldCapture(frame, numCommands, willRecur);
    // NCCL needs the ranks to agree: all capture this call, or all launch the
    // same earlier capture, or none does either. Whether a call recurs depends
    // on each rank's own addresses, so they compare their choices.
    if (frame.ranks &&
        !frame.ranks->job.isSame(graph ? graph->number : -int(captures)))
      return false;
    if (captures)
      graph = capture(frame, numCommands);
    if (graph)
      graph->launch(stream);
    return graph;
  }

  bool shouldCapture(const Frame &frame, size_t numCommands, bool willRecur) {
    commands->prepareCall(frame);
    const CommandQueue::Work work = commands->describe(frame, numCommands);
    // A library's first run may load code or try engines, which cannot be
    // captured. So a call that uses one must have run once already.
    return !hasFailed && work.fitsGraph && work.commands > 1 &&
           ((willRecur && !work.usesLibrary) ||
            cache.recurs(frame, numCommands));
  }

  /// Returns null if capturing failed on any rank, and turns graphs off for
  /// this context. If the call itself was at fault, it fails again when it is
  /// run directly.
  Graph *capture(const Frame &frame, size_t numCommands) {
    Graph *graph = nullptr;
    // Ignore interrupts here: a captured call's loops are short, and an
    // interrupt would be mistaken for a failure to capture.
    Frame brief = frame;
    brief.interrupts = nullptr;
    try {
      graph = cache.add(frame, numCommands, device.capture([&](void *other) {
        commands->setStream(other);
        commands->run(brief, numCommands);
      }));
    } catch (const Error &error) {
      hasFailed = true;
      commands->warn(
          std::string("launching kernels one by one, and not as a graph: ") +
          error.what());
    }
    commands->setStream(stream);
    if (graph)
      graph->number = ++numCaptures;
    if (frame.ranks && !frame.ranks->job.isSame(hasFailed))
      hasFailed = true;
    return hasFailed ? nullptr : graph;
  }

  void runOnOwnTensors(const Frame &frame, size_t numCommands) {
    Frame own = frame;
    own.arguments = arguments->get();
    own.results = results->get();
    arguments->copy(own.arguments, frame.arguments, stream);
    if (!replay(own, numCommands, /*willRecur=*/true))
      commands->run(own, numCommands);
    results->copy(frame.results, own.results, stream);
  }

  std::unique_ptr<CommandQueue> commands;
  GpuDevice &device;
  /// Set only for a plan that keeps a sequence, as a language model does.
  std::optional<TokenTensors> arguments, results;
  GraphCache cache;
  void *stream = nullptr;
  int64_t numCaptures = 0;
  bool hasDecoded = false, hasFailed = false;
};

} // namespace

std::unique_ptr<Queue>
scaleloom::addReplay(std::unique_ptr<CommandQueue> commands, GpuDevice &device,
                     const plan::PlanT &plan) {
  if (!device.hasGraphs() || isSwitchedOff("SCALELOOM_GRAPHS"))
    return commands;
  return std::make_unique<ReplayQueue>(std::move(commands), device, plan);
}
