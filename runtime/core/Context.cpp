//===- Context.cpp - Running one call at a time ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Context.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"

#include <chrono>
#include <numeric>

using namespace scaleloom;

Context::Context(const Model &model, Phase phase,
                 std::shared_ptr<ThreadPool> pool)
    : model(model), program(*model.program),
      list(phase == Phase::Load ? program.load : program.call),
      pool(std::move(pool)), arguments(program.arguments.size()),
      results(phase == Phase::Load ? 0 : program.results.size()),
      pointers(plan::kMaxProducts * plan::kMaxTileBuffers),
      arena(list.arenaBytes),
      scratch(list.scratch.getTotal(this->pool->getNumThreads())),
      maxContext(phase == Phase::Call ? program.stored->max_context : 0) {
  if (maxContext > 0)
    state =
        Memory(program.stored->state_bytes, model.device, Memory::Use::Sparse);
  if (phase == Phase::Call && model.executable) {
    arena = Memory(model.executable->getArenaBytes(), model.device);
    queue = model.executable->createQueue();
  }
  for (size_t index = 0; index < arguments.size(); ++index)
    if (program.isWeight(index) == (phase == Phase::Load))
      inputIndices.push_back(index);
}

static uint8_t *checkTensor(const char *role, size_t index,
                            const TensorSpec &spec, const SlTensor &tensor,
                            ShapeChecker &shapes) {
  try {
    if (int(tensor.type) != int(spec.type))
      fail("must have element type ", getName(spec.type));
    if (tensor.rank > 0 && !tensor.shape)
      fail("has no shape");
    shapes.check(spec.shape, {tensor.shape, tensor.rank});
    if (!tensor.data && spec.getBytes(shapes.getExtent()) > 0)
      fail("has no data");
    if (reinterpret_cast<uintptr_t>(tensor.data) % getStorageBytes(spec.type))
      fail("is not aligned for ", getName(spec.type));
  } catch (const Error &error) {
    fail(role, " ", index, " ", error.what());
  }
  return static_cast<uint8_t *>(tensor.data);
}

void Context::checkTokens(int64_t count) const {
  if (count == 0)
    fail("the prompt is empty; give at least one token");
  if (count > maxContext - position)
    fail(count, count == 1 ? " token does" : " tokens do",
         " not fit the context, which holds ", maxContext, " and has ",
         maxContext - position, " left; compile with a larger --max-context");
}

int64_t Context::bind(std::span<const SlTensor> inputs,
                      const std::span<const SlTensor> *outputs) {
  ShapeChecker shapes(maxContext ? INT64_MAX : program.stored->max_extent);
  if (inputs.size() != inputIndices.size())
    fail("the plan takes ", inputIndices.size(),
         &list == &program.load ? " weights" : " inputs beside its weights",
         ", but got ", inputs.size());
  if (outputs && outputs->size() != results.size())
    fail("the plan has ", results.size(), " results, but got ", outputs->size(),
         " outputs");
  for (size_t index = 0; index < inputs.size(); ++index) {
    size_t argument = inputIndices[index];
    arguments[argument] =
        checkTensor("argument", argument, program.arguments[argument],
                    inputs[index], shapes);
  }
  if (maxContext > 0)
    checkTokens(shapes.getExtent());
  for (size_t index = 0; index < results.size(); ++index)
    results[index] = outputs
                         ? checkTensor("result", index, program.results[index],
                                       (*outputs)[index], shapes)
                         : nullptr;
  if (outputs)
    checkOverlap(shapes.getExtent());
  if (queue)
    checkDevicePointers(shapes.getExtent());
  return shapes.getExtent();
}

int64_t Context::getBytes(const TensorSpec &spec, int64_t extent) const {
  int64_t bytes = spec.getBytes(extent);
  return queue ? getDeviceBytes(spec.type, bytes / getStorageBytes(spec.type))
               : bytes;
}

void Context::checkDevicePointers(int64_t extent) const {
  auto check = [&](const char *role, size_t index, const TensorSpec &spec,
                   const uint8_t *data) {
    if (!data || getBytes(spec, extent) == 0)
      return;
    // A kernel that faults would spoil the GPU's context for the whole process.
    // A sequence may be given from any of its tokens on.
    const int64_t alignment = std::gcd(16, maxContext ? getBytes(spec, 1) : 0);
    if (reinterpret_cast<uintptr_t>(data) % alignment != 0)
      fail(role, " ", index, " is not aligned to ", alignment, " bytes");
    if (!model.device->canReach(data))
      fail(role, " ", index, " is not in memory that the GPU can reach");
  };
  for (size_t argument : inputIndices)
    check("argument", argument, program.arguments[argument],
          arguments[argument]);
  for (size_t index = 0; index < results.size(); ++index)
    check("result", index, program.results[index], results[index]);
}

