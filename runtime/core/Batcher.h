//===- Batcher.h - Cuts a call's steps into runs ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_BATCHER_H
#define SCALELOOM_RUNTIME_CORE_BATCHER_H

#include "core/Sequences.h"

namespace scaleloom {

/// Cuts the steps of a call into runs. A run is one pass of a plan's commands,
/// over up to `max_extent` tokens of any of the sequences. Only the constructor
/// allocates.
class Batcher {
public:
  /// Throws unless a plan's `batch` is one that can be run.
  static void checkPlan(const plan::PlanT &plan);
  /// The size of the largest CallTable, or 0 for a plan with no `batch`.
  static int64_t getMaxTableBytes(const plan::PlanT &plan);

  /// Both arguments must outlive the batcher.
  Batcher(const plan::PlanT &plan, Sequences &sequences);

  /// Throws, and changes nothing, unless every step can run and their results
  /// are `wantedRows` in all. `steps` must last until the final run.
  void start(std::span<const SlSequenceStep> steps, int64_t wantedRows);
  /// Builds the next run's CallTable, and takes the pages that it needs.
  /// Returns false if no run is left.
  bool takeRun();

  /// The rest describes that run.
  std::span<int32_t> getWords() { return words; }
  const plan::CallTable &getTable() const {
    return *reinterpret_cast<const plan::CallTable *>(words.data());
  }
  /// How many rows the run has, and how many of them give logits.
  int32_t rows = 0, wantedRows = 0;

private:
  void checkTokens(const SlSequenceStep &step) const;

  const plan::PlanT &plan;
  Sequences &sequences;
  /// What is left: all but the first `done` tokens of these.
  std::span<const SlSequenceStep> steps;
  size_t done = 0;
  std::vector<plan::Segment> segments;
  std::vector<int32_t> words;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_BATCHER_H
