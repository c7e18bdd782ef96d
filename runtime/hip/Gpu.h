//===- Gpu.h - Calling HIP for one GPU --------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_HIP_GPU_H
#define SCALELOOM_RUNTIME_HIP_GPU_H

#include "hip/Driver.h"
#include "support/Error.h"

#include <tuple>

namespace scaleloom::hip {

struct Gpu {
  void check(hipError_t status, const std::string &action) const {
    if (status != hipSuccess)
      fail("cannot ", action, ": ", driver.hipGetErrorString(status),
           " (HIP error ", int(status), ")");
  }

  /// Calls `function` with this GPU current, and then restores the caller's.
  template <typename... Parameters>
  hipError_t call(hipError_t (*function)(Parameters...),
                  std::type_identity_t<Parameters>... arguments) const {
    int outer = ordinal;
    hipError_t status = driver.hipGetDevice(&outer);
    if (status == hipSuccess && outer != ordinal)
      status = driver.hipSetDevice(ordinal);
    if (status == hipSuccess)
      status = function(arguments...);
    if (outer != ordinal)
      std::ignore = driver.hipSetDevice(outer);
    return status;
  }

  int getMajorVersion() const {
    int release = 0;
    check(driver.hipRuntimeGetVersion(&release), "read HIP's version");
    return release / 10'000'000;
  }

  const Driver &driver;
  int ordinal;
  /// Null on hardware.
  const Simulator *simulator = nullptr;
};

} // namespace scaleloom::hip

#endif // SCALELOOM_RUNTIME_HIP_GPU_H