void Context::prepare(int64_t extent) {
  if (extent < 0 || extent > program.getMaxExtent())
    fail("the dynamic extent must be from 0 to ", program.getMaxExtent(),
         ", not ", extent);
  if (queue)
    queue->prepare(std::min(extent, program.stored->max_extent));
}

void Context::checkOverlap(int64_t extent) const {
  for (size_t index = 0; index < results.size(); ++index) {
    auto begin = reinterpret_cast<uintptr_t>(results[index]);
    uintptr_t end = begin + getBytes(program.results[index], extent);
    auto overlaps = [&](const uint8_t *data, const TensorSpec &spec) {
      auto other = reinterpret_cast<uintptr_t>(data);
      return std::max(begin, other) <
             std::min<uintptr_t>(end, other + getBytes(spec, extent));
    };
    for (size_t argument : inputIndices)
      if (overlaps(arguments[argument], program.arguments[argument]))
        fail("result ", index, " overlaps argument ", argument);
    for (size_t earlier = 0; earlier < index; ++earlier)
      if (overlaps(results[earlier], program.results[earlier]))
        fail("result ", index, " overlaps result ", earlier);
  }
}

static int64_t getNanoseconds() {
  return std::chrono::nanoseconds(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

void Context::report(size_t command, int64_t begin, int64_t end) const {
  const SlCommandTime time = {
      command, program.stored->call->commands[command]->label.c_str(), begin,
      end};
  profiler(profilerUser, &time);
}

void Context::runCommands(const Frame &frame, size_t numCommands) {
  if (queue && profiler) {
    const int64_t start = getNanoseconds();
    for (const CommandSpan &span : queue->profile(frame, numCommands))
      report(span.command, start + span.begin, start + span.end);
    return;
  }
  if (queue)
    return queue->run(frame, numCommands);
  cpu::Workspace workspace = {*pool, model.kernels, list.scratch,
                              scratch.data()};
  for (size_t index = 0; index < numCommands; ++index) {
    int64_t begin = profiler ? getNanoseconds() : 0;
    list.commands[index]->run(frame, workspace);
    if (profiler)
      report(index, begin, getNanoseconds());
  }
}

void Context::execute(int64_t extent, size_t numCommands,
                      const Checkpoint *checkpoint) {
  FloatEnvironment environment;
  Frame frame = {.arguments = arguments,
                 .results = results,
                 .constants = program.stored->constants.data(),
                 .weights = model.weights.data(),
                 .arena = arena.data(),
                 .state = state.data(),
                 .extent = extent,
                 .position = position,
                 .pointers = pointers,
                 .device = model.device.get(),
                 .checkpoint = checkpoint};
  for (const std::unique_ptr<Command> &command : list.commands)
    command->check(frame);
  if (maxContext == 0)
    return runCommands(frame, numCommands);

  for (int64_t left = extent; left > 0; left -= frame.extent) {
    frame.extent = std::min(left, program.stored->max_extent);
    runCommands(frame, numCommands);
    frame.position += frame.extent;
    for (size_t argument : inputIndices)
      arguments[argument] +=
          getBytes(program.arguments[argument], frame.extent);
    for (size_t index = 0; index < results.size() && results[index]; ++index)
      results[index] += getBytes(program.results[index], frame.extent);
  }
  position = frame.position;
}

void Context::run(std::span<const SlTensor> inputs,
                  std::span<const SlTensor> outputs,
                  const Checkpoint *checkpoint) {
  execute(bind(inputs, &outputs),
          queue ? program.stored->call->commands.size() : list.commands.size(),
          checkpoint);
}

void Context::feed(std::span<const SlTensor> inputs) {
  if (maxContext == 0)
    fail("the plan keeps no state, so there is nothing to feed");
  execute(bind(inputs, nullptr), program.stored->state_commands, nullptr);
}

void Context::rewind(int64_t earlier) {
  if (earlier < 0 || earlier > position)
    fail("cannot rewind to token ", earlier, ": the context holds ", position);
  if (queue && maxContext > 0)
    queue->setPosition(earlier);
  position = earlier;
  settledPosition = std::min(settledPosition, earlier);
}

void Context::wait() {
  if (!queue)
    return;
  try {
    queue->wait();
  } catch (const ReportedFault &) {
    rewind(settledPosition);
    throw;
  }
  position = settledPosition = queue->getPosition();
}

void Context::setProfiler(SlProfiler function, void *user) {
  profiler = function;
  profilerUser = user;
}
