//===- Block.h - One thread block, as it runs -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each lane has its own program counter. A warp runs until all of its lanes
// wait.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_BLOCK_H
#define SCALELOOM_SIMULATOR_PTX_BLOCK_H

#include "ptx/Ordering.h"
#include "ptx/Ptx.h"
#include "scaleloom/Layout/Chip.h"

#include <bit>
#include <deque>
#include <functional>
#include <list>
#include <utility>

namespace scaleloom::sim {

inline constexpr int kLanes = 32;
using Mask = uint32_t;

inline uint32_t getVolume(Dim3 size) { return size[0] * size[1] * size[2]; }

inline void forEachLane(Mask lanes, auto visit) {
  for (; lanes; lanes &= lanes - 1)
    visit(std::countr_zero(lanes));
}

class Block;
class Cluster;
struct Warp;
using Handler = std::function<void(Warp &)>;

struct Kernel {
  KernelText text;
  /// One for each statement.
  std::vector<Handler> handlers;
  /// CUDA's default, which cuFuncSetAttribute raises.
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

/// The real value of a wgmma's accumulator, which is hidden from its register
/// until the warp waits for `group`. See Wgmma.cpp.
struct AwaitedSum {
  uint32_t bits;
  int64_t group;
};

/// A register of A that a wgmma may read until its group is awaited.
struct PinnedRegister {
  const Statement *origin;
  uint32_t slot;
  std::array<uint32_t, kLanes> values;
  int64_t group;
};

struct Warp {
  /// The operand's value in each lane. The bits above its type's width may hold
  /// anything.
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

  /// The instruction that is running, and what its handler may change. `active`
  /// lanes execute it, and `stalled` ones must retry it. `yielded` lanes pause
  /// until the warp's next turn, or until other lanes catch up with them.
  const Statement *statement = nullptr;
  Mask active = 0, stalled = 0, yielded = 0;
  std::optional<uint32_t> jump = {};

  /// Each thread's carry flag.
  std::array<bool, kLanes> carries = {};

  /// The round of a named barrier at which it has arrived.
  std::optional<int64_t> barrierRound = {};
  /// The round of the cluster's barrier at which it has arrived.
  std::optional<int64_t> clusterRound = {};
  Accessor accessor = {};
  /// The registers that each thread has, as setmaxnreg counts them.
  int64_t registers = 0;
  std::array<CopyGroups, kLanes> copies = {}, bulkStores = {};
  std::vector<AwaitedSum> awaitedSums = {};
  std::vector<PinnedRegister> pinnedRegisters = {};
  int64_t wgmmaGroup = 0;
  bool isWgmmaFenced = false;
};

/// Makes a barrier order memory: warps that pass it are sure to see the writes
/// that the arriving warps were sure to see.
struct BarrierViews {
  void arrive(Warp &warp) { arrived.join(warp.accessor.share()); }
  void complete() { completed = arrived; }
  void pass(Warp &warp) const { warp.accessor.view.join(completed); }

  View arrived, completed;
};

struct NamedBarrier {
  void complete() {
    ++round;
    arrived = 0;
    result = std::exchange(anyVote, false);
    views.complete();
  }

  int64_t round = 0;
  int arrived = 0;
  bool anyVote = false, result = false;
  BarrierViews views = {};
};

/// An mbarrier. Its phase flips once no arrivals are `pending` and no `bytes`
/// of asynchronous copies are outstanding.
struct MemoryBarrier {
  int64_t expected, pending, bytes = 0;
  bool phase = false, isPolled = false;
  BarrierViews views = {};
};

/// The memory that tcgen05 instructions use. See Tcgen05.cpp.
struct TensorMemory {
  static constexpr int kRows = 128, kColumns = 512;

  std::vector<uint32_t> cells = {};
  std::vector<bool> isWritten = {};
  std::array<bool, kColumns> isAllocated = {};
  /// For each column, how many queued operations have yet to write it.
  std::array<int, kColumns> writers = {};
  bool mayAllocate = true;
  /// The `.cta_group` that it was allocated with.
  int group = 0;
  /// The copies and MMAs that have yet to run, in the order of issue.
  std::deque<Pending> queue = {};
  int64_t numIssued = 0;
};

struct Launch {
  const Kernel &kernel;
  Dim3 grid, threads;
  int64_t dynamicSharedBytes;
  std::vector<uint8_t> parameters;
  /// The size of a cluster, or zeros for the size that the kernel declares.
  Dim3 cluster = {};
  /// It has programmatic stream serialization, so earlier launches may run
  /// until its griddepcontrol.wait.
  bool isDependent = false;
};

/// An offset in some block's shared memory.
struct SharedPlace {
  Block &block;
  uint64_t offset;
};

class Block {
public:
  /// A shared address has its block's rank from this bit up, as on the chips.
  static constexpr int kRankShift = 24;

  Block(Cluster &cluster, uint32_t rank);

  void start(Dim3 position);
  void runTurn(Warp &warp);
  /// Checks what it leaves behind, once its warps have exited.
  void finish();

  /// The offset of a `.shared::cta` address. Throws unless it is in this block.
  uint64_t getOffset(uint64_t address) const;
  /// Resolves a `.shared::cluster` address, which may be in any of the
  /// cluster's blocks.
  SharedPlace locate(uint64_t address) const;

  /// Has `work` complete once a thread waits at the mbarrier at `offset`.
  void defer(uint64_t offset, Pending work);
  MemoryBarrier &getBarrier(uint64_t offset);
  void arrive(uint64_t offset, int64_t count, int64_t bytes);
  int countLiveWarps() const;

  Cluster &cluster;
  const uint32_t rank;
  /// These are the cluster's.
  const Launch &launch;
  GlobalMemory &global;
  WriteLog &log;
  Counters &counters;
  int64_t &events;

  std::deque<Warp> warps;
  SharedMemory shared;
  TensorMemory tensor;
  std::array<NamedBarrier, 16> namedBarriers;
  std::map<uint64_t, MemoryBarrier> barriers;
  /// Its place in the grid, with x fastest.
  uint32_t number = 0;
  /// The registers that its warps have released with setmaxnreg, counting one
  /// thread of each warp.
  int64_t freeRegisters = 0;

private:
  uint64_t readSpecial(std::string_view name, Dim3 position,
                       uint32_t thread) const;
  void runTogether(Warp &warp, uint32_t pc, Mask group);
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_BLOCK_H
