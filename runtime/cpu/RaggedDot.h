//===- RaggedDot.h - A dot with a matrix for each group ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_RAGGEDDOT_H
#define SCALELOOM_RUNTIME_CPU_RAGGEDDOT_H

#include "cpu/Dot.h"

namespace scaleloom::cpu {

/// Which weight matrix each row of a ragged dot's result is multiplied by.
struct Groups {
  /// The group of each row if `byId`, and otherwise the size of each group.
  std::span<const int32_t> values;
  bool byId;
  int64_t count;
  /// The rows of the result: a multiple of the left operand's rows. Each of
  /// those feeds that many consecutive result rows, as a token feeds its
  /// experts.
  int64_t rows;

  /// Throws for a negative size, sizes that exceed the rows, or an unknown id.
  void check() const;
};

/// Reads only the formats and the numbers of groups and rows.
ScratchSize getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                           const Format &rhs, const Groups &groups);

/// Like `runDot`, with one weight matrix for each group. A row's sums have the
/// bits that a dense dot would give them.
void runRaggedDot(const Dot &dot, const Groups &groups,
                  const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_RAGGEDDOT_H
