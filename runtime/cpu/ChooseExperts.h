//===- ChooseExperts.h - A router's choice ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_CHOOSEEXPERTS_H
#define SCALELOOM_RUNTIME_CPU_CHOOSEEXPERTS_H

#include "cpu/Workspace.h"

namespace scaleloom::cpu {

/// The operands and attributes of `nn.choose_experts`.
struct ExpertChoice {
  static constexpr int64_t kMaxExperts = 1024;

  int64_t tokens, experts, slots;
  /// Both are 1 if the experts are not grouped.
  int64_t groups, topGroups;
  bool isSigmoid, normalizes;
  float scale;

  /// `bias` may be null.
  const float *logits, *bias;
  int32_t *ids;
  float *weights;
};

void chooseExperts(const ExpertChoice &choice, const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_CHOOSEEXPERTS_H
