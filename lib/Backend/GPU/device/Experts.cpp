//===- Experts.cpp - A router's choice, and tables of groups --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GroupRows.h"
#include "Handoff.h"

using namespace scaleloom::gpu;

SL_CONFIG(ChoiceConfig, choice);

extern "C" void slGroupRows(const Arguments &arguments) {
  groupRows(arguments, reinterpret_cast<const int32_t *>(arguments.buffers[0]));
}

/// Maps a float to an integer that sorts in the same order. NaN becomes 1,
/// which is below every number.
static uint32_t getRank(float key) {
  const uint32_t bits = toBits(key + 0.0F);
  return key != key ? 1 : bits >> 31 ? ~bits : bits | 1U << 31;
}
static float getKey(uint32_t rank) {
  return toFloat(rank >> 31 ? rank << 1 >> 1 : ~rank);
}

static uint32_t getWarpMaximum(uint32_t value) {
  return reduceLanes(value, kWarpSize,
                     [](uint32_t a, uint32_t b) { return max(a, b); });
}

namespace {
/// One token's experts, which the lanes of a warp hold in turn.
class Ballot {
public:
  Ballot(const float *logits, const float *bias) {
    float largest = -__builtin_inff();
    forEachExpert([&](int at, uint32_t expert) {
      scores[at] = logits[expert];
      ranks[at] = getRank(scores[at]);
      largest = __builtin_fmaxf(largest, scores[at]);
    });
    largest = getKey(getWarpMaximum(getRank(largest)));
    forEachExpert([&](int at, uint32_t) {
      scores[at] = choice.isSigmoid ? 1 / (1 + approximateExp(-scores[at]))
                                    : approximateExp(scores[at] - largest);
      total += scores[at];
    });
    total = choice.isSigmoid ? 1 : sumWarp(total);
    // Without a bias or groups, the ranks of the logits stay: they have the
    // order of the scores, and do not saturate.
    if (choice.hasBias || choice.groups > 1)
      forEachExpert([&](int at, uint32_t expert) {
        ranks[at] =
            getRank(scores[at] / total + (choice.hasBias ? bias[expert] : 0));
      });
  }

  /// Rules out the experts outside the best groups. A group's merit is the sum
  /// of its two best scores, and lane `g` holds that of group `g`.
  void keepBestGroups() {
    const uint32_t size = choice.experts / choice.groups;
    uint32_t merit = 0, kept = 0;
    SL_NO_UNROLL
    for (uint32_t group = 0; group < uint32_t(choice.groups); ++group) {
      const Best first = findBest(
                     [&](uint32_t expert) { return expert / size == group; }),
                 second = findBest([&](uint32_t expert) {
                   return expert / size == group && expert != first.expert;
                 });
      merit = getLane() == group
                  ? getRank(getKey(first.rank) + getKey(second.rank))
                  : merit;
    }
    SL_NO_UNROLL
    for (int round = 0; round < choice.topGroups; ++round) {
      const uint32_t group =
          ~getWarpMaximum(merit == getWarpMaximum(merit) ? ~getLane() : 0);
      kept |= 1U << group;
      merit = getLane() == group ? 0 : merit;
    }
    forEachExpert([&](int at, uint32_t expert) {
      ranks[at] = kept >> expert / size & 1 ? ranks[at] : 0;
    });
  }

  /// Lane `s` writes slot `s`.
  void choose(int32_t *ids, float *weights) {
    uint32_t own = 0;
    float weight = 0;
    SL_NO_UNROLL
    for (uint32_t slot = 0; slot < uint32_t(choice.slots); ++slot) {
      const uint32_t best = findBest([](uint32_t) { return true; }).expert;
      float score = 0;
      forEachExpert([&](int at, uint32_t expert) {
        score = expert == best ? scores[at] : score;
        ranks[at] = expert == best ? 0 : ranks[at];
      });
      score = sumWarp(score);
      own = getLane() == slot ? best : own;
      weight = getLane() == slot ? score : weight;
    }
    const float divisor = choice.normalizes ? sumWarp(weight) + 1e-20F : total;
    if (getLane() < uint32_t(choice.slots)) {
      ids[getLane()] = int32_t(own);
      weights[getLane()] = weight / divisor * choice.scale;
    }
  }

private:
  static constexpr int kMaxPerLane = ChoiceConfig::kMaxExperts / kWarpSize;

  struct Best {
    uint32_t rank, expert;
  };

  static void forEachExpert(auto visit) {
    SL_UNROLL
    for (int at = 0; at < int(divideCeil(choice.experts, kWarpSize)); ++at)
      if (const uint32_t expert = at * kWarpSize + getLane();
          expert < uint32_t(choice.experts))
        visit(at, expert);
  }

  /// Among equals, the first.
  Best findBest(auto isAllowed) const {
    Best own = {0, ~0U};
    forEachExpert([&](int at, uint32_t expert) {
      if (isAllowed(expert) && ranks[at] > own.rank)
        own = {ranks[at], expert};
    });
    const uint32_t rank = getWarpMaximum(own.rank);
    return {rank, ~getWarpMaximum(own.rank == rank ? ~own.expert : 0)};
  }

  float scores[kMaxPerLane] = {}, total = 0;
  /// 0 for an expert that is taken or ruled out.
  uint32_t ranks[kMaxPerLane] = {};
};
} // namespace

/// A warp takes a token. The buffers are the logits, any bias, the ids and the
/// weights. If a table follows them, the last block to finish writes it.
extern "C" void slChooseExperts(const Arguments &arguments) {
  auto getFloats = [&](int buffer) {
    return reinterpret_cast<float *>(arguments.buffers[buffer]);
  };
  auto *ids =
      reinterpret_cast<int32_t *>(arguments.buffers[1 + choice.hasBias]);
  forEachItem(
      choice.tokens.get(arguments.extent), kWarpSize,
      [&](uint64_t token, bool) {
        Ballot ballot(getFloats(0) + token * choice.experts, getFloats(1));
        if (choice.topGroups < choice.groups)
          ballot.keepBestGroups();
        ballot.choose(ids + token * choice.slots,
                      getFloats(2 + choice.hasBias) + token * choice.slots);
      });
  auto shareVote = [](bool vote) {
    return shareFirstVote(getSharedBase(), vote);
  };
  if (grouping.groups.count > 0 &&
      arriveLast(arguments, 0, countBlocks(launch.threads), getThread() == 0,
                 shareVote))
    groupRows(arguments, ids);
}
