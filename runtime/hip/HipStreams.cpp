//===- HipStreams.cpp - Graphs and events of an AMD GPU -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "hip/HipStreams.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::hip;

namespace {

/// Owns a handle of HIP, and destroys it with the GPU current.
template <typename Handle> class Owned {
public:
  Owned(const Gpu &gpu, hipError_t (*destroy)(Handle))
      : gpu(gpu), destroy(destroy) {}
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;
  ~Owned() {
    if (handle)
      std::ignore = gpu.call(destroy, handle);
  }

  Handle handle = nullptr;

private:
  const Gpu &gpu;
  hipError_t (*destroy)(Handle);
};

class HipEvent final : public Event {
public:
  explicit HipEvent(const Gpu &gpu)
      : gpu(gpu), driver(gpu.driver), event(gpu, driver.hipEventDestroy) {
    gpu.check(gpu.call(driver.hipEventCreate, &event.handle),
              "create an event");
  }

  void record(void *stream) override {
    gpu.check(gpu.call(driver.hipEventRecord, event.handle,
                       static_cast<hipStream_t>(stream)),
              "record an event");
  }

  hipError_t tryWait() const {
    return gpu.call(driver.hipEventSynchronize, event.handle);
  }
  void wait() const override { gpu.check(tryWait(), "finish the GPU's work"); }

  void holdBack(void *stream) const override {
    gpu.check(gpu.call(driver.hipStreamWaitEvent,
                       static_cast<hipStream_t>(stream), event.handle, 0),
              "have a stream wait");
  }

  int64_t getNanosecondsSince(const Event &start) const override {
    float milliseconds = 0;
    gpu.check(gpu.call(driver.hipEventElapsedTime, &milliseconds,
                       static_cast<const HipEvent &>(start).event.handle,
                       event.handle),
              "read the time between two events");
    return std::llround(1e6 * milliseconds);
  }

private:
  const Gpu &gpu;
  const Driver &driver;
  Owned<hipEvent_t> event;
};

class HipGraph final : public Graph {
public:
  /// As for CUDA, the capture is relaxed, and of a stream of its own.
  HipGraph(const Gpu &gpu, const Streams::Recorder &record)
      : gpu(gpu), driver(gpu.driver), captured(gpu, driver.hipStreamDestroy),
        graph(gpu, driver.hipGraphDestroy),
        executable(gpu, driver.hipGraphExecDestroy), end(gpu) {
    gpu.check(gpu.call(driver.hipStreamCreateWithFlags, &captured.handle,
                       hipStreamNonBlocking),
              "create a stream");
    gpu.check(gpu.call(driver.hipStreamBeginCapture, captured.handle,
                       hipStreamCaptureModeRelaxed),
              "capture a stream");
    auto finish = [&] {
      return gpu.call(driver.hipStreamEndCapture, captured.handle,
                      &graph.handle);
    };
    try {
      record(captured.handle);
    } catch (...) {
      std::ignore = finish();
      throw;
    }
    gpu.check(finish(), "capture a stream");
    gpu.check(gpu.call(driver.hipGraphInstantiate, &executable.handle,
                       graph.handle, nullptr, nullptr, 0),
              "instantiate a graph");
  }

  /// Unlike CUDA, HIP does not promise to let a destroyed graph finish.
  ~HipGraph() override { std::ignore = end.tryWait(); }

  void launch(void *stream) override {
    gpu.check(gpu.call(driver.hipGraphLaunch, executable.handle,
                       static_cast<hipStream_t>(stream)),
              "launch a graph");
    end.record(stream);
  }

private:
  const Gpu &gpu;
  const Driver &driver;
  Owned<hipStream_t> captured;
  Owned<hipGraph_t> graph;
  Owned<hipGraphExec_t> executable;
  /// Recorded after each launch, for the destructor to wait on.
  HipEvent end;
};

} // namespace

std::unique_ptr<Event> hip::createEvent(const Gpu &gpu) {
  return std::make_unique<HipEvent>(gpu);
}

std::unique_ptr<Graph> hip::capture(const Gpu &gpu,
                                    const Streams::Recorder &record) {
  return std::make_unique<HipGraph>(gpu, record);
}
