//===- Recurrences.h - Layers with a state of fixed size --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each takes one token at a time, so its bits do not depend on how the tokens
// are cut into calls.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_RECURRENCES_H
#define SCALELOOM_RUNTIME_CPU_RECURRENCES_H

#include "cpu/Workspace.h"

namespace scaleloom::cpu {

/// The operands of `nn.causal_conv`.
struct CausalConv {
  int64_t channels, taps;
  /// A segment at position 0 clears its sequence's state, which may be garbage.
  std::span<const plan::Segment> segments;
  const float *input, *weight;
  /// Each sequence's latest `taps - 1` rows of the input, oldest first.
  float *state;
  float *result;
};

void runCausalConv(const CausalConv &conv, const Workspace &workspace);

/// The operands and attributes of `nn.delta_rule`.
struct DeltaRule {
  static constexpr int64_t kMaxHeadSize = 512;

  int64_t keyHeads, keySize, valueHeads, valueSize;
  bool isTiled;
  std::span<const plan::Segment> segments;
  const float *input, *decay, *rate;
  /// `[sequences, value heads, key size, value size]`.
  float *state;
  float *result;
};

void runDeltaRule(const DeltaRule &rule, const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_RECURRENCES_H
