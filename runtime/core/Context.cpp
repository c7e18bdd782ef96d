//===- Context.cpp - Running one call at a time ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A call checks its tensors, and then runs the plan's commands: on the CPU
// directly, and on a GPU through a Queue.
//
// A graph's commands run once for each call. A language model's run once for
// each chunk of up to `max_extent` tokens. If its plan has a `batch`, a Batcher
// fills each such run with tokens from several sequences.
//
//===----------------------------------------------------------------------===//

#include "core/Context.h"
#include "core/Sequencer.h"
#include "support/Error.h"
#include "support/FloatEnvironment.h"
#include "weights/Fingerprint.h"

#include <chrono>
#include <cstring>
#include <numeric>

using namespace scaleloom;

Context::Context(const Model &model, Phase phase,
                 std::shared_ptr<ThreadPool> pool)
    : model(model), program(*model.program),
      list(phase == Phase::Load ? program.load : program.call),
      storedList(phase == Phase::Load ? *program.stored->load
                                      : *program.stored->call),
      pool(std::move(pool)), shapes(program, phase == Phase::Load),
      arguments(program.arguments.size()),
      results(phase == Phase::Load ? 0 : program.results.size()),
      pointers(plan::kMaxProducts * plan::kMaxTileBuffers),
      arena(list.arenaBytes),
      scratch(list.scratch.getTotal(this->pool->getNumThreads())),
      registers(storedList.registers),
      maxContext(phase == Phase::Call ? program.stored->max_context : 0) {
  if (maxContext > 0)
    state =
        Memory(program.stored->state_bytes, model.device, Memory::Use::Sparse);
  if (phase == Phase::Call && model.executable) {
    arena = Memory(model.executable->getArenaBytes(), model.device);
    queue = model.executable->createQueue();
  }
  const plan::BatchT *batch = program.stored->batch.get();
  if (phase == Phase::Load || !batch)
    return;
  sequences = std::make_unique<Sequences>(
      *program.stored, [queue = queue.get(), start = state.data()](
                           int64_t to, int64_t from, int64_t bytes) {
        if (queue)
          queue->copy(start + to, start + from, bytes);
        else
          std::memcpy(start + to, start + from, bytes);
      });
  batcher = std::make_unique<Batcher>(*program.stored, *sequences);
  boundSteps.resize(batch->sequences);
  if (queue)
    boundTokens =
        Memory(batch->sequences * maxContext * 4, nullptr, Memory::Use::Sparse);
}

void Context::checkTokens(int64_t count) const {
  if (count == 0)
    fail("the prompt is empty; give at least one token");
  if (!sequences && count > maxContext - position)
    fail(count, count == 1 ? " token does" : " tokens do",
         " not fit the context, which holds ", maxContext, " and has ",
         maxContext - position, " left; compile with a larger --max-context");
}

void Context::bind(std::span<const SlTensor> inputs,
                   const std::span<const SlTensor> *outputs) {
  shapes.setInputs(inputs);
  if (maxContext > 0)
    checkTokens(shapes.getExtent());
  if (outputs && !(results.empty() && outputs->empty()))
    shapes.checkOutputs(*outputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const size_t argument = shapes.getInputIndices()[index];
    arguments[argument] = checkData("argument", argument,
                                    program.arguments[argument], inputs[index]);
  }
  for (size_t index = 0; index < results.size(); ++index)
    results[index] = outputs
                         ? checkData("result", index, program.results[index],
                                     (*outputs)[index])
                         : nullptr;
  if (outputs)
    checkOverlap(inputs, *outputs);
}

/// On a GPU we hash only a language model's tokens, since downloading other
/// tensors would cost too much.
uint64_t Context::hashInputs(std::span<const SlTensor> inputs) const {
  uint64_t hash = 0;
  for (const SlTensor &input : inputs) {
    const auto *data = static_cast<const uint8_t *>(input.data);
    const int64_t bytes = getBytes(input);
    if (!queue) {
      hash = hashBytes(data, bytes, hash);
    } else if (maxContext > 0 && input.type == SL_I32 &&
               !queue->isCapturing()) {
      queue->settle();
      std::array<uint8_t, 4096> part;
      for (int64_t done = 0, size; done < bytes; done += size) {
        size = std::min(bytes - done, std::ssize(part));
        model.device->download(ElementType::U8, size, data + done, part.data());
        hash = hashBytes(part.data(), size, hash);
      }
    }
  }
  return hash;
}

std::unique_lock<std::mutex> Context::beginCall(auto check, auto hash) {
  if (!model.ranks || &list == &program.load) {
    check();
    return {};
  }
  uint64_t next = 0;
  std::unique_lock lock = model.ranks->beginCall([&] {
    check();
    // On a GPU, a call that is profiled or captured replays no graph.
    const uint64_t facts[] = {history, uint64_t(position), queue && profiler,
                              queue && queue->isCapturing()};
    return next = hashBytes(facts, sizeof facts, hash());
  });
  history = maxContext > 0 ? next : 0;
  return lock;
}

