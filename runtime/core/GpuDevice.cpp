//===- GpuDevice.cpp - A plan's call list on a GPU ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Runs a plan's commands on any GpuDevice. A GpuExecutable holds what a model's
// contexts share, and a GpuQueue is one context's stream.
//
// A dot that calls cuDNN may have a backup: commands that compute the same
// result with our own kernels. Both have the same `attempt` number. Once cuDNN
// has refused a dot at some extent, the backup runs for that extent.
//
//===----------------------------------------------------------------------===//

#include "core/GpuDevice.h"

#include "core/Batcher.h"
#include "core/Interrupts.h"
#include "core/Operand.h"
#include "core/Ranks.h"
#include "core/ReplayQueue.h"
#include "core/Sequencer.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <set>
#include <utility>

using namespace scaleloom;
using plan::DeviceStatus;
using plan::LaunchArguments;

static bool runsAt(const plan::CommandT &command, const Frame &frame) {
  const int64_t extent = frame.getSize(command.limited_size);
  return extent >= command.min_extent &&
         extent <= command.max_extent.value_or(extent);
}

static void checkLaunch(const plan::LaunchT &launch) {
  bool isValid =
      launch.buffers.size() <= LaunchArguments::kMaxBuffers &&
      launch.tensor_maps.size() <= LaunchArguments::kMaxTensorMaps &&
      launch.shape.size() == launch.tile.size() &&
      std::ranges::all_of(launch.tile, [](int64_t size) { return size > 0; });
  for (const auto &map : launch.tensor_maps)
    isValid &=
        size_t(map->buffer) < launch.buffers.size() &&
        (map->code_bits == 4 || map->code_bits == 6 || map->code_bits == 8);
  if (!isValid)
    requireValid("a launch has the wrong buffers or tiles");
  requireValidTile(launch.tile);
}

static int64_t countBlocks(const plan::LaunchT &launch, int64_t extent) {
  int64_t count = 1;
  for (size_t dim = 0; dim < launch.shape.size(); ++dim)
    count *= divideCeil(launch.shape[dim] == plan::kDynamic ? extent
                                                            : launch.shape[dim],
                        launch.tile[dim]);
  if (launch.max_blocks > 0)
    return std::clamp<int64_t>(count, 1, launch.max_blocks);
  if (count > INT32_MAX)
    fail("a kernel needs ", count,
         " blocks, which is more than a GPU can launch");
  return count;
}

namespace {

class GpuExecutable final : public Executable {
public:
  GpuExecutable(GpuDevice &device, const plan::PlanT &plan)
      : device(device), plan(plan) {
    bool usesLibrary = false;
    for (const auto &command : plan.call->commands) {
      if (const plan::LaunchT *launch = command->action.AsLaunch()) {
        checkLaunch(*launch);
        needsStatus |= !launch->fault.empty() || launch->counts;
        if (!kernels)
          kernels = device.loadKernels(plan);
      } else if (command->action.AsCudnnMatmul()) {
        usesLibrary = true;
        needsLibrary |= !hasBackup(*command);
      } else if (isControl(*command)) {
        readsBack |= readsDevice(*command);
      } else if (!command->action.AsCopy() &&
                 !(command->action.AsCollective() && plan.ranks > 1)) {
        requireValid("it holds a command that a GPU cannot run");
      }
    }
    if (usesLibrary)
      tryLibrary(!needsLibrary, [&] { library = device.loadCudnn(plan); });
  }

  int64_t getArenaBytes() const override {
    return library ? library->getArenaBytes() : plan.call->arena_bytes;
  }
  std::unique_ptr<Queue> createQueue() const override;

  const char *takeWarning() const override {
    std::scoped_lock lock(mutex);
    return numTaken < warnings.size() ? warnings[numTaken++].c_str() : nullptr;
  }

  /// Records a warning, unless an earlier one has the same text before its
  /// colon.
  void warn(const std::string &text) const {
    std::scoped_lock lock(mutex);
    const std::string kind = text.substr(0, text.find(':'));
    if (std::ranges::none_of(warnings, [&](const std::string &earlier) {
          return earlier.starts_with(kind);
        }))
      warnings.push_back(text);
  }

