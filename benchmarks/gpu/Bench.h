//===- Bench.h - The command line of both GPU benchmarks --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_BENCH_H
#define SCALELOOM_BENCHMARKS_GPU_BENCH_H

#include "timing/PlanRace.h"

namespace scaleloom::bench {

/// `dot` is the text of `--peers`.
using ListPeers = std::vector<timing::Entrant> (*)(
    const std::shared_ptr<GpuDevice> &device, const std::string &dot);

/// `listPeers` is null if the program has none.
int runBench(const char *name, int argc, char **argv, ListPeers listPeers);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_BENCH_H
