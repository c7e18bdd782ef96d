//===- Barriers.cpp - Barriers, mbarriers and fences ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"

using namespace scaleloom;
using namespace scaleloom::sim;

static Handler decodeClusterBarrier(Decoder &decoder) {
  decoder.take("aligned");
  if (decoder.take("arrive"))
    return [releases = decoder.takeAny({"release", "relaxed"}) !=
                       "relaxed"](Warp &warp) {
      if (!warp.converge())
        return;
      NamedBarrier &barrier = warp.block.cluster.barrier;
      if (warp.clusterRound)
        fail("it arrives at the cluster's barrier twice, with no wait between");
      warp.clusterRound = barrier.round;
      ++warp.block.events;
      if (releases)
        barrier.views.arrive(warp);
    };
  decoder.require({"wait"});
  decoder.take("acquire");
  return [](Warp &warp) {
    if (!warp.converge())
      return;
    Cluster &cluster = warp.block.cluster;
    if (!warp.clusterRound)
      fail("it waits at the cluster's barrier, and has not arrived");
    // A warp that has exited counts as having arrived.
    auto hasArrived = [&](const Warp &other) {
      return !other.live || other.clusterRound == warp.clusterRound;
    };
    if (warp.clusterRound == cluster.barrier.round) {
      if (!std::ranges::all_of(cluster.blocks, [&](const Block &block) {
            return std::ranges::all_of(block.warps, hasArrived);
          }))
        return warp.stall();
      cluster.barrier.complete();
    }
    warp.clusterRound.reset();
    cluster.barrier.views.pass(warp);
    ++cluster.events;
  };
}

static Handler decodeNamedBarrier(Decoder &decoder) {
  if (decoder.take("warp")) {
    decoder.require({"sync"});
    return [&lanes = decoder.value(0)](Warp &warp) {
      warp.converge(readUniform(warp, lanes));
    };
  }
  if (decoder.take("cluster"))
    return decodeClusterBarrier(decoder);
  decoder.take("cta");
  decoder.take("aligned");
  const std::string_view mode = decoder.takeAny({"sync", "arrive", "red"});
  const bool votes = mode == "red";
  if (votes)
    decoder.require({"or", "pred"});
  if (mode.empty())
    decoder.refuse();
  const Operand *count =
      decoder.size() > (votes ? 3 : 1) ? &decoder.value(votes + 1) : nullptr;
  return [=, &result = decoder.value(0), &name = decoder.value(votes),
          &vote = decoder.value(decoder.size() - 1)](Warp &warp) {
    if (!warp.converge())
      return;
    Block &block = warp.block;
    NamedBarrier &barrier = block.namedBarriers[readUniform(warp, name) %
                                                block.namedBarriers.size()];
    if (!warp.barrierRound) {
      warp.barrierRound = barrier.round;
      ++barrier.arrived;
      barrier.views.arrive(warp);
      ++block.events;
      forEachLane(votes ? warp.active : 0,
                  [&](int lane) { barrier.anyVote |= warp.test(vote, lane); });
    }
    if (barrier.round == warp.barrierRound &&
        barrier.arrived >= (count ? int(readUniform(warp, *count)) / kLanes
                                  : block.countLiveWarps()))
      barrier.complete();
    if (mode != "arrive" && barrier.round == warp.barrierRound)
      return warp.stall();
    warp.barrierRound.reset();
    if (mode != "arrive")
      barrier.views.pass(warp);
    ++block.events;
    forEachLane(votes ? warp.active : 0,
                [&](int lane) { warp[result][lane] = barrier.result; });
  };
}

static Handler decodeBarrierWait(Decoder &decoder) {
  decoder.require({"parity"});
  return [&result = decoder.value(0), &address = decoder.address(1),
          &parity = decoder.value(2)](Warp &warp) {
    const MemoryBarrier *passed = nullptr;
    forEachLane(warp.active, [&](int lane) {
      MemoryBarrier &barrier = warp.block.getBarrier(
          warp.block.getOffset(warp.getAddress(address, lane)));
      const bool isOver = barrier.phase != bool(warp[parity][lane] & 1);
      warp[result][lane] = isOver;
      warp.block.events += isOver;
      barrier.isPolled |= !isOver;
      warp.yielded |= Mask(!isOver) << lane;
      if (isOver && std::exchange(passed, &barrier) != &barrier)
        barrier.views.pass(warp);
    });
  };
}

