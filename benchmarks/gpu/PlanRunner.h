//===- PlanRunner.h - A dot's plan, on random data --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_PLANRUNNER_H
#define SCALELOOM_BENCHMARKS_GPU_PLANRUNNER_H

#include "capi/Handles.h"

#include <functional>

namespace scaleloom::bench {

/// Queues one dot on the default stream. It owns its memory.
using GpuRunner = std::function<void()>;

/// Random codes, or scales near 1.
HostTensor makeRandom(ElementType type, std::vector<int64_t> shape,
                      bool isScale);

/// Each run makes `calls`, and then perhaps waits. Throws if it cannot run on
/// this GPU.
GpuRunner createPlanRunner(SlDevice *device, const std::string &path,
                           int calls = 1, bool waits = false);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_PLANRUNNER_H
