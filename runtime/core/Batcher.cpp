//===- Batcher.cpp - Cuts a call's steps into runs ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "core/Batcher.h"
#include "core/Operand.h"
#include "support/Error.h"

#include <algorithm>
#include <cstring>

using namespace scaleloom;

static constexpr int64_t kHeaderWords = sizeof(plan::CallTable) / 4,
                         kSegmentWords = sizeof(plan::Segment) / 4;

int64_t Batcher::getMaxTableBytes(const plan::PlanT &plan) {
  if (!plan.batch)
    return 0;
  const int64_t pages = std::ssize(plan.batch->pools) *
                        divideCeil(plan.max_context, plan::kPageTokens);
  return 4 * (kHeaderWords + 2 * plan.max_extent +
              std::min<int64_t>(plan.batch->sequences, plan.max_extent) *
                  (kSegmentWords + pages));
}

void Batcher::checkPlan(const plan::PlanT &plan) {
  const plan::BatchT &batch = *plan.batch;
  auto isTokens = [](const auto &argument) {
    return argument->type == uint8_t(ElementType::I32) &&
           argument->shape == std::vector{plan::kDynamic};
  };
  bool isValid =
      batch.sequences >= 1 && plan.max_context >= 1 &&
      plan.max_context < INT32_MAX / 2 && plan.extents.empty() &&
      batch.pools.size() <= INT16_MAX && getMaxTableBytes(plan) <= INT32_MAX &&
      plan.results.size() == 1 && !plan.results[0]->shape.empty() &&
      std::ranges::count(plan.arguments, false, &plan::ParameterT::is_weight) ==
          1;
  for (const auto &argument : plan.arguments)
    isValid &= argument->is_weight || isTokens(argument);
  for (const plan::PagePool &pool : batch.pools)
    isValid &= pool.pages() >= 1 && pool.window() >= 0;
  for (const plan::StateRegion &region : batch.regions)
    isValid &= region.pool() >= -1 && region.pool() < std::ssize(batch.pools);
  for (const auto &command : plan.call->commands)
    isValid &=
        uint32_t(command->size) < 2 && uint32_t(command->limited_size) < 2;
  if (!isValid)
    requireValid("its sequences do not fit its signature or its cache");
}

Batcher::Batcher(const plan::PlanT &plan, Sequences &sequences)
    : plan(plan), sequences(sequences) {
  segments.reserve(plan.batch->sequences);
  words.reserve(getMaxTableBytes(plan) / 4);
}

void Batcher::checkTokens(const SlSequenceStep &step) const {
  if (!step.tokens)
    fail("the tokens of sequence ", step.sequence, " are null");
  for (int32_t token : std::span(step.tokens, step.numTokens))
    if (token < 0 || token >= plan.batch->vocabulary)
      fail("token ", token, " of sequence ", step.sequence,
           " is out of range: the vocabulary has ", plan.batch->vocabulary);
}

void Batcher::start(std::span<const SlSequenceStep> given, int64_t givenRows) {
  sequences.checkRoom(given);
  int64_t wanted = 0;
  for (const SlSequenceStep &step : given) {
    checkTokens(step);
    if (unsigned(step.logits) > SL_LOGITS_ALL)
      fail("the step of sequence ", step.sequence, " has an unknown 'logits'");
    wanted += step.logits == SL_LOGITS_ALL ? int64_t(step.numTokens)
                                           : step.logits == SL_LOGITS_LAST;
  }
  if (wanted != givenRows)
    fail("the steps ask for ", wanted, " rows of logits, but the output has ",
         givenRows);
  steps = given;
  done = 0;
  segments.clear();
}

bool Batcher::takeRun() {
  for (const plan::Segment &segment : segments)
    sequences.slide(segment.sequence);
  segments.clear();
  if (steps.empty())
    return false;

  // Only the run's first step can continue from an earlier run, and only its
  // last can go on into a later one.
  auto getBegin = [&](size_t index) { return index == 0 ? done : 0; };
  auto countWanted = [&](size_t index) {
    const SlSequenceStep &step = steps[index];
    const int32_t count = segments[index].count;
    return step.logits == SL_LOGITS_ALL
               ? count
               : step.logits == SL_LOGITS_LAST &&
                     getBegin(index) + count == step.numTokens;
  };
  rows = wantedRows = 0;
  for (size_t index = 0; index < steps.size() && rows < plan.max_extent;
       ++index) {
    plan::Segment &segment = segments.emplace_back();
    segment.sequence = int32_t(steps[index].sequence);
    segment.position = int32_t(sequences.getPosition(segment.sequence));
    segment.count = int32_t(std::min<size_t>(
        steps[index].numTokens - getBegin(index), plan.max_extent - rows));
    rows += segment.count;
    wantedRows += countWanted(index);
  }

  // The table holds a header, each row's token, each row's segment number, the
  // segments, and then each segment's pages.
  const auto count = int32_t(segments.size()),
             ownersOffset = int32_t(kHeaderWords + rows),
             segmentsOffset = ownersOffset + rows;
  const plan::CallTable header = {count, segmentsOffset, ownersOffset, 0};
  words.resize(segmentsOffset + count * kSegmentWords);
  // The rows that give logits come first, so that the output layer can skip the
  // others.
  int32_t nextWanted = 0, nextOther = wantedRows;
  for (int32_t index = 0; index < count; ++index) {
    plan::Segment &segment = segments[index];
    const int32_t wanted = countWanted(index), others = segment.count - wanted;
    segment.firstRow = others > 0 ? nextOther : nextWanted;
    nextWanted += wanted;
    nextOther += others;
    segment.lastRow = (wanted > 0 ? nextWanted : nextOther) - 1;
    for (int32_t token = 0; token < segment.count; ++token) {
      const int32_t row = segment.getRow(token);
      words[kHeaderWords + row] = steps[index].tokens[getBegin(index) + token];
      words[ownersOffset + row] = index;
    }
    segment.pagesOffset = int32_t(words.size());
    sequences.extend(segment.sequence, segment.count, words);
  }
  std::memcpy(words.data(), &header, sizeof header);
  std::memcpy(&words[segmentsOffset], segments.data(),
              count * sizeof(plan::Segment));

  done = getBegin(count - 1) + segments.back().count;
  steps = steps.subspan(count - 1);
  if (done == steps.front().numTokens) {
    steps = steps.subspan(1);
    done = 0;
  }
  return true;
}
