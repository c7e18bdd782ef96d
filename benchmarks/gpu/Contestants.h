//===- Contestants.h - cuBLAS's ways to compute one dot ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
#define SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H

#include "timing/PlanRace.h"

namespace scaleloom::bench {

/// cuBLASLt on the dot's own formats, and cuBLAS on bf16. `dot` is
/// "ACTIVATIONS,WEIGHTS,M,N,K".
std::vector<timing::Entrant>
listCublasPeers(const std::shared_ptr<GpuDevice> &device,
                const std::string &dot);

} // namespace scaleloom::bench

#endif // SCALELOOM_BENCHMARKS_GPU_CONTESTANTS_H
