//===- Job.h - The processes that run a plan together -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_JOB_H
#define SCALELOOM_RUNTIME_CORE_JOB_H

#include "scaleloom/Layout/ElementType.h"
#include "support/Error.h"

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

namespace scaleloom {

class GpuDevice;

/// One run of a collective.
struct Transfer {
  enum Kind : uint8_t { AllReduce, AllGather, ReduceScatter, AllToAll };

  int64_t getPartBytes() const { return count * getStorageBytes(type); }
  int64_t getInputBytes(int ranks) const {
    return getPartBytes() *
           (kind == ReduceScatter || kind == AllToAll ? ranks : 1);
  }
  int64_t getOutputBytes(int ranks) const {
    return getPartBytes() * (kind == AllGather || kind == AllToAll ? ranks : 1);
  }

  Kind kind;
  /// F32, F64, I32 or I64 for a sum, and otherwise U8.
  ElementType type;
  /// The number of elements in one rank's part.
  int64_t count;
  const uint8_t *input;
  uint8_t *output;
};

/// Runs collectives among the ranks of one group.
class Communicator {
public:
  virtual ~Communicator() = default;
  /// On a GPU it is queued on `stream`.
  virtual void run(const Transfer &transfer, void *stream) = 0;
};

/// An error that all ranks throw at the same point, so none is left waiting.
struct JobError : Error {
  using Error::Error;
};

/// The processes, or ranks, that run one plan together. The functions that
/// communicate are collective: every rank must call them, in the same order.
class Job {
public:
  virtual ~Job() = default;

  virtual int getRank() const = 0;
  virtual int getSize() const = 0;

  /// An all-gather: returns every rank's `text`. Throws a JobError if some rank
  /// reports a failure instead.
  std::vector<std::string> exchange(const std::string &text);
  /// Runs `body`, which may `exchange`. If it throws on any rank, all throw.
  void runTogether(const std::function<void()> &body);
  /// Throws "rank 1 has `difference` than rank 0" unless all give one text.
  void requireSame(const std::string &text, const std::string &difference);
  /// Whether all ranks pass the same number. Unlike `exchange`, it allocates
  /// nothing, so a call may use it.
  virtual bool isSame(int64_t number) = 0;

  /// Connects this rank to its group. `order` lists all ranks, and each run of
  /// `size` of them is a group. `device` is null for the CPU.
  virtual std::unique_ptr<Communicator>
  connect(const std::vector<int32_t> &order, int size, GpuDevice *device) = 0;

  /// Runs `wait`, and ends the process if that takes so long that another rank
  /// must be lost.
  virtual void watch(const std::function<void()> &wait) = 0;

  /// Held for a whole call, or two threads' collectives could pair up wrongly.
  std::mutex turn;

private:
  virtual std::vector<std::string> gatherTexts(const std::string &text) = 0;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_JOB_H
