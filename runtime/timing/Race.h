//===- Race.h - Timing several ways to do one thing -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_TIMING_RACE_H
#define SCALELOOM_RUNTIME_TIMING_RACE_H

#include "core/GpuDevice.h"

namespace scaleloom::timing {

/// One way to do a piece of work. It has several copies of what it reads, so
/// that each has left the L2 cache before its next turn.
class Contestant {
public:
  virtual ~Contestant() = default;

  virtual int getNumCopies() const = 0;
  virtual void queue(int copy, void *stream) = 0;
  /// Called before each lap, which is one run on every copy. It is not timed.
  virtual void reset() {}
};

/// How many copies of `bytes` it takes to fill the L2 cache four times over; at
/// most 512, or 2 on a simulator.
int countCopies(const GpuDevice &device, int64_t bytes);

/// The time of one call over the rounds of a race, in microseconds.
struct Times {
  double median, least, most;
};

/// In each round, each contestant in turn runs a lap through its copies, as one
/// graph. Clocks drift, so compare only the times of one race.
std::vector<Times> race(GpuDevice &device,
                        std::span<Contestant *const> contestants, int rounds);

} // namespace scaleloom::timing

#endif // SCALELOOM_RUNTIME_TIMING_RACE_H
