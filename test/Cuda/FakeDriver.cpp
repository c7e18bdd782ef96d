//===- FakeDriver.cpp - A libcuda whose GPU is the simulator --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// It also counts calls. FAKE_SM, FAKE_DRIVER_VERSION and FAKE_INIT_ERROR set
// what it reports, and FAKE_SEED the order of its warps. With FAKE_NO_GRAPHS it
// instantiates no graph.
// Given a version up to 13.1, it marks every tensor map as large, as those
// drivers can.
//
//===----------------------------------------------------------------------===//

#include "Fake.h"
#include "ptx/Tables.h"
#include "ptx/TensorMap.h"

#include <atomic>
#include <cstdio>
#include <cstring>

using namespace fake;
using namespace scaleloom;

static const cuda::Driver &driver() { return sim::getDriver(); }

/// The stream that is being captured in the mode that forbids unsafe calls.
static CUstream strictCapture = nullptr;

Counters &fake::getCounters() {
  static Counters counters = {};
  return counters;
}

const cuda::Cudnn &fake::getCudnn() { return sim::getCudnn(); }

template <typename T> static CUresult give(T *result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

/// A handle that nothing reads.
template <typename T> static CUresult giveToken(T *result) {
  return give(result, reinterpret_cast<T>(&getCounters()));
}

static CUstream use(CUstream stream) {
  getCounters().lastStream = stream;
  return stream;
}

/// For the calls that wait or allocate.
static CUresult block(int &counter, const std::function<CUresult()> &work) {
  ++counter;
  return strictCapture ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : work();
}

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.

CUresult cuInit(unsigned) { return CUresult(getSetting("FAKE_INIT_ERROR", 0)); }
CUresult cuDriverGetVersion(int *version) {
  return give(version, getSetting("FAKE_DRIVER_VERSION", 13000));
}
CUresult cuGetErrorString(CUresult status, const char **text) {
  return getSetting("FAKE_INIT_ERROR", 0)
             ? give<const char *>(text, "a fake failure")
             : driver().cuGetErrorString(status, text);
}
CUresult cuDeviceGetCount(int *count) { return give(count, 1); }
CUresult cuDeviceGet(CUdevice *device, int index) {
  return give(device, index);
}
CUresult cuDeviceGetName(char *name, int size, CUdevice) {
  std::snprintf(name, size, "Fake GPU");
  return CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice) {
  int capability = getSetting("FAKE_SM", 100);
  if (attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
    return give(value, capability / 10);
  return give(value, attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
                         ? capability % 10
                         : 0);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice) {
  const Chip *chip =
      lookupChip("sm_" + std::to_string(getSetting("FAKE_SM", 100)));
  static sim::Context gpu(chip ? *chip : *lookupChip("sm_90"),
                          getSetting("FAKE_SEED", 0));
  return give(context, sim::toContext(gpu));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }

CUresult cuCtxPushCurrent(CUcontext context) {
  ++std::atomic_ref(getCounters().depth);
  return driver().cuCtxPushCurrent(context);
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  --std::atomic_ref(getCounters().depth);
  return driver().cuCtxPopCurrent(context);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  ++getCounters().liveAllocations;
  return block(getCounters().allocations,
               [=] { return driver().cuMemAlloc(address, bytes); });
}

CUresult cuMemFree(CUdeviceptr address) {
  --getCounters().liveAllocations;
  return driver().cuMemFree(address);
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute,
                               CUdeviceptr address) {
  return driver().cuPointerGetAttribute(value, attribute, address);
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  return block(getCounters().waits,
               [=] { return driver().cuMemcpyHtoD(to, from, bytes); });
}

CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  return block(getCounters().waits,
               [=] { return driver().cuMemcpyDtoH(to, from, bytes); });
}

CUresult cuStreamSynchronize(CUstream stream) {
  return block(getCounters().waits,
               [=] { return driver().cuStreamSynchronize(stream); });
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  return driver().cuMemcpyDtoDAsync(to, from, bytes, use(stream));
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count,
                          CUstream stream) {
  return driver().cuMemsetD32Async(to, value, count, use(stream));
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  const char *known = getSetting("FAKE_DRIVER_VERSION", 13000) < 12080
                          ? ".version 8.0"
                          : ".version 8.7";
  if (getSetting("FAKE_DRIVER_VERSION", 13000) < 12090 &&
      !std::strstr(static_cast<const char *>(image), known))
    return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return driver().cuModuleLoadData(module, image);
}

CUresult cuModuleUnload(CUmodule module) {
  return driver().cuModuleUnload(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name) {
  return driver().cuModuleGetFunction(function, module, name);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute,
                            int value) {
  return driver().cuFuncSetAttribute(function, attribute, value);
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *address,
    const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave interleave,
    CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion,
    CUtensorMapFloatOOBfill fill) {
  const CUresult status = driver().cuTensorMapEncodeTiled(
      map, type, rank, address, sizes, strides, box, steps, interleave, swizzle,
      promotion, fill);
  if (getSetting("FAKE_DRIVER_VERSION", 13020) <= 13010)
    map->opaque[1] |= sim::TensorMap::kIsLarge;
  return status;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gridX, unsigned gridY,
                        unsigned gridZ, unsigned threadsX, unsigned threadsY,
                        unsigned threadsZ, unsigned sharedBytes,
                        CUstream stream, void **parameters, void **) {
  ++getCounters().kernelLaunches;
  return driver().cuLaunchKernel(function, gridX, gridY, gridZ, threadsX,
                                 threadsY, threadsZ, sharedBytes, use(stream),
                                 parameters, nullptr);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function,
                          void **parameters, void **) {
  ++getCounters().kernelLaunches;
  getCounters().dependentLaunches += config->numAttrs > 0;
  use(config->hStream);
  return driver().cuLaunchKernelEx(config, function, parameters, nullptr);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
  return driver().cuEventCreate(event, flags);
}
CUresult cuEventDestroy(CUevent event) {
  return driver().cuEventDestroy(event);
}
CUresult cuEventRecord(CUevent event, CUstream stream) {
  return driver().cuEventRecord(event, stream);
}
CUresult cuEventSynchronize(CUevent event) {
  return block(getCounters().waits,
               [=] { return driver().cuEventSynchronize(event); });
}
// Only the first version, as in a driver before CUDA 12.8.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *milliseconds, CUevent start,
                                       CUevent end) {
  return driver().getElapsedTime(milliseconds, start, end);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  return driver().cuStreamCreate(stream, flags);
}
CUresult cuStreamDestroy(CUstream stream) {
  return driver().cuStreamDestroy(stream);
}
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  getCounters().heldStream = stream;
  return driver().cuStreamWaitEvent(stream, event, flags);
}
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return driver().cuStreamIsCapturing(stream, status);
}
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  ++getCounters().captures;
  if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
    strictCapture = stream;
  return driver().cuStreamBeginCapture(stream, mode);
}
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
  if (stream == strictCapture)
    strictCapture = nullptr;
  return driver().cuStreamEndCapture(stream, graph);
}

