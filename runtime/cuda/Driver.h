//===- Driver.h - The CUDA driver's functions -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CUDA_DRIVER_H
#define SCALELOOM_RUNTIME_CUDA_DRIVER_H

#include <cuda.h>

#include <cstdint>
#include <string>

namespace scaleloom::cuda {

// clang-format off
/// The functions that find and open a GPU. The simulator does not provide them.
#define SL_CUDA_DISCOVERY_FUNCTIONS(X) \
  X(cuDeviceGet) \
  X(cuDeviceGetAttribute) \
  X(cuDeviceGetCount) \
  X(cuDeviceGetName) \
  X(cuDevicePrimaryCtxRelease) \
  X(cuDevicePrimaryCtxRetain) \
  X(cuDriverGetVersion) \
  X(cuInit)

#define SL_CUDA_FUNCTIONS(X) \
  X(cuCtxPopCurrent) \
  X(cuCtxPushCurrent) \
  X(cuEventCreate) \
  X(cuEventDestroy) \
  X(cuEventRecord) \
  X(cuEventSynchronize) \
  X(cuFuncSetAttribute) \
  X(cuGetErrorString) \
  X(cuGraphDestroy) \
  X(cuGraphExecDestroy) \
  X(cuGraphInstantiate) \
  X(cuGraphLaunch) \
  X(cuLaunchKernel) \
  X(cuLaunchKernelEx) \
  X(cuMemAlloc) \
  X(cuMemFree) \
  X(cuMemcpyDtoDAsync) \
  X(cuMemcpyDtoH) \
  X(cuMemcpyHtoD) \
  X(cuMemsetD32Async) \
  X(cuModuleGetFunction) \
  X(cuModuleLoadData) \
  X(cuModuleUnload) \
  X(cuPointerGetAttribute) \
  X(cuStreamBeginCapture) \
  X(cuStreamCreate) \
  X(cuStreamDestroy) \
  X(cuStreamEndCapture) \
  X(cuStreamIsCapturing) \
  X(cuStreamSynchronize) \
  X(cuStreamWaitEvent) \
  X(cuTensorMapEncodeTiled)
// clang-format on

/// Every call to the driver goes through this table.
struct Driver {
  /// Opens and initialises the system's driver, or throws.
  static const Driver &get();

  /// Throws "cannot `action`: ..." unless the call succeeded.
  void check(CUresult status, const char *action) const;

#define SL_DECLARE(name) decltype(&::name) name; // NOLINT(*-macro-parentheses)
  SL_CUDA_DISCOVERY_FUNCTIONS(SL_DECLARE)
  SL_CUDA_FUNCTIONS(SL_DECLARE)
#undef SL_DECLARE
  /// cuEventElapsedTime in its first version. The header names the second,
  /// which drivers have only from CUDA 12.8.
  decltype(&::cuEventElapsedTime) getElapsedTime;

  /// The newest CUDA that it runs: 12080 for 12.8.
  int version;
};

inline CUdeviceptr toAddress(const uint8_t *pointer) {
  return reinterpret_cast<CUdeviceptr>(pointer);
}

struct Cudnn;

/// A GPU's primary context.
struct Gpu {
  const Driver &driver;
  CUcontext context;
  /// The simulator's cuDNN, or null to use the system's.
  const Cudnn *cudnn = nullptr;
};

/// Makes a GPU current while it lives, and then restores the caller's.
class CurrentGpu {
public:
  explicit CurrentGpu(const Gpu &gpu) : driver(gpu.driver) {
    driver.check(driver.cuCtxPushCurrent(gpu.context), "select the GPU");
  }
  CurrentGpu(const CurrentGpu &) = delete;
  CurrentGpu &operator=(const CurrentGpu &) = delete;
  ~CurrentGpu() {
    CUcontext popped = nullptr;
    driver.cuCtxPopCurrent(&popped);
  }

private:
  const Driver &driver;
};

/// For destructors: runs `release` on the GPU, unless the driver has shut down.
template <typename Release>
void releaseOn(const Gpu &gpu, Release release) noexcept {
  if (gpu.driver.cuCtxPushCurrent(gpu.context) != CUDA_SUCCESS)
    return;
  release();
  CUcontext popped = nullptr;
  gpu.driver.cuCtxPopCurrent(&popped);
}

} // namespace scaleloom::cuda

#endif // SCALELOOM_RUNTIME_CUDA_DRIVER_H
