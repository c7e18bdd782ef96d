//===- Contestants.h - Ways to compute one dot on a GPU ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
#define SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H

#include "support/Handles.h"

#include <cuda.h>

#include <functional>

namespace scaleloom::bench {

/// Queues one dot on the default stream. It owns its memory.
using GpuRunner = std::function<void()>;

void check(CUresult status);

/// Each throws if it cannot run on this GPU.
GpuRunner createPlanRunner(SlDevice *device, const std::string &path);
/// `format` is nvfp4, mxfp4 or mxfp8.
GpuRunner createCublasLtRunner(SlDevice *device, const std::string &format,
                               int64_t m, int64_t n, int64_t k);
GpuRunner createBf16Runner(SlDevice *device, int64_t m, int64_t n, int64_t k);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