  /// Runs `action`, and returns whether it succeeded. With `hasBackup`, a
  /// `Failure` becomes a warning; without, it is rethrown.
  template <typename Failure = Error>
  bool tryLibrary(bool hasBackup, auto action) const {
    try {
      action();
      return true;
    } catch (const Failure &failure) {
      if (!hasBackup)
        throw;
      warn(std::string("falling back from cuDNN to our own kernels: ") +
           failure.what());
      return false;
    }
  }

  GpuDevice &device;
  const plan::PlanT &plan;
  std::unique_ptr<KernelModule> kernels;
  std::unique_ptr<Library> library;
  bool needsStatus = plan.max_context > 0;
  bool needsLibrary = false;
  /// Whether the host must read a condition or an index from the device during
  /// a call, to know what to queue next.
  bool readsBack = false;

private:
  mutable std::mutex mutex;
  mutable std::deque<std::string> warnings;
  mutable size_t numTaken = 0;
};

class GpuQueue final : public CommandQueue {
public:
  explicit GpuQueue(const GpuExecutable &executable)
      : executable(executable), device(executable.device),
        kernels(executable.kernels.get()),
        commands(executable.plan.call->commands),
        status(executable.needsStatus
                   ? device.allocate(int64_t(sizeof(DeviceStatus)) +
                                     Batcher::getMaxTableBytes(executable.plan))
                   : nullptr,
               {&device}) {
    if (executable.library)
      executable.tryLibrary(!executable.needsLibrary, [&] {
        library = executable.library->createCalls();
      });
    if (executable.plan.extents.empty())
      prepare(executable.plan.max_extent);
    if (status) {
      device.fill(status.get(), 0, sizeof(DeviceStatus) / 4, stream);
      wait();
    }
  }

  void setStream(void *given) override {
    if (library)
      library->setStream(given);
    stream = given;
  }

  void prepare(int64_t extent) override {
    Frame frame;
    frame.extent = extent;
    prepareCall(frame);
  }

  void prepareCall(const Frame &frame) override {
    if (frame.ranks)
      job = &frame.ranks->job;
    for (size_t index = 0; index < commands.size(); ++index) {
      const plan::CommandT &command = *commands[index];
      const int64_t extent = frame.getSize(command.size);
      if (command.action.AsCudnnMatmul() && isChosen(command, frame))
        callLibrary<Error>(command, extent,
                           [&] { library->prepare(index, extent); });
    }
  }

  void run(const Frame &frame, size_t numCommands) override {
    if (executable.readsBack && device.isCapturing(stream))
      fail("a call of this plan cannot be captured: the host must read a "
           "condition or an index that the GPU has, to know what to queue");
    // Prepare every dot first, to find a shape that cuDNN refuses before
    // anything is written.
    prepareCall(frame);
    StreamSequencer sequencer(*this, numCommands, frame);
    while (const std::optional<size_t> index = sequencer.advance())
      runCommand(*index, frame.at(*commands[*index]));
  }

  std::vector<CommandSpan> profile(const Frame &frame,
                                   size_t numCommands) override {
    if (device.isCapturing(stream))
      fail("a call cannot be profiled while its stream is being captured");
    prepareCall(frame);
    std::vector<CommandSpan> spans;
    auto mark = [&] {
      if (events.size() == spans.size())
        events.push_back(device.createEvent());
      events[spans.size()]->record(stream);
    };
    // Create the events ahead, so that this is not timed. Only a loop needs
    // more.
    while (events.size() <= numCommands)
      events.push_back(device.createEvent());
    mark();
    StreamSequencer sequencer(*this, numCommands, frame);
    while (const std::optional<size_t> index = sequencer.advance()) {
      runCommand(*index, frame.at(*commands[*index]));
      spans.push_back({*index, 0, 0});
      mark();
    }
    events[spans.size()]->wait();
    for (size_t at = 0; at < spans.size(); ++at) {
      spans[at].begin = at > 0 ? spans[at - 1].end : 0;
      spans[at].end =
          spans[at].begin + events[at + 1]->getNanosecondsSince(*events[at]);
    }
    return spans;
  }

