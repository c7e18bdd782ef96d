//===- FakeHip.cpp - A libamdhip64 that loads nothing ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Its error names the code objects that it was offered. FAKE_COUNT, FAKE_ARCH
// and FAKE_VERSION set what it reports.
//
//===----------------------------------------------------------------------===//

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <elf.h>
#include <string>

static const char *getSetting(const char *name, const char *otherwise) {
  const char *text = std::getenv(name);
  return text ? text : otherwise;
}

static hipError_t give(int *result, const char *text) {
  *result = int(std::strtol(text, nullptr, 10));
  return hipSuccess;
}

static std::string &getAccount() {
  static std::string account = "it was offered versions";
  return account;
}

hipError_t hipGetDeviceCount(int *count) {
  return give(count, getSetting("FAKE_COUNT", "1"));
}
hipError_t hipRuntimeGetVersion(int *version) {
  return give(version, getSetting("FAKE_VERSION", "0"));
}
hipError_t hipGetDevice(int *ordinal) { return give(ordinal, "0"); }
const char *hipGetErrorString(hipError_t) { return getAccount().c_str(); }

hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int) {
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Fake GPU");
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s",
                getSetting("FAKE_ARCH", "gfx906:sramecc+:xnack-"));
  return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *, const void *image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  if (header.e_machine == EM_AMDGPU && header.e_type == ET_DYN)
    getAccount() += " " + std::to_string(header.e_ident[EI_ABIVERSION] + 2);
  return hipErrorNoBinaryForGpu;
}

hipError_t hipFree(void *) { return hipErrorUnknown; }
hipError_t hipMalloc(void **, size_t) { return hipErrorUnknown; }
hipError_t hipMemcpy(void *, const void *, size_t, hipMemcpyKind) {
  return hipErrorUnknown;
}
hipError_t hipMemcpyAsync(void *, const void *, size_t, hipMemcpyKind,
                          hipStream_t) {
  return hipErrorUnknown;
}
hipError_t hipMemsetD32Async(hipDeviceptr_t, int, size_t, hipStream_t) {
  return hipErrorUnknown;
}
hipError_t hipModuleGetFunction(hipFunction_t *, hipModule_t, const char *) {
  return hipErrorUnknown;
}
hipError_t hipModuleLaunchKernel(hipFunction_t, unsigned, unsigned, unsigned,
                                 unsigned, unsigned, unsigned, unsigned,
                                 hipStream_t, void **, void **) {
  return hipErrorUnknown;
}
hipError_t hipModuleUnload(hipModule_t) { return hipErrorUnknown; }
hipError_t hipPointerGetAttribute(void *, hipPointer_attribute,
                                  hipDeviceptr_t) {
  return hipErrorUnknown;
}
hipError_t hipSetDevice(int) { return hipErrorUnknown; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipErrorUnknown; }
hipError_t hipEventCreate(hipEvent_t *) { return hipErrorUnknown; }
hipError_t hipEventDestroy(hipEvent_t) { return hipErrorUnknown; }
hipError_t hipEventElapsedTime(float *, hipEvent_t, hipEvent_t) {
  return hipErrorUnknown;
}
hipError_t hipEventRecord(hipEvent_t, hipStream_t) { return hipErrorUnknown; }
hipError_t hipEventSynchronize(hipEvent_t) { return hipErrorUnknown; }
hipError_t hipGraphDestroy(hipGraph_t) { return hipErrorUnknown; }
hipError_t hipGraphExecDestroy(hipGraphExec_t) { return hipErrorUnknown; }
hipError_t hipGraphInstantiate(hipGraphExec_t *, hipGraph_t, hipGraphNode_t *,
                               char *, size_t) {
  return hipErrorUnknown;
}
hipError_t hipGraphLaunch(hipGraphExec_t, hipStream_t) {
  return hipErrorUnknown;
}
hipError_t hipStreamBeginCapture(hipStream_t, hipStreamCaptureMode) {
  return hipErrorUnknown;
}
hipError_t hipStreamCreateWithFlags(hipStream_t *, unsigned) {
  return hipErrorUnknown;
}
hipError_t hipStreamDestroy(hipStream_t) { return hipErrorUnknown; }
hipError_t hipStreamEndCapture(hipStream_t, hipGraph_t *) {
  return hipErrorUnknown;
}
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *) {
  return hipErrorUnknown;
}
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned) {
  return hipErrorUnknown;
}
