//===- Driver.cpp - The CUDA driver's functions ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cuda/Driver.h"
#include "support/SharedLibrary.h"

using namespace scaleloom;
using namespace scaleloom::cuda;

static Driver openDriver() {
  SharedLibrary library("libcuda.so.1");
  if (!library)
    fail("the plan needs an NVIDIA driver, and none was found (",
         library.getError(), ")");
  Driver driver = {};
#define SL_LOAD(name) library.load(driver.name, SL_SYMBOL_NAME(name));
  SL_CUDA_DISCOVERY_FUNCTIONS(SL_LOAD)
  SL_CUDA_FUNCTIONS(SL_LOAD)
#undef SL_LOAD
  library.load(driver.getElapsedTime, "cuEventElapsedTime");
  driver.check(driver.cuInit(0), "start the NVIDIA driver");
  driver.check(driver.cuDriverGetVersion(&driver.version),
               "read the NVIDIA driver's version");
  return driver;
}

const Driver &Driver::get() {
  static const Driver driver = openDriver();
  return driver;
}

void Driver::check(CUresult status, const char *action) const {
  if (status == CUDA_SUCCESS)
    return;
  const char *text = nullptr;
  cuGetErrorString(status, &text);
  fail("cannot ", action, ": ", text ? text : "unknown error", " (CUDA error ",
       int(status), ")");
}