  Work describe(const Frame &frame, size_t numCommands) const override {
    Work work;
    if (executable.readsBack)
      return work;
    Rehearsal rehearsal(*this, numCommands, frame, work);
    while (const std::optional<size_t> index = rehearsal.advance()) {
      ++work.commands;
      const plan::ActionUnion &action = commands[*index]->action;
      work.usesLibrary |= action.AsCudnnMatmul() || action.AsCollective();
    }
    work.fitsGraph = !rehearsal.isCutShort;
    return work;
  }

  void warn(const std::string &text) const override { executable.warn(text); }

  void wait() override {
    synchronize();
    if (!status)
      return;
    DeviceStatus found;
    device.download(ElementType::U8, offsetof(DeviceStatus, counters),
                    status.get(), reinterpret_cast<uint8_t *>(&found));
    position = found.position;
    if (found.fault == 0)
      return;
    device.fill(status.get() + offsetof(DeviceStatus, fault), 0, 1, stream);
    std::string message =
        commands.at(found.fault - 1)->action.AsLaunch()->fault;
    if (size_t place = message.find("{}"); place != std::string::npos)
      message.replace(place, 2, std::to_string(found.culprit));
    throw ReportedFault(message);
  }

  int64_t getPosition() const override { return position; }
  void setPosition(int64_t given) override {
    device.fill(status.get() + offsetof(DeviceStatus, position), int32_t(given),
                1, stream);
  }

  uint8_t *setTable(std::span<const int32_t> words) override {
    settle();
    uint8_t *table = status.get() + sizeof(DeviceStatus);
    device.write(table, {reinterpret_cast<const uint8_t *>(words.data()),
                         words.size_bytes()});
    return table;
  }
  void copy(uint8_t *target, const uint8_t *source, int64_t bytes) override {
    device.copy(target, source, bytes, stream);
  }
  bool isCapturing() const override { return device.isCapturing(stream); }
  void settle() override {
    if (device.isCapturing(stream))
      fail("a call of a plan with several sequences cannot be captured: the "
           "host chooses its pages");
    synchronize();
  }

private:
  class StreamSequencer : public Sequencer {
  public:
    StreamSequencer(const GpuQueue &queue, size_t end, const Frame &frame)
        : Sequencer(*queue.executable.plan.call, end, frame), queue(queue) {}

  private:
    bool isChosen(const plan::CommandT &command) const override {
      return queue.isChosen(command, frame);
    }

    uint64_t read(const uint8_t *tensor, uint8_t element,
                  uint64_t position) override {
      const auto type = ElementType(element);
      const int bytes = getStorageBytes(type), bits = getDeviceBits(type),
                perByte = std::max(8 / bits, 1);
      std::array<uint8_t, sizeof(uint64_t)> code = {};
      queue.synchronize();
      queue.device.download(ElementType::U8, bytes,
                            tensor + position / perByte * bytes, code.data());
      return loadCode(code.data(), 0, bytes) >> position % perByte * bits;
    }

    void write(uint8_t *target, uint64_t value, int words) override {
      for (int64_t word = 0; word < words; ++word)
        queue.device.fill(target + 4 * word, int32_t(value >> 32 * word), 1,
                          queue.stream);
    }

    bool mayRepeat() override {
      if (!frame.interrupts || !frame.interrupts->shouldStop())
        return true;
      // Wait first, since the caller may free the tensors once we throw.
      if (!queue.device.isCapturing(queue.stream))
        queue.synchronize();
      throw Interrupted();
    }

    const GpuQueue &queue;
  };

  /// Walks through a call's control flow without queueing anything, to count
  /// its commands. The call must read nothing back from the device.
  class Rehearsal final : public StreamSequencer {
  public:
    Rehearsal(const GpuQueue &queue, size_t end, const Frame &frame,
              const Work &work)
        : StreamSequencer(queue, end, frame), work(work) {}

    bool isCutShort = false;

  private:
    /// A graph unrolls loops, so a call with more iterations or commands than
    /// this is not captured.
    static constexpr size_t kMaxUnrolled = 1 << 14;

