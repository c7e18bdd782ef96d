//===- Device.h - What the runtime asks of a GPU ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_DEVICE_H
#define SCALELOOM_RUNTIME_CORE_DEVICE_H

#include "core/Frame.h"
#include "scaleloom/Layout/ElementType.h"
#include "support/DeviceMemory.h"
#include "support/Error.h"

#include <memory>

namespace scaleloom {

/// Thrown when a kernel has reported bad data, such as an index out of range.
/// The device is still usable.
struct ReportedFault : Error {
  using Error::Error;
};

/// When a command ran, in nanoseconds from the start of its call.
struct CommandSpan {
  size_t command;
  int64_t begin, end;
};

/// Runs one context's calls, in order.
class Queue {
public:
  virtual ~Queue() = default;
  virtual void setStream(void *stream) = 0;
  virtual void prepare(int64_t extent) = 0;
  /// Returns once the first `numCommands` are queued.
  virtual void run(const Frame &frame, size_t numCommands) = 0;
  /// Runs them between events, and waits.
  virtual std::vector<CommandSpan> profile(const Frame &frame,
                                           size_t numCommands) = 0;
  /// Throws a ReportedFault if there has been one since the last wait.
  virtual void wait() = 0;

  /// A sequence's position is on the device, so that a captured graph moves it
  /// each time it is launched. This is its value at the last wait.
  virtual int64_t getPosition() const = 0;
  virtual void setPosition(int64_t position) = 0;

  /// Whether the caller is capturing the stream.
  virtual bool isCapturing() const = 0;
  /// Waits for the stream, and reports no fault. Throws during a capture.
  virtual void settle() = 0;
  /// Uploads the next run's CallTable, and returns its address on the device.
  /// It settles first, since earlier runs read the same memory.
  virtual uint8_t *setTable(std::span<const int32_t> words) = 0;
  /// Queues a copy within the device.
  virtual void copy(uint8_t *target, const uint8_t *source, int64_t bytes) = 0;
};

/// A plan's call list, made ready for one device. Threads may share it.
class Executable {
public:
  virtual ~Executable() = default;
  /// The size of the plan's own arena plus any library's workspace.
  virtual int64_t getArenaBytes() const = 0;
  /// The executable must outlive it.
  virtual std::unique_ptr<Queue> createQueue() const = 0;
  /// Returns the next reason why calls take a slower path, such as a backup
  /// that replaces cuDNN, or null. Each reason is returned once.
  virtual const char *takeWarning() const { return nullptr; }
};

class Device : public DeviceMemory {
public:
  virtual std::string_view getKind() const = 0;
  virtual const std::string &getName() const = 0;

  /// The target that a plan must have: "sm_121a".
  virtual std::string getTarget() const = 0;

  /// The device and the plan must outlive the result.
  virtual std::unique_ptr<Executable> load(const plan::PlanT &plan) = 0;

  virtual bool canReach(const uint8_t *pointer) = 0;

  /// What the PTX simulator has counted, as JSON. Nothing for any other device.
  virtual std::optional<std::string> getCounters() const {
    return std::nullopt;
  }

  /// Both wait for the copy. Elements of under 8 bits take a byte each on the
  /// host, and are packed on the device.
  void upload(ElementType type, int64_t count, const uint8_t *host,
              uint8_t *device);
  void download(ElementType type, int64_t count, const uint8_t *device,
                uint8_t *host);
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_DEVICE_H
