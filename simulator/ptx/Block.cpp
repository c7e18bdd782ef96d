//===- Block.cpp - One thread block, as it runs ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Cluster.h"
#include "support/Error.h"

#include <algorithm>
#include <charconv>

using namespace scaleloom;
using namespace scaleloom::sim;

void CopyGroups::wait(Block &block, size_t allowed) {
  for (; committed.size() > allowed; committed.pop_front())
    for (const Pending &copy : committed.front())
      block.cluster.complete(copy);
}

Block::Block(Cluster &cluster, uint32_t rank)
    : cluster(cluster), rank(rank), launch(cluster.launch),
      global(cluster.global), log(cluster.log), counters(cluster.counters),
      events(cluster.events) {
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

uint64_t Block::readSpecial(std::string_view name, Dim3 position,
                            uint32_t thread) const {
  const uint64_t window = uint64_t(rank) << kRankShift;
  if (name.starts_with(kStaticShared)) {
    uint64_t offset = 0;
    std::from_chars(name.begin() + kStaticShared.size(), name.end(), offset);
    return window + offset;
  }
  const std::pair<std::string_view, uint64_t> scalars[] = {
      {"%dynamic_smem_base", window + launch.kernel.text.dynamicShared},
      {"%laneid", thread % kLanes},
      {"_", 0},
      {"%cluster_ctarank", rank},
      {"%cluster_nctarank", getVolume(cluster.size)}};
  for (auto [scalar, value] : scalars)
    if (name == scalar)
      return value;
  auto countClusters = [&](Dim3 blocks) {
    return Dim3{blocks[0] / cluster.size[0], blocks[1] / cluster.size[1],
                blocks[2] / cluster.size[2]};
  };
  const std::pair<std::string_view, Dim3> vectors[] = {
      {"%tid.", unflatten(thread, launch.threads)},
      {"%ctaid.", position},
      {"%ntid.", launch.threads},
      {"%nctaid.", launch.grid},
      {"%clusterid.", countClusters(position)},
      {"%nclusterid.", countClusters(launch.grid)},
      {"%cluster_ctaid.", unflatten(rank, cluster.size)},
      {"%cluster_nctaid.", cluster.size}};
  for (auto [prefix, vector] : vectors)
    if (name.starts_with(prefix) && name.size() == prefix.size() + 1 &&
        name.back() >= 'x' && name.back() <= 'z')
      return vector[name.back() - 'x'];
  fail(
      "'", name,
      "' is not declared, and is no special register that the simulator knows");
}

/// The registers that a thread starts with: the most that the launch bounds
/// allow, which is what ptxas gives a kernel that uses setmaxnreg.
static int64_t countRegisters(const KernelText &text) {
  constexpr int64_t perMultiprocessor = 65536, unit = 8;
  return std::min(text.maxRegisters,
                  perMultiprocessor / text.maxThreads / text.minBlocks) /
         unit * unit;
}

void Block::start(Dim3 position) {
  const KernelText &text = launch.kernel.text;
  number = position[0] +
           launch.grid[0] * (position[1] + launch.grid[1] * position[2]);
  shared.reset(text.dynamicShared + launch.dynamicSharedBytes);
  tensor = {};
  namedBarriers = {};
  barriers.clear();
  freeRegisters = 0;
  for (Warp &warp : warps) {
    const int count = std::min<int>(kLanes, int(getVolume(launch.threads)) -
                                                warp.index * kLanes);
    warp.live = ~Mask(0) >> (kLanes - count);
    warp.pcs.fill(0);
    warp.isWgmmaFenced = false;
    warp.wgmmaGroup = 0;
    warp.clusterRound.reset();
    warp.accessor = {{number, uint32_t(warp.index)}};
    warp.registers = countRegisters(text);
    for (const auto &[name, slot] : text.specials)
      for (int lane = 0; lane < count; ++lane)
        warp[{.slot = slot}][lane] =
            readSpecial(name, position, warp.index * kLanes + lane);
  }
}

/// Runs the lanes of `group`, which are all at `pc`, until they diverge, wait,
/// or catch up with other lanes of the warp.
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
        *(cluster.culprit = warp.statement = &kernel.text.statements[pc]);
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

/// Runs a warp until each lane has exited or must wait. The lanes with the
/// lowest program counter go first, which makes them reconverge after a branch.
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

uint64_t Block::getOffset(uint64_t address) const {
  if (uint32_t(address) >> kRankShift != rank)
    fail("the shared address 0x", std::hex, address,
         " is out of bounds of this block");
  return address & ((1 << kRankShift) - 1);
}

SharedPlace Block::locate(uint64_t address) const {
  const uint32_t owner = uint32_t(address) >> kRankShift;
  if (owner >= cluster.blocks.size())
    fail("the shared address 0x", std::hex, address,
         " is out of bounds of the cluster");
  Block &block = owner == rank ? cluster.blocks[rank] : cluster.getBlock(owner);
  return {block, block.getOffset(address)};
}

void Block::defer(uint64_t offset, Pending work) {
  getBarrier(offset);
  cluster.deferred.push_back({this, offset, std::move(work)});
  ++events;
}

MemoryBarrier &Block::getBarrier(uint64_t offset) {
  auto found = barriers.find(offset);
  if (found == barriers.end())
    fail("there is no initialised mbarrier at shared offset ",
         int64_t(offset) - SharedMemory::kStart);
  return found->second;
}

void Block::arrive(uint64_t offset, int64_t count, int64_t bytes) {
  MemoryBarrier &barrier = getBarrier(offset);
  barrier.bytes += bytes;
  if ((barrier.pending -= count) < 0)
    fail("an mbarrier gets more arrivals than it expects");
  if (barrier.pending == 0 && barrier.bytes == 0) {
    barrier.phase = !barrier.phase;
    barrier.pending = barrier.expected;
    barrier.views.complete();
  }
  ++events;
}

int Block::countLiveWarps() const {
  return int(std::ranges::count_if(
      warps, [](const Warp &warp) { return warp.live != 0; }));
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
  for (const Warp &warp : warps)
    if (!warp.awaitedSums.empty())
      fail("the block ends while a wgmma may still run; a wait is missing");
  if (std::ranges::count(tensor.isAllocated, true))
    fail("the block ends with tensor memory still allocated");
}
