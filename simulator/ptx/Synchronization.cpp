//===- Synchronization.cpp - Branches, barriers and shuffles --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"

using namespace scaleloom;
using namespace scaleloom::sim;

/// Of an operand that every active lane gives alike.
static uint32_t readUniform(Warp &warp, const Operand &operand) {
  return uint32_t(warp[operand][warp.getFirstLane()]);
}

static Handler decodeBarrier(Decoder &decoder) {
  if (decoder.take("warp")) {
    decoder.require({"sync"});
    return [&lanes = decoder.value(0)](Warp &warp) {
      warp.converge(readUniform(warp, lanes));
    };
  }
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
      ++block.events;
      forEachLane(votes ? warp.active : 0,
                  [&](int lane) { barrier.anyVote |= warp.test(vote, lane); });
    }
    if (barrier.round == warp.barrierRound &&
        barrier.arrived >= (count ? int(readUniform(warp, *count)) / kLanes
                                  : block.countLiveWarps()))
      barrier = {barrier.round + 1, 0, false, barrier.anyVote};
    if (mode != "arrive" && barrier.round == warp.barrierRound)
      return warp.stall();
    warp.barrierRound.reset();
    ++block.events;
    forEachLane(votes ? warp.active : 0,
                [&](int lane) { warp[result][lane] = barrier.result; });
  };
}

static Handler decodeBarrierWait(Decoder &decoder) {
  decoder.require({"parity"});
  return [&result = decoder.value(0), &address = decoder.address(1),
          &parity = decoder.value(2)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      MemoryBarrier &barrier =
          warp.block.getBarrier(warp.getAddress(address, lane));
      const bool isOver = barrier.phase != bool(warp[parity][lane] & 1);
      warp[result][lane] = isOver;
      warp.block.events += isOver;
      barrier.isPolled |= !isOver;
      warp.yielded |= Mask(!isOver) << lane;
    });
  };
}

static Handler decodeMemoryBarrier(Decoder &decoder) {
  decoder.require({"b64"});
  if (decoder.takeSpace() != Space::Shared)
    decoder.refuse();
  if (!decoder.takeAny({"try_wait", "test_wait"}).empty())
    return decodeBarrierWait(decoder);
  if (decoder.take("init"))
    return
        [&address = decoder.address(0), &count = decoder.value(1)](Warp &warp) {
          forEachLane(warp.active, [&](int lane) {
            const uint64_t at = warp.getAddress(address, lane);
            const int64_t expected = uint32_t(warp[count][lane]);
            checkAlignment(at, 8);
            warp.block.shared.checkBounds(at, 8);
            warp.block.barriers.insert_or_assign(
                at, MemoryBarrier{expected, expected});
          });
        };
  decoder.require({"arrive"});
  const Operand *bytes =
      decoder.take("expect_tx") ? &decoder.value(2) : nullptr;
  if (decoder.size() != (bytes ? 3 : 2))
    decoder.refuse();
  return [bytes, &address = decoder.address(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      warp.block.arrive(warp.getAddress(address, lane), 1,
                        bytes ? uint32_t(warp[*bytes][lane]) : 0);
    });
  };
}

static Handler decodeFence(Decoder &decoder) {
  if (decoder.take("mbarrier_init")) {
    decoder.require({"release", "cluster"});
    return [](Warp &) {};
  }
  decoder.require({"proxy", "async"});
  decoder.take("shared::cta");
  return [](Warp &warp) { warp.block.shared.fence(warp.index); };
}

