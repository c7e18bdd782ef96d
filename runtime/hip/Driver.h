//===- Driver.h - The table of HIP's functions ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_HIP_DRIVER_H
#define SCALELOOM_RUNTIME_HIP_DRIVER_H

#include <hip/hip_runtime_api.h>

#include <functional>
#include <span>

#include <cstdint>

namespace scaleloom::hip {

// clang-format off
#define SL_HIP_FUNCTIONS(X) \
  X(hipEventCreate) \
  X(hipEventDestroy) \
  X(hipEventElapsedTime) \
  X(hipEventRecord) \
  X(hipEventSynchronize) \
  X(hipFree) \
  X(hipGetDevice) \
  X(hipGetDeviceCount) \
  X(hipGetDeviceProperties) \
  X(hipGetErrorString) \
  X(hipGraphDestroy) \
  X(hipGraphExecDestroy) \
  X(hipGraphInstantiate) \
  X(hipGraphLaunch) \
  X(hipMalloc) \
  X(hipMemcpy) \
  X(hipMemcpyAsync) \
  X(hipMemsetD32Async) \
  X(hipModuleGetFunction) \
  X(hipModuleLaunchKernel) \
  X(hipModuleLoadData) \
  X(hipModuleUnload) \
  X(hipPointerGetAttribute) \
  X(hipRuntimeGetVersion) \
  X(hipSetDevice) \
  X(hipStreamBeginCapture) \
  X(hipStreamCreateWithFlags) \
  X(hipStreamDestroy) \
  X(hipStreamEndCapture) \
  X(hipStreamIsCapturing) \
  X(hipStreamSynchronize) \
  X(hipStreamWaitEvent)
// clang-format on

/// Every call to HIP goes through this table.
struct Driver {
#define SL_DECLARE(name) decltype(&::name) name; // NOLINT(*-macro-parentheses)
  SL_HIP_FUNCTIONS(SL_DECLARE)
#undef SL_DECLARE
};

/// The interface that the simulator's shared library exports. Its
/// hipModuleLoadData takes LLVM IR as text, instead of a code object.
struct Simulator {
  Driver driver;
  /// Returns the new GPU's ordinal.
  int (*addGpu)(const char *chip, uint64_t seed);
  void (*removeGpu)(int ordinal);
  /// Queues `work`, which gets the host's addresses of the two ranges.
  hipError_t (*enqueueOnHost)(
      const std::function<void(const uint8_t *, uint8_t *)> &work,
      std::span<const uint8_t> input, std::span<uint8_t> output,
      hipStream_t stream);
};

} // namespace scaleloom::hip

extern "C" __attribute__((visibility("default")))
const scaleloom::hip::Simulator *
slGetHipSimulator();

#endif // SCALELOOM_RUNTIME_HIP_DRIVER_H
