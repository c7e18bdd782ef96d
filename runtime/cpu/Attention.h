//===- Attention.h - Grouped causal attention over a cache ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_ATTENTION_H
#define SCALELOOM_RUNTIME_CPU_ATTENTION_H

#include "cpu/Workspace.h"

namespace scaleloom::cpu {

struct AttentionShape {
  int64_t heads, keyHeads, headSize;
  /// The most tokens in a sequence.
  int64_t context;
  /// How many tokens a query attends to, its own included.
  int64_t window;
  float scale;

  /// The rest describes the cache, as `plan::Attention` does.
  ElementType element;
  int64_t pages;
  float keyScale, valueScale;
  int32_t pool;

  ScratchSize getScratchSize(int64_t maxTokens) const;
};

/// Each tensor is `[tokens, heads, headSize]`.
struct AttentionCall {
  const float *queries, *keys, *values;
  float *results;
  uint8_t *cache;
  /// Null unless the cache has 8 bits.
  float *scales;
  std::span<const plan::Segment> segments;
  /// Null if there is one sequence, which has every page.
  const plan::CallTable *table;
  /// Null, or each head's attention sink: an extra score that has no value.
  const float *sinks;
};

/// Adds the keys and values to the cache, and then attends.
void runAttention(const AttentionShape &shape, const AttentionCall &call,
                  const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_ATTENTION_H
