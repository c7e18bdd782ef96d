//===- Tables.h - The simulator as a driver and a cuDNN ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_TABLES_H
#define SCALELOOM_SIMULATOR_PTX_TABLES_H

#include "cuda/Cudnn.h"
#include "cuda/Driver.h"
#include "ptx/Gpu.h"

namespace scaleloom::sim {

/// Its contexts are simulated GPUs, and so it has no functions that find one.
const cuda::Driver &getDriver();

inline CUcontext toContext(Gpu &gpu) {
  return reinterpret_cast<CUcontext>(&gpu);
}
inline Gpu &toGpu(CUcontext context) {
  return *reinterpret_cast<Gpu *>(context);
}

/// The one that this thread pushed last. Throws if there is none.
Gpu &getCurrentGpu();

/// Computes each graph in f64, from the bytes of the current GPU.
const cuda::Cudnn &getCudnn();

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_TABLES_H
