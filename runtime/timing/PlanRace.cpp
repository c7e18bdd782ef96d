//===- PlanRace.cpp - Plans of one function, checked and timed ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "timing/PlanRace.h"

#include "core/Model.h"
#include "support/File.h"
#include "timing/RandomTensor.h"
#include "weights/Json.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::timing;

namespace {

/// The random arguments, and the buffers for results, that all plans share.
struct Tensors {
  Tensors(const std::shared_ptr<GpuDevice> &device, const Program &program,
          const RaceOptions &options);

  std::vector<TensorSpec> argumentSpecs, resultSpecs;
  std::vector<HostTensor> weights;
  std::vector<Memory> memory;
  /// Addresses on the device; null for an argument that is a weight.
  std::vector<uint8_t *> arguments, results;
};

/// A loaded plan, with copies of its weights and of its sequence.
class PlanContestant final : public Contestant {
public:
  PlanContestant(const std::shared_ptr<GpuDevice> &device,
                 const std::shared_ptr<const Program> &program,
                 Tensors &tensors, const RaceOptions &options);

  int getNumCopies() const override { return int(copies.size()); }
  void queue(int copy, void *stream) override;
  void reset() override;

  /// Runs one call and returns its results. They are filled with 0xFF first, so
  /// that an element that the plan fails to write shows up.
  std::vector<HostTensor> computeResults();

private:
  struct Copy {
    Memory weights, state;
    /// A queue holds a sequence's position, so each copy of a sequence needs
    /// its own. For other plans, all copies share one.
    std::shared_ptr<Queue> queue;
  };

  Frame getFrame(const Copy &copy, int64_t extent) const;

  GpuDevice &device;
  const Tensors &tensors;
  const RaceOptions &options;
  Model model;
  const plan::PlanT &plan;
  Memory arena;
  std::vector<Copy> copies;
};

} // namespace

Tensors::Tensors(const std::shared_ptr<GpuDevice> &device,
                 const Program &program, const RaceOptions &options)
    : argumentSpecs(program.arguments), resultSpecs(program.results) {
  if (!program.extents.empty())
    fail("a plan with several extents cannot be raced; time it with sl-run "
         "--repeat");
  if (program.stored->batch)
    fail("a plan with several sequences cannot be raced; time it with sl-run "
         "--repeat");
  const bool isSequence = program.stored->max_context > 0;
  // A sequence's cache is filled in chunks of the largest extent, so its
  // tensors must hold that many tokens.
  const int64_t extent =
      isSequence ? program.stored->max_extent : options.extent;
  auto allocate = [&](const TensorSpec &spec) {
    const int64_t count = spec.getBytes(extent) / getStorageBytes(spec.type);
    return memory.emplace_back(getDeviceBytes(spec.type, count), device).data();
  };
  for (size_t index = 0; index < argumentSpecs.size(); ++index) {
    const TensorSpec &spec = argumentSpecs[index];
    // A plan does not say which arguments are codes and which are scales. Guess
    // that codes have the same last dimension, K, as the first argument.
    const bool areCodes = !spec.shape.empty() &&
                          !argumentSpecs[0].shape.empty() &&
                          spec.shape.back() == argumentSpecs[0].shape.back();
    HostTensor host =
        makeRandom(spec.type, spec.getShape(extent),
                   isSequence && !isFloat(spec.type) ? Role::Tokens
                   : areCodes                        ? Role::Codes
                                                     : Role::Scales,
                   options.seed * 1000 + index);
    arguments.push_back(program.isWeight(index) ? nullptr : allocate(spec));
    if (program.isWeight(index))
      weights.push_back(std::move(host));
    else
      device->upload(spec.type,
                     std::ssize(host.data) / getStorageBytes(spec.type),
                     host.data.data(), arguments.back());
  }
  for (const TensorSpec &spec : resultSpecs)
    results.push_back(allocate(spec));
}

static std::vector<SlTensor> viewWeights(Tensors &tensors,
                                         const Program &program) {
  auto isSame = [](const TensorSpec &a, const TensorSpec &b) {
    return a.type == b.type && a.shape == b.shape;
  };
  if (!std::ranges::equal(program.arguments, tensors.argumentSpecs, isSame) ||
      !std::ranges::equal(program.results, tensors.resultSpecs, isSame))
    fail("its arguments and results are not those of the first plan");
  std::vector<SlTensor> views;
  views.reserve(tensors.weights.size());
  for (HostTensor &weight : tensors.weights)
    views.push_back({SlElementType(weight.type), weight.shape.size(),
                     weight.shape.data(), weight.data.data()});
  return views;
}

