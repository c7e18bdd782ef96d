//===- Lanes.cpp - Exchanges among a warp's lanes -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/LoadStore.h"

using namespace scaleloom;
using namespace scaleloom::sim;

static Handler decodeShuffle(Decoder &decoder) {
  decoder.require({"sync", "b32"});
  const std::string_view mode = decoder.takeAny({"bfly", "idx", "up", "down"});
  if (mode.empty())
    decoder.refuse();
  return [mode, results = decoder.list(0, 0), &input = decoder.value(1),
          &other = decoder.value(2), &limits = decoder.value(3),
          &lanes = decoder.value(4)](Warp &warp) {
    if (!warp.converge(readUniform(warp, lanes)))
      return;
    std::array<uint64_t, kLanes> values;
    std::copy_n(warp[input], kLanes, values.begin());
    const int segment = int(readUniform(warp, limits) >> 8 & 31),
              clamp = int(readUniform(warp, limits) & 31);
    forEachLane(warp.active, [&](int lane) {
      const int given = int(warp[other][lane] & 31),
                limit = (lane & segment) | (clamp & ~segment),
                source = mode == "bfly" ? lane ^ given
                         : mode == "up" ? lane - given
                         : mode == "down"
                             ? lane + given
                             : (lane & segment) | (given & ~segment);
      const bool isInside = mode == "up" ? source >= limit : source <= limit;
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

static Handler decodeVote(Decoder &decoder) {
  decoder.require({"sync"});
  const std::string_view mode = decoder.takeAny({"all", "any", "ballot"});
  if (mode.empty())
    decoder.refuse();
  decoder.require({mode == "ballot" ? "b32" : "pred"});
  return [mode, &result = decoder.value(0), &vote = decoder.value(1),
          &lanes = decoder.value(2)](Warp &warp) {
    if (!warp.converge(readUniform(warp, lanes)))
      return;
    Mask votes = 0;
    forEachLane(warp.active, [&](int lane) {
      votes |= Mask(warp.test(vote, lane)) << lane;
    });
    const Mask outcome = mode == "all"   ? votes == warp.active
                         : mode == "any" ? votes != 0
                                         : votes;
    forEachLane(warp.active, [&](int lane) { warp[result][lane] = outcome; });
  };
}

static Handler decodeReduce(Decoder &decoder) {
  decoder.require({"sync"});
  return [combine = takeCombiner(decoder), &result = decoder.value(0),
          &input = decoder.value(1), &lanes = decoder.value(2)](Warp &warp) {
    if (!warp.converge(readUniform(warp, lanes)))
      return;
    uint64_t total = readUniform(warp, input);
    forEachLane(warp.active & (warp.active - 1),
                [&](int lane) { total = combine(total, warp[input][lane]); });
    forEachLane(warp.active, [&](int lane) { warp[result][lane] = total; });
  };
}

/// Transposes an 8x8 matrix, of which four lanes share each row.
static Handler decodeMoveMatrix(Decoder &decoder) {
  decoder.require({"sync", "aligned", "m8n8", "trans", "b16"});
  return [&result = decoder.value(0), &input = decoder.value(1)](Warp &warp) {
    if (!warp.converge())
      return;
    std::array<uint32_t, kLanes> words = {};
    for (int row = 0; row < 8; ++row)
      for (int column = 0; column < 8; ++column)
        words[column * 4 + row / 2] |=
            uint32_t(
                uint16_t(warp[input][row * 4 + column / 2] >> column % 2 * 16))
            << row % 2 * 16;
    std::ranges::copy(words, warp[result]);
  };
}

Handler sim::decodeLaneExchange(Decoder &decoder) {
  static const std::map<std::string_view, Handler (*)(Decoder &)> decoders = {
      {"elect", decodeElect},
      {"movmatrix", decodeMoveMatrix},
      {"redux", decodeReduce},
      {"shfl", decodeShuffle},
      {"vote", decodeVote}};
  auto found = decoders.find(decoder.name);
  return found == decoders.end() ? nullptr : found->second(decoder);
}
