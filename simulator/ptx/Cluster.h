//===- Cluster.h - Blocks that run together ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The seed picks which warp of the cluster runs next. Asynchronous work
// completes only when nothing else can run, and only if something waits for it.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_CLUSTER_H
#define SCALELOOM_SIMULATOR_PTX_CLUSTER_H

#include "ptx/Block.h"

#include <random>

namespace scaleloom::sim {

/// The coordinates of the `index`th point of a box, with x fastest.
inline Dim3 unflatten(uint32_t index, Dim3 size) {
  return {index % size[0], index / size[0] % size[1],
          index / size[0] / size[1]};
}

class Cluster {
public:
  Cluster(const Launch &launch, Dim3 size, GlobalMemory &global, WriteLog &log,
          std::mt19937_64 &random);

  /// `position` counts clusters. Throws an Error that names the block and the
  /// PTX line.
  void run(Dim3 position);

  /// Throws if there is no such block, or if it has exited.
  Block &getBlock(uint64_t rank);
  /// Calls `visit(block)` for each block whose bit is set.
  void forEachBlock(uint16_t ranks, auto visit) {
    if (!ranks)
      getBlock(blocks.size());
    forEachLane(ranks, [&](int rank) { visit(getBlock(rank)); });
  }
  /// Does asynchronous work. An error names the PTX line that issued it.
  void complete(const Pending &work);
  int countLiveWarps() const;

  const Launch &launch;
  const Dim3 size;
  GlobalMemory &global;
  WriteLog &log;
  Counters counters;
  /// Incremented by anything that might unblock a thread. The scheduler takes a
  /// round in which it does not change to be idle.
  int64_t events = 0;
  /// The statement whose work is being done.
  const Statement *culprit = nullptr;

  std::deque<Block> blocks;
  NamedBarrier barrier;
  /// Asynchronous work that is held back until a thread polls its mbarrier.
  struct Deferred {
    Block *block;
    uint64_t barrier;
    Pending work;
  };
  std::vector<Deferred> deferred;

private:
  void runRound();
  bool completeAwaitedWork();
  [[noreturn]] void reportDeadlock() const;

  std::mt19937_64 &random;
  std::vector<Warp *> order;
  const Block *running = nullptr;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_CLUSTER_H