PlanContestant::PlanContestant(const std::shared_ptr<GpuDevice> &gpu,
                               const std::shared_ptr<const Program> &program,
                               Tensors &tensors, const RaceOptions &options)
    : device(*gpu), tensors(tensors), options(options),
      model(program, viewWeights(tensors, *program),
            {std::make_shared<ThreadPool>(0), "", gpu, options.weightsPath}),
      plan(*model.program->stored),
      arena(model.executable->getArenaBytes(), gpu) {
  const bool isSequence = plan.max_context > 0;
  if (options.extent < 1 ||
      (plan.max_extent > 0 && options.extent > plan.max_extent))
    fail("a call's extent must be from 1 to ", plan.max_extent, ", not ",
         options.extent);
  if (options.depth < 0 ||
      options.depth > (isSequence ? plan.max_context - options.extent : 0))
    fail("a call cannot follow ", options.depth,
         " tokens, as the context holds ", plan.max_context);

  const int64_t cacheBytes = isSequence ? plan.state_bytes / plan.max_context *
                                              (options.depth + options.extent)
                                        : 0;
  copies.resize(countCopies(device, plan.weights_bytes + cacheBytes));
  std::vector<uint8_t> packed(copies.size() > 1 ? plan.weights_bytes : 0);
  device.download(ElementType::U8, std::ssize(packed), model.weights.data(),
                  packed.data());
  for (Copy &copy : copies) {
    const bool isFirst = &copy == copies.data();
    copy.weights = Memory(isFirst ? 0 : plan.weights_bytes, gpu);
    if (!isFirst)
      device.upload(ElementType::U8, std::ssize(packed), packed.data(),
                    copy.weights.data());
    copy.state = Memory(plan.state_bytes, gpu);
    copy.queue = isFirst || isSequence ? model.executable->createQueue()
                                       : copies[0].queue;
    for (int64_t held = 0; held < options.depth; held += plan.max_extent)
      copy.queue->run(
          getFrame(copy, std::min(plan.max_extent, options.depth - held)),
          plan.state_commands);
    copy.queue->wait();
  }
}

Frame PlanContestant::getFrame(const Copy &copy, int64_t extent) const {
  return {.arguments = tensors.arguments,
          .results = tensors.results,
          .weights =
              copy.weights.data() ? copy.weights.data() : model.weights.data(),
          .arena = arena.data(),
          .state = copy.state.data(),
          .extent = plan.max_extent > 0 ? extent : 0,
          .pointers = {},
          .device = &device};
}

void PlanContestant::queue(int copy, void *stream) {
  Queue &queue = *copies[copy].queue;
  queue.setStream(stream);
  queue.run(getFrame(copies[copy], options.extent), plan.call->commands.size());
  queue.setStream(nullptr);
}

void PlanContestant::reset() {
  if (plan.max_context > 0)
    for (Copy &copy : copies)
      copy.queue->setPosition(options.depth);
}

std::vector<HostTensor> PlanContestant::computeResults() {
  std::vector<HostTensor> results;
  results.reserve(tensors.resultSpecs.size());
  for (const TensorSpec &spec : tensors.resultSpecs)
    results.push_back(
        {spec.type, spec.getShape(options.extent),
         std::vector<uint8_t>(spec.getBytes(options.extent), 0xFF)});
  auto count = [](const HostTensor &tensor) {
    return std::ssize(tensor.data) / getStorageBytes(tensor.type);
  };
  for (size_t index = 0; index < results.size(); ++index)
    device.upload(results[index].type, count(results[index]),
                  results[index].data.data(), tensors.results[index]);
  // Run the last copy, which also checks that the weights were copied
  // correctly.
  queue(getNumCopies() - 1, nullptr);
  copies.back().queue->wait();
  for (size_t index = 0; index < results.size(); ++index)
    device.download(results[index].type, count(results[index]),
                    tensors.results[index], results[index].data.data());
  return results;
}

