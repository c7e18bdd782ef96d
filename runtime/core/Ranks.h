//===- Ranks.h - One rank of a model that has several -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_RANKS_H
#define SCALELOOM_RUNTIME_CORE_RANKS_H

#include "core/Command.h"
#include "core/Job.h"
#include "scaleloom/Runtime.h"

#include <unordered_map>

namespace scaleloom {

/// A model's connections to the other ranks, and the checks that all ranks do
/// the same thing. Every rank must call these functions, in the same order.
class Ranks {
public:
  /// Throws unless the job has as many ranks as the plan needs, and each has
  /// the same plan and the same `kernels`. Other kernels round differently,
  /// which could make ranks route a token to different experts.
  Ranks(Job &job, const plan::PlanT &plan, const std::string &kernels);

  void requireSameWeights(const Checkpoint &checkpoint) const;
  /// `tensors` are the plan's weight arguments.
  void requireSameWeights(const plan::PlanT &plan,
                          std::span<const SlTensor> tensors) const;

  /// Connects the groups of the plan's collectives. `device` is null for the
  /// CPU.
  void connect(const plan::PlanT &plan, GpuDevice *device);

  /// Starts a call. `check` validates its arguments and returns their hash.
  /// This throws on every rank if `check` throws on any, or if the hashes
  /// differ. The caller must hold the returned lock until the call ends.
  [[nodiscard]] std::unique_lock<std::mutex> beginCall(auto check) const {
    std::unique_lock lock(job.turn);
    uint64_t hash = 0;
    try {
      hash = check();
    } catch (...) {
      // Join the comparison that the others are in, with a number that makes it
      // fail.
      job.isSame(job.getRank());
      throw;
    }
    requireSameHash(hash);
    return lock;
  }

  /// Throws unless all ranks are about to run the same commands at the same
  /// sizes, which the hash of `beginCall` does not cover. Collectives of
  /// different sizes would hang, or mix up their rows.
  void requireSameRun(const Frame &frame, size_t numCommands) const;

  /// `collective` must belong to the plan that was given to `connect`.
  void run(const plan::CollectiveT &collective, const Frame &frame,
           void *stream) const;

  Job &job;

private:
  void requireSameHash(uint64_t hash) const;

  std::vector<std::unique_ptr<Communicator>> communicators;
  std::unordered_map<const plan::CollectiveT *, Communicator *> users;
};

/// Throws unless the number of `processes` equals the plan's `ranks`.
void requireRanks(int ranks, int processes);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_RANKS_H
