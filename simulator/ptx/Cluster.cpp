//===- Cluster.cpp - Blocks that run together -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Cluster.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::sim;

/// A round is idle if no warp makes progress in it. A thread may poll several
/// barriers in turn, so one idle round does not show that it is stuck.
static constexpr int kIdleRoundsBeforeWork = 2, kIdleRoundsBeforeDeadlock = 32;

Cluster::Cluster(const Launch &launch, Dim3 size, GlobalMemory &global,
                 WriteLog &log, std::mt19937_64 &random)
    : launch(launch), size(size), global(global), log(log), random(random) {
  for (uint32_t rank = 0; rank < getVolume(size); ++rank)
    for (Warp &warp : blocks.emplace_back(*this, rank).warps)
      order.push_back(&warp);
}

Block &Cluster::getBlock(uint64_t rank) {
  if (rank >= blocks.size())
    fail("it names no block of the cluster's ", blocks.size());
  if (blocks[rank].countLiveWarps() == 0)
    fail("it uses block ", rank, " of the cluster, which has exited");
  return blocks[rank];
}

void Cluster::complete(const Pending &work) {
  const Statement *outer = std::exchange(culprit, work.origin);
  work.complete();
  culprit = outer;
  ++events;
}

int Cluster::countLiveWarps() const {
  return int(std::ranges::count_if(
      order, [](const Warp *warp) { return warp->live != 0; }));
}

/// Completes one random piece of deferred work whose mbarrier was polled in the
/// last round. Returns false if there is none.
bool Cluster::completeAwaitedWork() {
  std::vector<size_t> awaited;
  for (size_t index = 0; index < deferred.size(); ++index)
    if (deferred[index].block->getBarrier(deferred[index].barrier).isPolled)
      awaited.push_back(index);
  if (awaited.empty())
    return false;
  auto chosen = deferred.begin() + int64_t(awaited[random() % awaited.size()]);
  running = chosen->block;
  Pending work = std::move(chosen->work);
  deferred.erase(chosen);
  complete(work);
  return true;
}

void Cluster::runRound() {
  for (Block &block : blocks)
    for (auto &[offset, barrier] : block.barriers)
      barrier.isPolled = false;
  std::ranges::shuffle(order, random);
  for (Warp *warp : order) {
    if (!warp->live)
      continue;
    running = &warp->block;
    warp->block.runTurn(*warp);
    if (!warp->live && warp->block.countLiveWarps() == 0)
      warp->block.finish();
  }
}

void Cluster::reportDeadlock() const {
  std::ostringstream places;
  for (const Block &block : blocks)
    for (const Warp &warp : block.warps) {
      if (!warp.live)
        continue;
      places << "\n  warp " << warp.index;
      if (blocks.size() > 1)
        places << " of block " << block.number;
      places << " waits at PTX line " << warp.statement->line << ", "
             << warp.statement->opcode;
    }
  fail("block ", blocks[0].number, ": deadlock:", places.str());
}

void Cluster::run(Dim3 position) {
  barrier = {};
  deferred.clear();
  culprit = nullptr;
  try {
    for (Block &block : blocks) {
      Dim3 place = unflatten(block.rank, size);
      for (size_t dim = 0; dim < place.size(); ++dim)
        place[dim] += position[dim] * size[dim];
      running = &block;
      block.start(place);
    }
    for (int idle = 0; idle < kIdleRoundsBeforeDeadlock;) {
      const int64_t before = events;
      runRound();
      if (countLiveWarps() == 0)
        return;
      if (events != before ||
          (++idle >= kIdleRoundsBeforeWork && completeAwaitedWork()))
        idle = 0;
    }
  } catch (const Error &error) {
    if (!culprit)
      fail("block ", running->number, ": ", error.what());
    fail("block ", running->number, ": PTX line ", culprit->line, ", ",
         culprit->opcode, ": ", error.what());
  }
  reportDeadlock();
}