/// Describes the first element that is out of tolerance, if any. Summing in
/// another order errs by far less than the tolerance, and dropping one block of
/// K by far more.
static std::optional<std::string> findDifference(const HostTensor &got,
                                                 const HostTensor &expected) {
  const int width = getStorageBytes(got.type);
  const int64_t count = std::ssize(got.data) / width;
  auto read = [&](const HostTensor &tensor, int64_t at) {
    return decode(tensor.type, loadCode(tensor.data.data(), at, width));
  };
  double squares = 0;
  for (int64_t at = 0; at < count; ++at) {
    const double value = read(expected, at);
    if (!std::isfinite(value))
      return "element " + std::to_string(at) + " is not finite";
    squares += value * value;
  }
  const bool isExact = !isFloat(got.type);
  const double absoluteTolerance =
                   isExact ? 0 : 0x1p-8 * std::sqrt(squares / double(count)),
               relativeTolerance = width == 2 && !isExact ? 0x1p-7 : 0;
  for (int64_t at = 0; at < count; ++at) {
    const double a = read(got, at), b = read(expected, at);
    if (!(std::abs(a - b) <=
          absoluteTolerance + relativeTolerance * std::abs(b)))
      return "element " + std::to_string(at) + " is " + std::to_string(a) +
             ", and the first plan's is " + std::to_string(b);
  }
  return std::nullopt;
}

namespace {
/// Loads each entrant, and admits a plan to the race only if its results match
/// the first plan's.
class Referee {
public:
  Referee(std::shared_ptr<GpuDevice> device, const RaceOptions &options)
      : device(std::move(device)), options(options) {}

  /// Null, with the `status` and `reason` in `record`, if it is not admitted.
  std::unique_ptr<Contestant> admit(const Entrant &entrant, Json &record) {
    const bool isFirst = !tensors;
    try {
      return entrant.createPeer ? startPeer(entrant)
                                : startPlan(entrant, record);
    } catch (const Error &error) {
      if (isFirst || !isDeviceUsable())
        fail(entrant.name, ": ", error.what());
      record["status"] = "unsupported";
      record["reason"] = error.what();
      return nullptr;
    }
  }

private:
  bool isDeviceUsable() {
    try {
      device->synchronize(nullptr);
      return true;
    } catch (const Error &) {
      return false;
    }
  }

  std::unique_ptr<Contestant> startPeer(const Entrant &entrant) {
    std::unique_ptr<Contestant> peer = entrant.createPeer();
    peer->queue(0, nullptr);
    device->synchronize(nullptr);
    return peer;
  }

  std::unique_ptr<Contestant> startPlan(const Entrant &entrant, Json &record) {
    auto program = std::make_shared<const Program>(readFile(entrant.path),
                                                   getFolder(entrant.path));
    const bool isFirst = !tensors;
    if (isFirst)
      tensors.emplace(device, *program, options);
    auto contestant =
        std::make_unique<PlanContestant>(device, program, *tensors, options);
    std::optional<std::string> fault;
    try {
      const std::vector<HostTensor> results = contestant->computeResults();
      if (isFirst)
        expected = results;
      for (size_t index = 0; index < results.size() && !fault; ++index)
        fault = findDifference(results[index], expected[index]);
    } catch (const LibraryRefusal &) {
      throw;
    } catch (const Error &error) {
      if (!isDeviceUsable())
        throw;
      fault = error.what();
    }
    if (!fault)
      return contestant;
    if (isFirst)
      fail(*fault);
    record["status"] = "wrong";
    record["reason"] = *fault;
    return nullptr;
  }

  std::shared_ptr<GpuDevice> device;
  const RaceOptions &options;
  std::optional<Tensors> tensors;
  std::vector<HostTensor> expected;
};
} // namespace

std::string timing::racePlans(const std::shared_ptr<GpuDevice> &device,
                              std::span<const Entrant> entrants,
                              const RaceOptions &options) {
  Referee referee(device, options);
  Json records = Json::array();
  std::vector<std::unique_ptr<Contestant>> owned;
  std::vector<Contestant *> admitted;
  for (const Entrant &entrant : entrants) {
    records.push_back({{"name", entrant.name}, {"status", "ok"}});
    if (owned.emplace_back(referee.admit(entrant, records.back())))
      admitted.push_back(owned.back().get());
  }

  const std::vector<Times> times = race(*device, admitted, options.rounds);
  for (size_t index = 0, next = 0; index < owned.size(); ++index) {
    if (!owned[index])
      continue;
    const auto [median, least, most] = times[next++];
    records[index].update({{"us", median},
                           {"least_us", least},
                           {"most_us", most},
                           {"copies", owned[index]->getNumCopies()}});
  }
  return Json({{"device", device->getName()},
               {"chip", device->getTarget()},
               {"simulated", device->isSimulated()},
               {"entrants", std::move(records)}})
      .dump(-1, ' ', false, Json::error_handler_t::replace);
}