    void write(uint8_t *, uint64_t, int) override {}
    bool mayRepeat() override {
      isCutShort = std::max(++rounds, work.commands) > kMaxUnrolled;
      return !isCutShort;
    }

    const Work &work;
    size_t rounds = 0;
  };

  /// Waiting for a stream that holds a collective also waits for the other
  /// ranks, so it is done under the job's timeout.
  void synchronize() const {
    if (job)
      job->watch([this] { device.synchronize(stream); });
    else
      device.synchronize(stream);
  }

  /// Whether `command` runs in this call: its range must include the extent,
  /// and of a cuDNN dot and its backup only one runs.
  bool isChosen(const plan::CommandT &command, const Frame &frame) const {
    if (!runsAt(command, frame))
      return false;
    const int64_t extent = frame.getSize(command.size);
    return command.attempt == 0 ||
           command.is_backup ==
               (!library || refusals.contains({command.attempt, extent}));
  }

  template <typename Failure>
  void callLibrary(const plan::CommandT &command, int64_t extent, auto action) {
    if (!executable.tryLibrary<Failure>(hasBackup(command), action))
      refusals.emplace(command.attempt, extent);
  }

  void runCommand(size_t index, const Frame &frame) {
    const plan::CommandT &command = *commands[index];
    if (const plan::CopyT *copy = command.action.AsCopy())
      runCopy(*copy, frame);
    else if (const plan::LaunchT *launch = command.action.AsLaunch())
      runLaunch(*launch, index, frame);
    else if (const plan::CollectiveT *sent = command.action.AsCollective())
      frame.ranks->run(*sent, frame, stream);
    else
      callLibrary<LibraryRefusal>(command, frame.extent,
                                  [&] { library->run(index, frame); });
  }

  void runCopy(const plan::CopyT &copy, const Frame &frame) const {
    MatrixShape shape(copy.input->shape, frame.extent);
    if (int64_t count = shape.batch * shape.rows * shape.columns)
      device.copy(frame.resolve(copy.output->buffers.at(0)),
                  frame.resolve(copy.input->buffers.at(0)),
                  getDeviceBytes(toElementType(copy.input->element), count),
                  stream);
  }

  void runLaunch(const plan::LaunchT &launch, size_t index,
                 const Frame &frame) const {
    // The arguments hold CUtensorMaps, which need this alignment.
    alignas(128) LaunchArguments arguments = {
        {},
        frame.extent,
        int64_t(index),
        reinterpret_cast<DeviceStatus *>(status.get()),
        {}};
    std::ranges::transform(
        launch.buffers, arguments.buffers,
        [&](const plan::Buffer &buffer) { return frame.resolve(buffer); });
    if (const int64_t blocks = countBlocks(launch, frame.extent))
      kernels->launch(arguments, unsigned(blocks), stream);
  }

  const GpuExecutable &executable;
  GpuDevice &device;
  const KernelModule *kernels;
  const std::vector<std::unique_ptr<plan::CommandT>> &commands;
  /// Null if the plan does not call cuDNN, or if cuDNN failed to start and
  /// every such dot has a backup.
  std::unique_ptr<LibraryCalls> library;
  /// The `attempt` number of each dot that cuDNN refused, with the extent.
  std::set<std::pair<int32_t, int64_t>> refusals;
  /// A DeviceStatus, if any kernel needs one, and then any CallTable.
  DeviceBytes status;
  /// For profiles.
  std::vector<std::unique_ptr<Event>> events;
  /// Null until a plan of several ranks is called.
  Job *job = nullptr;
  void *stream = nullptr;
  int64_t position = 0;
};

} // namespace

std::unique_ptr<Queue> GpuExecutable::createQueue() const {
  return addReplay(std::make_unique<GpuQueue>(*this), device, plan);
}

bool scaleloom::isSwitchedOff(const char *variable) {
  const char *value = std::getenv(variable);
  return value && std::string_view(value) == "0";
}

std::unique_ptr<Executable> GpuDevice::load(const plan::PlanT &plan) {
  return std::make_unique<GpuExecutable>(*this, plan);
}
