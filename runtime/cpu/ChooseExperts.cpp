//===- ChooseExperts.cpp - A router's choice ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/ChooseExperts.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::cpu;

using ExpertKeys = std::array<float, ExpertChoice::kMaxExperts>;
using ExpertList = std::array<int32_t, ExpertChoice::kMaxExperts>;

/// Moves the best `count` of `candidates` to their front, best first. NaN ranks
/// last, and among equal keys the lower index wins.
static void takeBest(std::span<int32_t> candidates, int64_t count,
                     const ExpertKeys &keys) {
  std::ranges::partial_sort(
      candidates, candidates.begin() + count, [&](int32_t a, int32_t b) {
        return std::tuple(std::isnan(keys[a]),
                          std::isnan(keys[a]) ? 0 : -keys[a], a) <
               std::tuple(std::isnan(keys[b]),
                          std::isnan(keys[b]) ? 0 : -keys[b], b);
      });
}

/// The experts of the best groups, as a range of `experts`.
static std::span<int32_t> listCandidates(const ExpertChoice &choice,
                                         const ExpertKeys &keys,
                                         ExpertList &experts) {
  const int64_t size = choice.experts / choice.groups;
  std::iota(experts.begin(), experts.begin() + choice.experts, 0);
  if (choice.topGroups < choice.groups) {
    ExpertKeys groupKeys;
    ExpertList groups;
    for (int32_t group = 0; group < choice.groups; ++group) {
      const std::span<int32_t> own =
          std::span(experts).subspan(group * size, size);
      takeBest(own, 2, keys);
      groupKeys[group] = keys[own[0]] + keys[own[1]];
      groups[group] = group;
    }
    takeBest(std::span(groups).first(choice.groups), choice.topGroups,
             groupKeys);
    for (int64_t at = 0; at < choice.topGroups * size; ++at)
      experts[at] = int32_t(groups[at / size] * size + at % size);
  }
  return std::span(experts).first(choice.topGroups * size);
}

static void chooseForToken(const ExpertChoice &choice, int64_t token) {
  const float *logits = choice.logits + token * choice.experts;
  const float largest = *std::max_element(logits, logits + choice.experts);
  auto getScore = [&](int64_t expert) {
    return choice.isSigmoid ? 1 / (1 + std::exp(-logits[expert]))
                            : std::exp(logits[expert] - largest);
  };
  // With no bias and no groups, the logits rank the experts as the scores
  // would, so only the chosen experts need a score.
  const bool ranksScores = choice.bias || choice.groups > 1;
  float total = choice.isSigmoid ? 1 : 0;
  if (!choice.isSigmoid && (ranksScores || !choice.normalizes))
    for (int64_t expert = 0; expert < choice.experts; ++expert)
      total += getScore(expert);
  ExpertKeys keys;
  for (int64_t expert = 0; expert < choice.experts; ++expert)
    keys[expert] = ranksScores ? getScore(expert) / total +
                                     (choice.bias ? choice.bias[expert] : 0)
                               : logits[expert];

  ExpertList experts;
  takeBest(listCandidates(choice, keys, experts), choice.slots, keys);
  std::copy_n(experts.begin(), choice.slots, choice.ids + token * choice.slots);
  const std::span weights(choice.weights + token * choice.slots,
                          size_t(choice.slots));
  std::transform(experts.begin(), experts.begin() + choice.slots,
                 weights.begin(), getScore);
  if (choice.normalizes)
    total = std::accumulate(weights.begin(), weights.end(), 1e-20F);
  for (float &weight : weights)
    weight = weight / total * choice.scale;
}

void cpu::chooseExperts(const ExpertChoice &choice,
                        const Workspace &workspace) {
  // `forEachRowRange` measures work in elements. Ranking one expert costs about
  // as much as staging this many.
  constexpr int64_t cost = 32;
  workspace.forEachRowRange(choice.tokens, cost * choice.experts,
                            [&](int64_t begin, int64_t end, int) {
                              for (int64_t token = begin; token < end; ++token)
                                chooseForToken(choice, token);
                            });
}
