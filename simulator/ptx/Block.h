//===- Block.h - One thread block, as it runs -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each lane has its own program counter. A warp runs until all of its lanes
// wait, and the seed picks the next. Asynchronous work completes only when
// nothing else can run, and only if something waits for it.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_BLOCK_H
#define SCALELOOM_SIMULATOR_PTX_BLOCK_H

#include "ptx/Ptx.h"
#include "scaleloom/Layout/Chip.h"

#include <bit>
#include <deque>
#include <functional>
#include <list>
#include <random>
#include <utility>

namespace scaleloom::sim {

inline constexpr int kLanes = 32;
using Mask = uint32_t;
using Dim3 = std::array<uint32_t, 3>;

inline void forEachLane(Mask lanes, auto visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(std::countr_zero(lanes));
}

class Block;
struct Warp;
using Handler = std::function<void(Warp &)>;

struct Kernel {
  KernelText text;
  /// One for each statement.
  std::vector<Handler> handlers;
  /// More must be asked for.
  int64_t maxDynamicSharedBytes = 48 << 10;
};

struct Counters {
  int64_t instructions = 0, mmas = 0, bankConflicts = 0;
};

/// Work that was issued, and has yet to happen.
struct Pending {
  const Statement *origin;
  std::function<void()> complete;
};

/// A thread's copies, in the groups that it has committed.
struct CopyGroups {
  void commit() { committed.push_back(std::exchange(open, {})); }
  /// Completes all but the latest `allowed` groups.
  void wait(Block &block, size_t allowed);

  std::vector<Pending> open;
  std::deque<std::vector<Pending>> committed;
};

struct AwaitedSum {
  float value;
  int64_t group;
};

struct Warp {
  /// A slot's bits above its type's width may hold anything.
  uint64_t *operator[](const Operand &operand) {
    return &slots[size_t(operand.slot) * kLanes];
  }
  bool test(const Operand &predicate, int lane) {
    return ((*this)[predicate][lane] & 1) != predicate.isNegated;
  }
  uint64_t getAddress(const Operand &address, int lane) {
    uint64_t sum = (*this)[address][lane] + address.offset;
    return address.bits == 32 ? uint32_t(sum) : sum;
  }
  int getFirstLane() const { return std::countr_zero(active); }

  /// Has the active lanes try this instruction again later.
  void stall() { stalled = active; }
  /// Stalls, and returns false, unless all of `lanes` are here.
  bool converge(Mask lanes = ~Mask(0)) {
    if (lanes & live & ~active)
      stall();
    return !stalled;
  }

  Block &block;
  int index;
  std::vector<uint64_t> slots = {};
  std::vector<uint8_t> local = {};
  std::array<uint32_t, kLanes> pcs = {};
  Mask live = 0;

  /// For the instruction that is running.
  const Statement *statement = nullptr;
  Mask active = 0, stalled = 0, yielded = 0;
  std::optional<uint32_t> jump = {};

  /// Each thread's carry flag.
  std::array<bool, kLanes> carries = {};

  /// The round of a named barrier at which it has arrived.
  std::optional<int64_t> barrierRound = {};
  std::array<CopyGroups, kLanes> copies = {}, bulkStores = {};
  std::vector<AwaitedSum> awaitedSums = {};
  int64_t wgmmaGroup = 0;
  bool isWgmmaFenced = false;
};

struct NamedBarrier {
  int64_t round = 0;
  int arrived = 0;
  bool anyVote = false, result = false;
};

struct MemoryBarrier {
  int64_t expected, pending, bytes = 0;
  bool phase = false, isPolled = false;
};

struct TensorMemory {
  static constexpr int kRows = 128, kColumns = 512;

  std::vector<uint32_t> cells = {};
  std::vector<bool> isWritten = {};
  std::array<bool, kColumns> isAllocated = {};
  /// The issued operations that have yet to write each column.
  std::array<int, kColumns> writers = {};
  bool mayAllocate = true;
  /// In the order of issue.
  std::deque<Pending> queue = {};
  int64_t numIssued = 0;
};

struct Launch {
  const Kernel &kernel;
  Dim3 grid, threads;
  int64_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
};

class Block {
public:
  Block(const Launch &launch, GlobalMemory &global, std::mt19937_64 &random);

  /// Throws an Error that names the PTX line.
  void run(Dim3 position);

  /// Its errors name the line that issued it.
  void complete(const Pending &work);
  /// Has `work` complete once a thread waits at the mbarrier at `address`.
  void defer(uint64_t address, Pending work);

  MemoryBarrier &getBarrier(uint64_t address);
  void arrive(uint64_t address, int64_t count, int64_t bytes);
  int countLiveWarps() const;

  const Launch &launch;
  GlobalMemory &global;
  SharedMemory shared;
  TensorMemory tensor;
  std::array<NamedBarrier, 16> namedBarriers;
  std::map<uint64_t, MemoryBarrier> barriers;
  Counters counters;
  /// Counts whatever might let a waiting thread go on.
  int64_t events = 0;

private:
  void start(Warp &warp, Dim3 position) const;
  void runTurn(Warp &warp);
  void runTogether(Warp &warp, uint32_t pc, Mask group);
  bool completeAwaitedWork();
  void finish();
  [[noreturn]] void reportDeadlock() const;

  std::mt19937_64 &random;
  std::deque<Warp> warps;
  std::vector<std::pair<uint64_t, Pending>> deferred;
  /// The statement whose work is being done.
  const Statement *culprit = nullptr;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_BLOCK_H
