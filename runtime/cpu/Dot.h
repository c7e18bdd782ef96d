//===- Dot.h - A dot with packed weights ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_DOT_H
#define SCALELOOM_RUNTIME_CPU_DOT_H

#include "abi/Tile.h"
#include "cpu/ScaledMatrix.h"
#include "cpu/Workspace.h"

namespace scaleloom::cpu {

struct PackedMatrix {
  const Format *format;
  /// `batch` is 1 if all matrices of the left operand share these weights.
  int64_t batch, rows;
  const uint8_t *data;
};

struct Epilogue {
  plan::TileFunction function;
  uint8_t *const *buffers;
  int64_t extent;
};

/// One weight that a dot multiplies by. Merged siblings have one each.
struct Product {
  PackedMatrix rhs;
  Epilogue epilogue;
  /// Its epilogue reads the previous one's result, element for element.
  bool readsPrevious;
  /// Only in a ragged dot: null, or a `[groups, N]` bias to add to the sums.
  const float *bias = nullptr;
};

struct Dot {
  DotKernel kernel;
  ElementType accumulator;
  ScaledMatrix lhs;
  /// Their weights have one format and one batch size.
  std::span<const Product> products;
};

/// Enough scratch for any kernel set of this processor. Reads only the formats
/// and shapes, so the data may be null.
ScratchSize getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                           const Format &rhs);

/// Hands every sum to the epilogue once. Threads never split K, so the bits
/// depend neither on their number nor on the other rows.
void runDot(const Dot &dot, const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_DOT_H
