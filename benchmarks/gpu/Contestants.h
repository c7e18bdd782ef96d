//===- Contestants.h - Ways to compute one dot on a GPU ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
#define SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H

#include "PlanRunner.h"

#include <cuda.h>

namespace scaleloom::bench {

void check(CUresult status);

/// Each throws if it cannot run on this GPU.

/// `format` is nvfp4, mxfp4 or mxfp8.
GpuRunner createCublasLtRunner(SlDevice *device, const std::string &format,
                               int64_t m, int64_t n, int64_t k);
GpuRunner createBf16Runner(SlDevice *device, int64_t m, int64_t n, int64_t k);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
