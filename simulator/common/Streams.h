//===- Streams.h - Streams, graphs and events -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_COMMON_STREAMS_H
#define SCALELOOM_SIMULATOR_COMMON_STREAMS_H

#include "support/Error.h"

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <vector>

namespace scaleloom::sim {

/// A captured graph, and also its instantiated form: work to run in order.
using Graph = std::vector<std::function<void()>>;

/// Host code that stands in for a library's kernel, such as NCCL's. It reads
/// one range of the GPU's memory and writes another.
using HostWork = std::function<void(const uint8_t *input, uint8_t *output)>;

/// The streams of one GPU, each identified only by its address. Work runs at
/// once, unless its stream is being captured.
class Streams {
public:
  /// `work` must hold all that it needs by value.
  void enqueue(const void *stream, std::function<void()> work) {
    if (isCapturing(stream))
      captures[stream].push_back(std::move(work));
    else
      work();
  }

  bool isCapturing(const void *stream) const {
    return captures.contains(stream);
  }

  /// For a call that a capture does not allow.
  void requireLive(const void *stream) const {
    if (isCapturing(stream))
      fail("the stream is being captured");
  }

  void beginCapture(const void *stream) {
    if (!stream || !captures.try_emplace(stream).second)
      fail("the stream is the default one, or is being captured already");
  }

  Graph endCapture(const void *stream) {
    if (!isCapturing(stream))
      fail("the stream is not being captured");
    return std::move(captures.extract(stream).mapped());
  }

private:
  std::map<const void *, Graph> captures;
};

/// Records the host's clock, so it measures the simulation and not a GPU.
class Event {
public:
  void record() { time = std::chrono::steady_clock::now(); }

  float getMillisecondsSince(const Event &start) const {
    if (!time || !start.time)
      fail("an event has not been recorded");
    return std::chrono::duration<float, std::milli>(*time - *start.time)
        .count();
  }

private:
  std::optional<std::chrono::steady_clock::time_point> time;
};

/// The object behind one of a driver's opaque handles.
template <typename T> T &fromHandle(void *handle) {
  return *static_cast<T *>(handle);
}

/// Makes a handle own `object`.
template <typename Handle, typename T>
void giveHandle(Handle *handle, T object) {
  *handle = reinterpret_cast<Handle>(new T(std::move(object)));
}

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_COMMON_STREAMS_H
