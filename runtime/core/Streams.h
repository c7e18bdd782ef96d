//===- Streams.h - Graphs and events of a GPU -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_STREAMS_H
#define SCALELOOM_RUNTIME_CORE_STREAMS_H

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace scaleloom {

/// Work that was captured once, and that any stream can run again. It may be
/// destroyed while it runs.
class Graph {
public:
  virtual ~Graph() = default;
  virtual void launch(void *stream) = 0;

  /// Counts its context's captures from 1, so that ranks can check that they
  /// launch the same one.
  int64_t number = 0;
};

/// A point in a stream.
class Event {
public:
  virtual ~Event() = default;
  virtual void record(void *stream) = 0;
  /// Blocks the host until the GPU has reached this event.
  virtual void wait() const = 0;
  /// Makes the work that is queued on `stream` from now on wait for this event.
  virtual void holdBack(void *stream) const = 0;
  /// The GPU must have reached both events.
  virtual int64_t getNanosecondsSince(const Event &start) const = 0;
};

/// What CUDA's streams and HIP's have in common.
class Streams {
public:
  using Recorder = std::function<void(void *stream)>;
  using HostWork = std::function<void(const uint8_t *input, uint8_t *output)>;

  virtual ~Streams() = default;

  virtual void synchronize(void *stream) = 0;
  virtual std::unique_ptr<Event> createEvent() = 0;

  virtual bool hasGraphs() const = 0;
  /// Also true if the driver's query fails.
  virtual bool isCapturing(void *stream) = 0;
  /// Calls `record` with a capturing stream. What it queues there does not run,
  /// but becomes the graph.
  virtual std::unique_ptr<Graph> capture(const Recorder &record) = 0;

  /// Runs `body` with this GPU as the thread's current one, as NCCL needs.
  virtual void whileCurrent(const std::function<void()> &body) = 0;
  /// Only for a simulator. Queues `work`, which gets the host's addresses of
  /// these ranges of the GPU's memory.
  virtual void simulate(const HostWork &work, std::span<const uint8_t> input,
                        std::span<uint8_t> output, void *stream) = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_STREAMS_H