CUresult cuGraphInstantiate(CUgraphExec *executable, CUgraph graph,
                            unsigned long long flags) {
  if (getSetting("FAKE_NO_GRAPHS", 0))
    return CUDA_ERROR_NOT_SUPPORTED;
  ++getCounters().liveGraphs;
  return driver().cuGraphInstantiate(executable, graph, flags);
}
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  ++getCounters().graphLaunches;
  return driver().cuGraphLaunch(executable, use(stream));
}
CUresult cuGraphExecDestroy(CUgraphExec executable) {
  --getCounters().liveGraphs;
  return driver().cuGraphExecDestroy(executable);
}
CUresult cuGraphDestroy(CUgraph graph) {
  return driver().cuGraphDestroy(graph);
}

// The real cuDNN loads the kernel that it compiles for a plan.
CUresult cuLibraryLoadData(CUlibrary *library, const void *, CUjit_option *,
                           void **, unsigned, CUlibraryOption *, void **,
                           unsigned) {
  return giveToken(library);
}
CUresult cuLibraryGetKernel(CUkernel *kernel, CUlibrary, const char *) {
  return giveToken(kernel);
}
CUresult cuLibraryUnload(CUlibrary) { return CUDA_SUCCESS; }
// NOLINTEND(readability-identifier-naming)
