//===- CudaStreams.cpp - Graphs and events of an NVIDIA GPU ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/CudaDevice.h"
#include "cuda/Driver.h"

#include <cmath>

using namespace scaleloom;
using namespace scaleloom::cuda;

namespace {

/// Owns a handle of the driver, and destroys it with the GPU current.
template <typename Handle> class Owned {
public:
  Owned(const Gpu &gpu, CUresult (*destroy)(Handle))
      : gpu(gpu), destroy(destroy) {}
  Owned(const Owned &) = delete;
  Owned &operator=(const Owned &) = delete;
  ~Owned() {
    if (handle)
      releaseOn(gpu, [&] { destroy(handle); });
  }

  Handle handle = nullptr;

private:
  const Gpu &gpu;
  CUresult (*destroy)(Handle);
};

class CudaEvent final : public Event {
public:
  explicit CudaEvent(const Gpu &gpu)
      : gpu(gpu), driver(gpu.driver), event(gpu, driver.cuEventDestroy) {
    CurrentGpu current(gpu);
    driver.check(driver.cuEventCreate(&event.handle, CU_EVENT_DEFAULT),
                 "create an event");
  }

  void record(void *stream) override {
    CurrentGpu current(gpu);
    driver.check(
        driver.cuEventRecord(event.handle, static_cast<CUstream>(stream)),
        "record an event");
  }

  void wait() const override {
    CurrentGpu current(gpu);
    driver.check(driver.cuEventSynchronize(event.handle),
                 "finish the GPU's work");
  }

  void holdBack(void *stream) const override {
    CurrentGpu current(gpu);
    driver.check(driver.cuStreamWaitEvent(static_cast<CUstream>(stream),
                                          event.handle, CU_EVENT_WAIT_DEFAULT),
                 "have a stream wait");
  }

  int64_t getNanosecondsSince(const Event &start) const override {
    CurrentGpu current(gpu);
    float milliseconds = 0;
    driver.check(driver.getElapsedTime(
                     &milliseconds,
                     static_cast<const CudaEvent &>(start).event.handle,
                     event.handle),
                 "read the time between two events");
    return std::llround(1e6 * milliseconds);
  }

private:
  const Gpu &gpu;
  const Driver &driver;
  Owned<CUevent> event;
};

class CudaGraph final : public Graph {
public:
  /// Captures a stream of its own, since the caller's may be the legacy default
  /// stream, which cannot be captured. That stream is non-blocking and the
  /// capture relaxed, so that other threads may go on making any CUDA call.
  CudaGraph(const Gpu &gpu, const Streams::Recorder &record)
      : gpu(gpu), driver(gpu.driver),
        executable(gpu, driver.cuGraphExecDestroy) {
    CurrentGpu current(gpu);
    Owned<CUstream> stream(gpu, driver.cuStreamDestroy);
    Owned<CUgraph> graph(gpu, driver.cuGraphDestroy);
    driver.check(driver.cuStreamCreate(&stream.handle, CU_STREAM_NON_BLOCKING),
                 "create a stream");
    driver.check(driver.cuStreamBeginCapture(stream.handle,
                                             CU_STREAM_CAPTURE_MODE_RELAXED),
                 "capture a stream");
    try {
      record(stream.handle);
    } catch (...) {
      driver.cuStreamEndCapture(stream.handle, &graph.handle);
      throw;
    }
    driver.check(driver.cuStreamEndCapture(stream.handle, &graph.handle),
                 "capture a stream");
    driver.check(driver.cuGraphInstantiate(&executable.handle, graph.handle, 0),
                 "instantiate a graph");
  }

  void launch(void *stream) override {
    CurrentGpu current(gpu);
    driver.check(
        driver.cuGraphLaunch(executable.handle, static_cast<CUstream>(stream)),
        "launch a graph");
  }

private:
  const Gpu &gpu;
  const Driver &driver;
  Owned<CUgraphExec> executable;
};

} // namespace

std::unique_ptr<Event> CudaDevice::createEvent() {
  return std::make_unique<CudaEvent>(getGpu());
}

bool CudaDevice::isCapturing(void *stream) {
  CurrentGpu current(getGpu());
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return getGpu().driver.cuStreamIsCapturing(static_cast<CUstream>(stream),
                                             &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::unique_ptr<Graph> CudaDevice::capture(const Recorder &record) {
  return std::make_unique<CudaGraph>(getGpu(), record);
}
