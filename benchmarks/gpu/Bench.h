//===- Bench.h - The command line of both GPU benchmarks --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_BENCH_H
#define SCALELOOM_BENCHMARKS_GPU_BENCH_H

#include "timing/PlanRace.h"

namespace scaleloom::bench {

/// Lists other libraries' implementations of a dot, to time beside our plans.
/// `dot` is the value of `--peers`.
using ListPeers = std::vector<timing::Entrant> (*)(
    const std::shared_ptr<GpuDevice> &device, const std::string &dot);

/// The body of `main`. `listPeers` is null if the program links no library to
/// compare with.
int runBench(const char *name, int argc, char **argv, ListPeers listPeers);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_BENCH_H