static Handler decodeShuffle(Decoder &decoder) {
  decoder.require({"sync", "b32"});
  const std::string_view mode = decoder.takeAny({"bfly", "idx"});
  if (mode.empty())
    decoder.refuse();
  return [mode, results = decoder.list(0, 0), &input = decoder.value(1),
          &other = decoder.value(2), &limits = decoder.value(3),
          &lanes = decoder.value(4)](Warp &warp) {
    if (!warp.converge(readUniform(warp, lanes)))
      return;
    std::array<uint64_t, kLanes> values;
    std::copy_n(warp[input], kLanes, values.begin());
    const uint32_t segment = readUniform(warp, limits) >> 8 & 31,
                   clamp = readUniform(warp, limits) & 31;
    forEachLane(warp.active, [&](uint32_t lane) {
      const uint32_t given = warp[other][lane] & 31,
                     source = mode == "bfly"
                                  ? lane ^ given
                                  : (lane & segment) | (given & ~segment);
      const bool isInside = source <= ((lane & segment) | (clamp & ~segment));
      if (isInside && !(warp.active >> source & 1))
        fail("lane ", lane, " reads lane ", source, ", which takes no part");
      warp[results[0]][lane] = values[isInside ? source : lane];
      if (results.size() > 1)
        warp[results[1]][lane] = isInside;
    });
  };
}

static Handler decodeElect(Decoder &decoder) {
  decoder.require({"sync"});
  return [results = decoder.list(0, 2), &lanes = decoder.value(1)](Warp &warp) {
    forEachLane(warp.converge(readUniform(warp, lanes)) ? warp.active : 0,
                [&](int lane) {
                  warp[results[0]][lane] = warp.getFirstLane();
                  warp[results[1]][lane] = lane == warp.getFirstLane();
                });
  };
}

/// No block is ever cancelled, which the hardware may also choose.
static Handler decodeLaunchControl(Decoder &decoder) {
  decoder.requireFeature(feature::kLaunchControl);
  decoder.require({"b128"});
  if (decoder.take("query_cancel")) {
    if (!decoder.take("is_canceled") || !decoder.take("pred"))
      decoder.require({"get_first_ctaid", "v4", "b32"});
    return [results = decoder.list(0, 0)](Warp &warp) {
      for (const Operand &result : results)
        forEachLane(warp.active, [&](int lane) { warp[result][lane] = 0; });
    };
  }
  decoder.require(
      {"try_cancel", "async", "shared::cta", "mbarrier::complete_tx::bytes"});
  decoder.take("multicast::cluster::all");
  return [&response = decoder.address(0),
          &barrier = decoder.address(1)](Warp &warp) {
    forEachLane(warp.active, [&](int lane) {
      Block &block = warp.block;
      const uint64_t to = warp.getAddress(response, lane),
                     at = warp.getAddress(barrier, lane);
      block.shared.reserve(to, 16);
      block.defer(at, {warp.statement, [=, &block] {
                         std::fill_n(block.shared.write(to, 16, {}), 16, 0);
                         block.arrive(at, 0, -16);
                       }});
    });
  };
}

Handler sim::decodeSynchronization(Decoder &decoder) {
  static const std::map<std::string_view, Handler (*)(Decoder &)> decoders = {
      {"bar", decodeBarrier},
      {"barrier", decodeBarrier},
      {"clusterlaunchcontrol", decodeLaunchControl},
      {"elect", decodeElect},
      {"fence", decodeFence},
      {"mbarrier", decodeMemoryBarrier},
      {"shfl", decodeShuffle}};
  if (auto found = decoders.find(decoder.name); found != decoders.end())
    return found->second(decoder);
  if (decoder.name == "bra") {
    decoder.take("uni");
    return [target = decoder.get(0, Operand::Kind::Label).slot](Warp &warp) {
      warp.jump = target;
    };
  }
  if (decoder.name == "ret" || decoder.name == "exit")
    return [](Warp &warp) {
      warp.live &= ~warp.active;
      ++warp.block.events;
    };
  if (decoder.name == "trap")
    return [](Warp &) { fail("the kernel trapped"); };
  if (decoder.name != "setmaxnreg")
    return nullptr;
  decoder.require({"sync", "aligned", "u32"});
  decoder.takeAny({"inc", "dec"});
  return [](Warp &warp) { warp.converge(); };
}
