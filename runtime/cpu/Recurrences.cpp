//===- Recurrences.cpp - Layers with a state of fixed size ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Recurrences.h"

#include <cmath>
#include <utility>

using namespace scaleloom;
using namespace scaleloom::cpu;

static void convolveSegment(const CausalConv &conv,
                            const plan::Segment &segment,
                            const Workspace &workspace) {
  const int64_t kept = conv.taps - 1;
  float *state = conv.state + segment.sequence * kept * conv.channels;
  if (segment.position == 0)
    std::fill_n(state, kept * conv.channels, 0.0F);
  // A negative token is one from an earlier call, which the state holds.
  auto getRow = [&](int64_t token) {
    return token < 0
               ? state + (kept + token) * conv.channels
               : conv.input + segment.getRow(int32_t(token)) * conv.channels;
  };
  auto convolve = [&](int64_t begin, int64_t end, int) {
    for (int64_t token = begin; token < end; ++token) {
      float *sums =
          conv.result + segment.getRow(int32_t(token)) * conv.channels;
      std::fill_n(sums, conv.channels, 0.0F);
      for (int64_t tap = 0; tap < conv.taps; ++tap) {
        const float *row = getRow(token - kept + tap);
        for (int64_t channel = 0; channel < conv.channels; ++channel)
          sums[channel] +=
              row[channel] * conv.weight[channel * conv.taps + tap];
      }
      for (float &sum : std::span(sums, conv.channels))
        sum /= 1 + std::exp(-sum);
    }
  };
  workspace.forEachRowRange(segment.count, conv.channels * conv.taps, convolve);
  for (int64_t row = 0; row < kept; ++row)
    std::copy_n(getRow(segment.count - kept + row), conv.channels,
                state + row * conv.channels);
}

void cpu::runCausalConv(const CausalConv &conv, const Workspace &workspace) {
  for (const plan::Segment &segment : conv.segments)
    convolveSegment(conv, segment, workspace);
}

using HeadValues = std::array<float, DeltaRule::kMaxHeadSize>;

static void scaleToUnit(std::span<const float> head, HeadValues &unit) {
  float squares = 1e-6F;
  for (float value : head)
    squares += value * value;
  const float factor = 1 / std::sqrt(squares);
  std::ranges::transform(head, unit.begin(),
                         [&](float value) { return value * factor; });
}

/// Runs one head over all of a segment's tokens, so that its state, which each
/// token reads twice, stays in the cache.
static void runDeltaHead(const DeltaRule &rule, const plan::Segment &segment,
                         int64_t head) {
  const int64_t rows = rule.keySize, columns = rule.valueSize,
                keyHead = rule.isTiled
                              ? head % rule.keyHeads
                              : head / (rule.valueHeads / rule.keyHeads),
                keysStart = rule.keyHeads * rows,
                width = 2 * keysStart + rule.valueHeads * columns;
  float *__restrict state =
      rule.state + (segment.sequence * rule.valueHeads + head) * rows * columns;
  if (segment.position == 0)
    std::fill_n(state, rows * columns, 0.0F);
  HeadValues query, key, change, sums;
  for (int32_t index = 0; index < segment.count; ++index) {
    const int64_t token = segment.getRow(index);
    const float *input = rule.input + token * width,
                *value = input + 2 * keysStart + head * columns;
    const int64_t number = token * rule.valueHeads + head;
    const float decay = std::exp(rule.decay[number]), rate = rule.rate[number];
    scaleToUnit({input + keyHead * rows, size_t(rows)}, query);
    scaleToUnit({input + keysStart + keyHead * rows, size_t(rows)}, key);

    std::fill_n(sums.begin(), columns, 0.0F);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column)
        sums[column] += key[row] * state[row * columns + column];
    for (int64_t column = 0; column < columns; ++column)
      change[column] =
          rate * (value[column] - decay * std::exchange(sums[column], 0.0F));
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < columns; ++column) {
        float &element = state[row * columns + column];
        element = element * decay + key[row] * change[column];
        sums[column] += query[row] * element;
      }
    for (int64_t column = 0; column < columns; ++column)
      rule.result[number * columns + column] =
          sums[column] / std::sqrt(float(rows));
  }
}

void cpu::runDeltaRule(const DeltaRule &rule, const Workspace &workspace) {
  workspace.pool.forEach(
      std::ssize(rule.segments) * rule.valueHeads, [&](int64_t task, int) {
        runDeltaHead(rule, rule.segments[task / rule.valueHeads],
                     task % rule.valueHeads);
      });
}
