//===- Block.cpp - One thread block, as it runs ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Block.h"
#include "support/Error.h"

#include <algorithm>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::sim;

/// A thread may poll a few barriers in vain before it settles on one.
static constexpr int kIdleRoundsBeforeWork = 2, kIdleRoundsBeforeDeadlock = 32;

void CopyGroups::wait(Block &block, size_t allowed) {
  for (; committed.size() > allowed; committed.pop_front())
    for (const Pending &copy : committed.front())
      block.complete(copy);
}

static uint32_t getVolume(Dim3 size) { return size[0] * size[1] * size[2]; }

Block::Block(const Launch &launch, GlobalMemory &global,
             std::mt19937_64 &random)
    : launch(launch), global(global), random(random) {
  const KernelText &text = launch.kernel.text;
  for (int index = 0; index * kLanes < int(getVolume(launch.threads));
       ++index) {
    Warp &warp = warps.emplace_back(Warp{*this, index});
    warp.slots.assign(size_t(text.numSlots) * kLanes, ~uint64_t(0));
    warp.local.assign(text.localBytes * kLanes, 0xFF);
    for (auto [value, slot] : text.constants)
      std::fill_n(warp[{.slot = slot}], kLanes, value);
  }
}

/// A block is a cluster of its own.
static uint64_t readSpecial(std::string_view name, const Launch &launch,
                            Dim3 position, uint32_t thread) {
  if (name == "%dynamic_smem_base")
    return launch.kernel.text.dynamicShared;
  if (name == "%laneid")
    return thread % kLanes;
  if (name == "_" || name == "%cluster_ctarank")
    return 0;
  const Dim3 size = launch.threads;
  const std::pair<std::string_view, Dim3> vectors[] = {
      {"%tid.",
       {thread % size[0], thread / size[0] % size[1],
        thread / size[0] / size[1]}},
      {"%ctaid.", position},
      {"%ntid.", size},
      {"%nctaid.", launch.grid},
      {"%cluster_ctaid.", {}},
      {"%cluster_nctaid.", {1, 1, 1}}};
  for (auto [prefix, vector] : vectors)
    if (name.starts_with(prefix) && name.size() == prefix.size() + 1 &&
        name.back() >= 'x' && name.back() <= 'z')
      return vector[name.back() - 'x'];
  fail(
      "'", name,
      "' is not declared, and is no special register that the simulator knows");
}

void Block::start(Warp &warp, Dim3 position) const {
  const int count = std::min<int>(kLanes, int(getVolume(launch.threads)) -
                                              warp.index * kLanes);
  warp.live = ~Mask(0) >> (kLanes - count);
  warp.pcs.fill(0);
  warp.isWgmmaFenced = false;
  for (const auto &[name, slot] : launch.kernel.text.specials)
    for (int lane = 0; lane < count; ++lane)
      warp[{.slot = slot}][lane] =
          readSpecial(name, launch, position, warp.index * kLanes + lane);
}

/// Runs until the group splits, waits, or might meet another.
void Block::runTogether(Warp &warp, uint32_t pc, Mask group) {
  const Kernel &kernel = launch.kernel;
  uint32_t nextOther = UINT32_MAX;
  forEachLane(warp.live & ~group, [&](int lane) {
    if (warp.pcs[lane] > pc)
      nextOther = std::min(nextOther, warp.pcs[lane]);
  });
  for (;;) {
    if (pc >= kernel.handlers.size())
      fail("it runs past the end of the kernel");
    const Statement &statement =
        *(culprit = warp.statement = &kernel.text.statements[pc]);
    warp.active = group;
    if (statement.guard)
      forEachLane(group, [&](int lane) {
        warp.active ^= Mask(!warp.test(*statement.guard, lane)) << lane;
      });
    warp.stalled = 0;
    warp.jump.reset();
    ++counters.instructions;
    if (warp.active)
      kernel.handlers[pc](warp);

    const bool staysWhole =
        !warp.stalled && !(warp.yielded & group) &&
        (warp.live & group) == group &&
        (!warp.jump || (warp.active == group && group == warp.live));
    if (const uint32_t next = warp.jump.value_or(pc + 1);
        staysWhole && next < nextOther) {
      pc = next;
      continue;
    }
    forEachLane(group, [&](int lane) {
      warp.pcs[lane] = warp.stalled >> lane & 1  ? pc
                       : warp.active >> lane & 1 ? warp.jump.value_or(pc + 1)
                                                 : pc + 1;
    });
    warp.yielded |= warp.stalled;
    return;
  }
}