int64_t Context::getBytes(const TensorSpec &spec, int64_t extent) const {
  int64_t bytes = spec.getBytes(extent);
  return queue ? getDeviceBytes(spec.type, bytes / getStorageBytes(spec.type))
               : bytes;
}

int64_t Context::getBytes(const SlTensor &tensor) const {
  const auto type = ElementType(tensor.type);
  const int64_t count = std::accumulate(
      tensor.shape, tensor.shape + tensor.rank, int64_t(1), std::multiplies());
  return queue ? getDeviceBytes(type, count) : count * getStorageBytes(type);
}

uint8_t *Context::checkData(const char *role, size_t index,
                            const TensorSpec &spec,
                            const SlTensor &tensor) const {
  auto *data = static_cast<uint8_t *>(tensor.data);
  const auto address = reinterpret_cast<uintptr_t>(data);
  const bool isEmpty = getBytes(tensor) == 0;
  if (!data && !isEmpty)
    fail(role, " ", index, " has no data");
  if (address % getStorageBytes(spec.type) != 0)
    fail(role, " ", index, " is not aligned for ", getName(spec.type));
  if (!queue || isEmpty)
    return data;
  // Check what would make a kernel fault, since that breaks the GPU's context
  // for the whole process. Kernels need 16 bytes of alignment, except that a
  // language model's tensors may start at any token.
  const int64_t alignment = std::gcd(16, maxContext ? getBytes(spec, 1) : 0);
  if (address % alignment != 0)
    fail(role, " ", index, " is not aligned to ", alignment, " bytes");
  if (!model.device->canReach(data))
    fail(role, " ", index, " is not in memory that the GPU can reach");
  return data;
}

void Context::prepare(int64_t extent) {
  if (extent < 0 || extent > program.getMaxExtent())
    fail("the dynamic extent must be from 0 to ", program.getMaxExtent(),
         ", not ", extent);
  if (queue && program.extents.empty())
    queue->prepare(std::min(extent, program.stored->max_extent));
}