static Handler decodeBarrierInit(Decoder &decoder) {
  return [&address = decoder.address(0),
          &count = decoder.value(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      const uint64_t at = warp.block.getOffset(warp.getAddress(address, lane));
      const int64_t expected = uint32_t(warp[count][lane]);
      checkAlignment(at, 8);
      warp.block.shared.checkBounds(at, 8);
      warp.block.barriers.insert_or_assign(at,
                                           MemoryBarrier{expected, expected});
    });
  };
}

/// `arrive`, `expect_tx`, or both. The last operand is the bytes to expect, or
/// else how many arrivals it makes.
static Handler decodeBarrierArrive(Decoder &decoder) {
  const bool arrives = decoder.take("arrive"),
             expects = decoder.take("expect_tx");
  const Operand *amount =
      expects || decoder.size() > 2 ? &decoder.value(arrives + 1) : nullptr;
  if (!arrives && !expects)
    decoder.refuse();
  return [=, isClusterWide = decoder.isClusterWide,
          &operand = decoder.address(arrives)](Warp &warp) {
    const MemoryBarrier *last = nullptr;
    forEachLane(warp.active, [&](int lane) {
      const uint64_t address = warp.getAddress(operand, lane);
      auto [block, offset] =
          isClusterWide
              ? warp.block.locate(address)
              : SharedPlace{warp.block, warp.block.getOffset(address)};
      MemoryBarrier &barrier = block.getBarrier(offset);
      if (arrives && std::exchange(last, &barrier) != &barrier)
        barrier.views.arrive(warp);
      const uint32_t given = amount ? uint32_t(warp[*amount][lane]) : 1;
      block.arrive(offset, expects ? arrives : given, expects ? given : 0);
    });
  };
}

static Handler decodeMemoryBarrier(Decoder &decoder) {
  decoder.require({"b64"});
  decoder.takeSemantics();
  if (decoder.takeSpace() != Space::Shared)
    decoder.refuse();
  if (!decoder.takeAny({"try_wait", "test_wait"}).empty())
    return decodeBarrierWait(decoder);
  return decoder.take("init") ? decodeBarrierInit(decoder)
                              : decodeBarrierArrive(decoder);
}

static Handler decodeFence(Decoder &decoder) {
  if (decoder.take("mbarrier_init")) {
    decoder.require({"release", "cluster"});
    return [](Warp &) {};
  }
  if (decoder.take("proxy")) {
    decoder.require({"async"});
    if (decoder.takeSpace() == Space::Global)
      return [](Warp &) {};
    return [](Warp &warp) { warp.block.shared.fence(warp.index); };
  }
  decoder.takeAny({"sc", "acq_rel"});
  const std::string_view scope =
      decoder.takeAny({"cta", "cluster", "gl", "gpu", "sys"});
  if (scope.empty())
    decoder.refuse();
  if (scope == "cta" || scope == "cluster")
    return [](Warp &) {};
  return [](Warp &warp) {
    warp.accessor.share();
    warp.accessor.view.fence();
  };
}

/// griddepcontrol. We assume the worst case, that a dependent launch starts at
/// once, so launch_dependents changes nothing.
static Handler decodeGridDependency(Decoder &decoder) {
  if (decoder.take("launch_dependents"))
    return [](Warp &) {};
  decoder.require({"wait"});
  return [](Warp &warp) { warp.accessor.view.hasWaited = true; };
}

Handler sim::decodeBarrier(Decoder &decoder) {
  static const std::map<std::string_view, Handler (*)(Decoder &)> decoders = {
      {"bar", decodeNamedBarrier},
      {"barrier", decodeNamedBarrier},
      {"fence", decodeFence},
      {"griddepcontrol", decodeGridDependency},
      {"mbarrier", decodeMemoryBarrier},
      {"membar", decodeFence}};
  auto found = decoders.find(decoder.name);
  return found == decoders.end() ? nullptr : found->second(decoder);
}