/// The earliest lanes go first, which brings lanes together again after a
/// branch.
void Block::runTurn(Warp &warp) {
  for (warp.yielded = 0; warp.live & ~warp.yielded;) {
    uint32_t pc = UINT32_MAX;
    forEachLane(warp.live & ~warp.yielded,
                [&](int lane) { pc = std::min(pc, warp.pcs[lane]); });
    Mask group = 0;
    forEachLane(warp.live,
                [&](int lane) { group |= Mask(warp.pcs[lane] == pc) << lane; });
    warp.yielded &= ~group;
    runTogether(warp, pc, group);
  }
}

void Block::complete(const Pending &work) {
  const Statement *outer = std::exchange(culprit, work.origin);
  work.complete();
  culprit = outer;
  ++events;
}

void Block::defer(uint64_t address, Pending work) {
  getBarrier(address);
  deferred.emplace_back(address, std::move(work));
  ++events;
}

bool Block::completeAwaitedWork() {
  std::vector<size_t> awaited;
  for (size_t index = 0; index < deferred.size(); ++index)
    if (getBarrier(deferred[index].first).isPolled)
      awaited.push_back(index);
  if (awaited.empty())
    return false;
  auto chosen = deferred.begin() + int64_t(awaited[random() % awaited.size()]);
  Pending work = std::move(chosen->second);
  deferred.erase(chosen);
  complete(work);
  return true;
}

MemoryBarrier &Block::getBarrier(uint64_t address) {
  auto found = barriers.find(address);
  if (found == barriers.end())
    fail("there is no initialised mbarrier at shared offset ",
         int64_t(address) - SharedMemory::kStart);
  return found->second;
}

void Block::arrive(uint64_t address, int64_t count, int64_t bytes) {
  MemoryBarrier &barrier = getBarrier(address);
  barrier.bytes += bytes;
  if ((barrier.pending -= count) < 0)
    fail("an mbarrier gets more arrivals than it expects");
  if (barrier.pending == 0 && barrier.bytes == 0) {
    barrier.phase = !barrier.phase;
    barrier.pending = barrier.expected;
  }
  ++events;
}

int Block::countLiveWarps() const {
  return int(std::ranges::count_if(
      warps, [](const Warp &warp) { return warp.live != 0; }));
}

void Block::reportDeadlock() const {
  std::ostringstream places;
  for (const Warp &warp : warps)
    if (warp.live)
      places << "\n  warp " << warp.index << " waits at PTX line "
             << warp.statement->line << ", " << warp.statement->opcode;
  fail("deadlock:", places.str());
}

void Block::finish() {
  for (Warp &warp : warps)
    for (int lane = 0; lane < kLanes; ++lane) {
      CopyGroups &stores = warp.bulkStores[lane];
      if (!stores.open.empty())
        stores.commit();
      stores.wait(*this, 0);
      if (CopyGroups &copies = warp.copies[lane];
          !copies.open.empty() || !copies.committed.empty())
        copies = {};
    }
  if (std::ranges::count(tensor.isAllocated, true))
    fail("the block ends with tensor memory still allocated");
}

void Block::run(Dim3 position) {
  shared.reset(launch.kernel.text.dynamicShared + launch.dynamicSharedBytes);
  tensor = {};
  namedBarriers = {};
  barriers.clear();
  deferred.clear();
  std::vector<Warp *> order;
  for (Warp &warp : warps)
    start(*order.emplace_back(&warp), position);

  int idle = 0;
  try {
    while (countLiveWarps() > 0 && idle < kIdleRoundsBeforeDeadlock) {
      const int64_t before = events;
      for (auto &[address, barrier] : barriers)
        barrier.isPolled = false;
      std::ranges::shuffle(order, random);
      for (Warp *warp : order)
        runTurn(*warp);
      if (events != before ||
          (++idle >= kIdleRoundsBeforeWork && completeAwaitedWork()))
        idle = 0;
    }
    if (countLiveWarps() == 0)
      return finish();
  } catch (const Error &error) {
    if (!culprit)
      throw;
    fail("PTX line ", culprit->line, ", ", culprit->opcode, ": ", error.what());
  }
  reportDeadlock();
}
