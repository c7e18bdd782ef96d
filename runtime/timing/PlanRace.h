//===- PlanRace.h - Plans of one function, checked and timed ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_TIMING_PLANRACE_H
#define SCALELOOM_RUNTIME_TIMING_PLANRACE_H

#include "timing/Race.h"

namespace scaleloom::timing {

struct RaceOptions {
  uint64_t seed = 0;
  int rounds = 9;
  /// The value of the dynamic extent in the timed call; for a language model,
  /// its number of tokens.
  int64_t extent = 1;
  /// The tokens that a sequence holds before that call.
  int64_t depth = 0;
  /// The checkpoint, if it is not where the plans say.
  std::string weightsPath = {};
};

/// Something to time: the plan at `path`, or else a peer, which is another
/// library's way to do the same work.
struct Entrant {
  std::string name, path;
  /// Set only for a peer. Throws if it cannot run here. A peer's result is not
  /// checked.
  std::function<std::unique_ptr<Contestant>()> createPeer = {};
};

/// Runs the plans on the same random arguments, and times those whose results
/// agree with the first one's. Throws if that one cannot run, or if any spoils
/// the device.
///
/// Gives JSON: the `device`, its `chip`, whether it is `simulated`, and in
/// `entrants` each one's `name` and `status`. That is "ok", with `us`,
/// `least_us`, `most_us` and `copies`; or "wrong" or "unsupported", with a
/// `reason`.
std::string racePlans(const std::shared_ptr<GpuDevice> &device,
                      std::span<const Entrant> entrants,
                      const RaceOptions &options);

} // namespace scaleloom::timing

#endif // SCALELOOM_RUNTIME_TIMING_PLANRACE_H
