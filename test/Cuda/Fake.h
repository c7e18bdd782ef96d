//===- Fake.h - What the doubles of the driver and cuDNN share --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The doubles stand in for the system's libraries, with the simulator behind
// them. They check how the runtime finds and uses the two APIs.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TEST_CUDA_FAKE_H
#define SCALELOOM_TEST_CUDA_FAKE_H

#include "cuda/Cudnn.h"

#include <cstdint>
#include <cstdlib>

namespace fake {

struct Counters {
  int liveAllocations, allocations, waits;
  int descriptors, plans, executions;
  /// Executions that began while another thread ran the same plan.
  int overlaps;
  /// Contexts pushed and not yet popped.
  int depth;
  int kernelLaunches, dependentLaunches;
  int captures, graphLaunches, liveGraphs;
  void *lastStream;
  /// The last that was told to wait for an event.
  void *heldStream;
};
Counters &getCounters();

/// The simulator's, from the copy that the driver's double holds.
const scaleloom::cuda::Cudnn &getCudnn();

inline int getSetting(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? int(std::strtol(text, nullptr, 10)) : otherwise;
}

} // namespace fake

#endif // SCALELOOM_TEST_CUDA_FAKE_H