void Context::checkOverlap(std::span<const SlTensor> inputs,
                           std::span<const SlTensor> outputs) const {
  auto overlap = [&](const SlTensor &a, const SlTensor &b) {
    const auto first = reinterpret_cast<uintptr_t>(a.data),
               second = reinterpret_cast<uintptr_t>(b.data);
    return std::max(first, second) <
           std::min<uintptr_t>(first + getBytes(a), second + getBytes(b));
  };
  for (size_t index = 0; index < outputs.size(); ++index) {
    for (size_t input = 0; input < inputs.size(); ++input)
      if (overlap(outputs[index], inputs[input]))
        fail("result ", index, " overlaps argument ",
             shapes.getInputIndices()[input]);
    for (size_t earlier = 0; earlier < index; ++earlier)
      if (overlap(outputs[index], outputs[earlier]))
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
  if (frame.ranks && &list == &program.call)
    frame.ranks->requireSameRun(frame, numCommands);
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
  Sequencer sequencer(storedList, numCommands, frame);
  while (const std::optional<size_t> next = sequencer.advance()) {
    const size_t index = *next;
    int64_t begin = profiler ? getNanoseconds() : 0;
    list.commands[index]->run(frame.at(*storedList.commands[index]), workspace);
    if (profiler)
      report(index, begin, getNanoseconds());
  }
}

Frame Context::createFrame(const Checkpoint *checkpoint) {
  interrupts.clear();
  return {.arguments = arguments,
          .results = results,
          .constants = program.stored->constants.data(),
          .weights = model.weights.data(),
          .arena = arena.data(),
          .state = state.data(),
          .extent = shapes.getExtent(),
          .sizes = shapes.getSizes(),
          .pointers = pointers,
          .device = model.device.get(),
          .checkpoint = checkpoint,
          .registers = registers,
          .interrupts = &interrupts,
          .ranks = model.ranks.get()};
}

void Context::execute(size_t numCommands, const Checkpoint *checkpoint) {
  const int64_t extent = shapes.getExtent();
  FloatEnvironment environment;
  Frame frame = createFrame(checkpoint);
  for (size_t index = 0; index < list.commands.size(); ++index)
    if (list.commands[index])
      list.commands[index]->check(frame.at(*storedList.commands[index]));
  if (maxContext == 0)
    return runCommands(frame, numCommands);

  for (int64_t left = extent; left > 0; left -= frame.extent) {
    frame.extent = std::min(left, program.stored->max_extent);
    const auto count = int32_t(frame.extent);
    const plan::Segment segment = {
        0, int32_t(position + extent - left), count, 0, count - 1, 0};
    frame.segments = {&segment, 1};
    runCommands(frame, numCommands);
    for (size_t argument : shapes.getInputIndices())
      arguments[argument] +=
          getBytes(program.arguments[argument], frame.extent);
    for (size_t index = 0; index < results.size() && results[index]; ++index)
      results[index] += getBytes(program.results[index], frame.extent);
  }
  position += extent;
}

Sequences &Context::getSequences() const {
  if (!sequences)
    fail(maxContext ? "the plan runs one sequence; compile with --max-sequences"
                    : "the plan keeps no state, so it has no sequences");
  return *sequences;
}

void Context::runBatch() {
  FloatEnvironment environment;
  Frame frame = createFrame(nullptr);
  uint8_t *logits = results[0];
  while (batcher->takeRun()) {
    const int64_t wanted = batcher->wantedRows;
    const int64_t sizes[] = {batcher->rows, wanted ? wanted : batcher->rows};
    frame.extent = batcher->rows;
    frame.sizes = sizes;
    results[0] = wanted ? logits : nullptr;
    frame.table = &batcher->getTable();
    frame.segments = {frame.table->getSegments(),
                      size_t(frame.table->numSegments)};
    const std::span<int32_t> words = batcher->getWords();
    try {
      arguments[shapes.getInputIndices()[0]] =
          (queue ? queue->setTable(words)
                 : reinterpret_cast<uint8_t *>(words.data())) +
          sizeof(plan::CallTable);
      runCommands(frame, wanted ? storedList.commands.size()
                                : program.stored->state_commands);
    } catch (const Error &error) {
      sequences->clear();
      fail(error.what(),
           "; the call stopped midway, so every sequence is now empty");
    }
    logits += getBytes(program.results[0], wanted);
  }
}

void Context::advance(std::span<const SlSequenceStep> steps,
                      const SlTensor *logits) {
  int64_t rows = 0;
  auto check = [&] {
    getSequences();
    results[0] = nullptr;
    if (logits) {
      const TensorSpec &spec = program.results[0];
      ShapeChecker checker(kMaxExtent);
      checkTypeAndShape("result", 0, spec.type, spec.shape, *logits, checker);
      rows = checker.getExtent();
      results[0] = checkData("result", 0, spec, *logits);
    }
  };
  const auto lock = beginCall(check, [&] {
    sequences->checkRoom(steps);
    uint64_t hash = rows;
    for (const SlSequenceStep &step : steps) {
      const int64_t facts[] = {step.sequence, step.logits,
                               sequences->getPosition(step.sequence)};
      hash = hashBytes(step.tokens, step.tokens ? 4 * step.numTokens : 0,
                       hashBytes(facts, sizeof facts, hash));
    }
    return hash;
  });
  if (queue)
    queue->settle();
  batcher->start(steps, rows);
  runBatch();
}

void Context::advanceBound(SlLogits logits) {
  const int64_t count = std::max<int64_t>(shapes.getSequences(), 1),
                length = shapes.getExtent();
  const uint8_t *given = arguments[shapes.getInputIndices()[0]];
  const auto *tokens =
      reinterpret_cast<const int32_t *>(queue ? boundTokens.data() : given);
  const auto steps = std::span(boundSteps).first(count);
  for (int64_t index = 0; index < count; ++index)
    steps[index] = {index, nullptr, size_t(length), logits};
  sequences->checkRoom(steps);
  for (SlSequenceStep &step : steps)
    step.tokens = tokens + step.sequence * length;
  if (queue) {
    queue->settle();
    model.device->download(ElementType::I32, count * length, given,
                           boundTokens.data());
  }
  batcher->start(steps, logits == SL_LOGITS_ALL ? count * length : 0);
  runBatch();
}

void Context::run(std::span<const SlTensor> inputs,
                  std::span<const SlTensor> outputs,
                  const Checkpoint *checkpoint) {
  const auto lock = beginCall([&] { bind(inputs, &outputs); },
                              [&] { return hashInputs(inputs); });
  if (sequences)
    return advanceBound(SL_LOGITS_ALL);
  execute(storedList.commands.size(), checkpoint);
}

void Context::feed(std::span<const SlTensor> inputs) {
  if (maxContext == 0)
    fail("the plan keeps no state, so there is nothing to feed");
  const auto lock = beginCall([&] { bind(inputs, nullptr); },
                              [&] { return ~hashInputs(inputs); });
  if (sequences)
    return advanceBound(SL_LOGITS_NONE);
  execute(program.stored->state_commands, nullptr);
}

int64_t Context::getPosition() const {
  return sequences ? sequences->getPosition(0) : position;
}

void Context::rewind(int64_t earlier) {
  if (sequences)
    return sequences->rewind(0, earlier);
  if (earlier < 0 || earlier > position)
    fail("cannot rewind to token ", earlier, ": the context holds ", position);
  if (program.stored->is_recurrent && earlier != 0 && earlier != position)
    fail("cannot rewind to token ", earlier,
         ": the model has recurrent layers, whose state "
         "sums up all ",
         position, " tokens; rewind to 0, and give the earlier ones again");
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
  } catch (const ReportedFault &fault) {
    // The host has checked the tokens, so this is an index that was computed.
    if (sequences) {
      sequences->clear();
      fail(fault.what(), "; every sequence is now empty");
    }
    if (!program.stored->is_recurrent || settledPosition == 0) {
      rewind(settledPosition);
      throw;
    }
    rewind(0);
    fail(fault.what(),
         "; that has spoiled the state of the model's recurrent layers, "
         "so the context is now empty");
  }
  position = settledPosition = queue->getPosition();
}

void Context::setProfiler(SlProfiler function, void *user) {
  profiler = function;
  profilerUser = user;
}
