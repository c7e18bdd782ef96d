//===- Control.cpp - Branches, exits and launch control -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"

using namespace scaleloom;
using namespace scaleloom::sim;

/// clusterlaunchcontrol. Every attempt to cancel a cluster fails here, as it
/// may on hardware.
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
  return [isMulticast = decoder.take("multicast::cluster::all"),
          &response = decoder.address(0),
          &barrier = decoder.address(1)](Warp &warp) {
    Cluster &cluster = warp.block.cluster;
    const uint16_t ranks =
        isMulticast ? (1 << cluster.blocks.size()) - 1 : 1 << warp.block.rank;
    forEachLane(warp.active, [&](int lane) {
      const uint64_t to = warp.block.getOffset(warp.getAddress(response, lane)),
                     at = warp.block.getOffset(warp.getAddress(barrier, lane));
      cluster.forEachBlock(ranks, [&](Block &block) {
        block.shared.reserve(to, 16);
        block.defer(at, {warp.statement, [=, &block] {
                           std::fill_n(block.shared.write(to, 16, {}), 16, 0);
                           block.arrive(at, 0, -16);
                         }});
      });
    });
  };
}

/// A warp that wants more registers waits for others to give them up.
static Handler decodeSetRegisters(Decoder &decoder) {
  decoder.require({"sync", "aligned", "u32"});
  const bool grows = decoder.take("inc");
  if (!grows)
    decoder.require({"dec"});
  return [grows, &count = decoder.value(0)](Warp &warp) {
    if (!warp.converge())
      return;
    const int64_t wanted = readUniform(warp, count),
                  change = wanted - warp.registers;
    if (wanted < 24 || wanted > 256 || wanted % 8 != 0 ||
        (grows ? change < 0 : change > 0))
      fail("a thread cannot go from ", warp.registers, " registers to ", wanted,
           " this way");
    if (change > warp.block.freeRegisters)
      return warp.stall();
    warp.block.freeRegisters -= change;
    warp.registers = wanted;
    ++warp.block.events;
  };
}

Handler sim::decodeControl(Decoder &decoder) {
  if (decoder.name == "clusterlaunchcontrol")
    return decodeLaunchControl(decoder);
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
  // It only signals a performance counter.
  if (decoder.name == "pmevent")
    return [](Warp &) {};
  if (decoder.name == "trap")
    return [](Warp &) { fail("the kernel trapped"); };
  if (decoder.name == "nanosleep" && decoder.take("u32"))
    return [](Warp &warp) { warp.yielded |= warp.active; };
  return decoder.name == "setmaxnreg" ? decodeSetRegisters(decoder) : nullptr;
}
