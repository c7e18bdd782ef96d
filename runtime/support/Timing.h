//===- Timing.h - Timing calls --------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_TIMING_H
#define SCALELOOM_RUNTIME_SUPPORT_TIMING_H

#include <algorithm>
#include <chrono>
#include <vector>

namespace scaleloom {

template <typename T> T getMedian(std::vector<T> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

template <typename Body> double measureSeconds(const Body &body) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  body();
  return std::chrono::duration<double>(Clock::now() - start).count();
}

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_TIMING_H
