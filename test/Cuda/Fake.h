//===- Fake.h - What the doubles of the driver and cuDNN share --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The doubles let the runtime's CUDA device run with no GPU. They check how it
// uses the two APIs, and say nothing of what real kernels compute.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TEST_CUDA_FAKE_H
#define SCALELOOM_TEST_CUDA_FAKE_H

#include <cstdint>
#include <cstdlib>

namespace fake {

struct Counters {
  int liveAllocations, allocations, waits;
  int descriptors, plans, executions;
  /// Contexts pushed and not yet popped.
  int depth;
  void *lastStream;
};
Counters &getCounters();

/// The host bytes behind a device range. Aborts unless one allocation holds it.
uint8_t *resolve(uint64_t address, int64_t bytes);

void require(bool condition, const char *rule);

inline int getSetting(const char *name, int otherwise) {
  const char *text = std::getenv(name);
  return text ? int(std::strtol(text, nullptr, 10)) : otherwise;
}

} // namespace fake

#endif // SCALELOOM_TEST_CUDA_FAKE_H
