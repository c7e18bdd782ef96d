//===- FakeDriver.cpp - A libcuda whose GPU is host memory ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Addresses are ones that the host cannot read, and new memory is NaN. FAKE_SM,
// FAKE_DRIVER_VERSION and FAKE_INIT_ERROR set what it reports.
//
//===----------------------------------------------------------------------===//

#include "Fake.h"

#include <cuda.h>

#include <cstdio>
#include <cstring>
#include <map>
#include <vector>

using namespace fake;

using Allocations = std::map<uint64_t, std::vector<uint8_t>>;

static Allocations &getAllocations() {
  static Allocations allocations;
  return allocations;
}

static uint8_t *find(uint64_t address, int64_t bytes) {
  auto next = getAllocations().upper_bound(address);
  if (next == getAllocations().begin())
    return nullptr;
  auto &[start, data] = *std::prev(next);
  return address + bytes <= start + data.size() ? &data[address - start]
                                                : nullptr;
}

Counters &fake::getCounters() {
  static Counters counters = {};
  return counters;
}

void fake::require(bool condition, const char *rule) {
  if (condition)
    return;
  std::fprintf(stderr, "the runtime broke a rule: %s\n", rule);
  std::abort();
}

uint8_t *fake::resolve(uint64_t address, int64_t bytes) {
  require(getCounters().depth > 0, "a context is current");
  uint8_t *data = find(address, bytes);
  require(data, "an access stays within its allocation");
  return data;
}

template <typename T> static CUresult give(T *result, T value) {
  *result = value;
  return CUDA_SUCCESS;
}

/// A handle that nothing reads.
template <typename T> static CUresult giveToken(T *result) {
  return give(result, reinterpret_cast<T>(&getCounters()));
}

static CUresult copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

// NOLINTBEGIN(readability-identifier-naming): these are the driver's names.
CUresult cuInit(unsigned) { return CUresult(getSetting("FAKE_INIT_ERROR", 0)); }
CUresult cuDriverGetVersion(int *version) {
  return give(version, getSetting("FAKE_DRIVER_VERSION", 13000));
}
CUresult cuGetErrorString(CUresult, const char **text) {
  return give<const char *>(text, "a fake failure");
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
  return giveToken(context);
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext) {
  ++getCounters().depth;
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext *context) {
  require(getCounters().depth-- > 0, "every pop has a push");
  return giveToken(context);
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  require(getCounters().depth > 0 && bytes > 0,
          "an allocation has a context and a size");
  ++getCounters().liveAllocations;
  *address =
      (uint64_t(1) << 62) + (uint64_t(++getCounters().allocations) << 36);
  getAllocations()[*address].assign(bytes, 0xFF);
  return CUDA_SUCCESS;
}
CUresult cuMemFree(CUdeviceptr address) {
  require(getAllocations().erase(address), "only allocations are freed");
  --getCounters().liveAllocations;
  return CUDA_SUCCESS;
}
CUresult cuPointerGetAttribute(void *value, CUpointer_attribute,
                               CUdeviceptr address) {
  return find(address, 1) ? give<unsigned>(static_cast<unsigned *>(value),
                                           CU_MEMORYTYPE_DEVICE)
                          : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t bytes) {
  ++getCounters().waits;
  return copy(resolve(to, int64_t(bytes)), from, bytes);
}
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t bytes) {
  ++getCounters().waits;
  return copy(to, resolve(from, int64_t(bytes)), bytes);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream stream) {
  getCounters().lastStream = stream;
  return copy(resolve(to, int64_t(bytes)), resolve(from, int64_t(bytes)),
              bytes);
}
CUresult cuStreamSynchronize(CUstream) {
  ++getCounters().waits;
  return CUDA_SUCCESS;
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
