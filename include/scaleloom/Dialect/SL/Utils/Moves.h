//===- Moves.h - Ops that only rearrange a tensor ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_MOVES_H
#define SCALELOOM_DIALECT_SL_UTILS_MOVES_H

#include "scaleloom/Layout/Chain.h"

#include "mlir/IR/Operation.h"

namespace mlir::sl {

/// A reshape, transpose, broadcast, slice or pad of one tensor, perhaps with a
/// cast of each element.
struct Move {
  /// Nothing if `value` is made in any other way.
  static std::optional<Move> match(Value value);

  /// Whether the result's bytes are a range of the source's, so that it takes
  /// no pass over them.
  bool isFree() const;

  Operation *op;
  Value source;
  scaleloom::Movement movement;
  /// The scalar region that casts each element, or null.
  Block *cast = nullptr;
  /// Whether any cast is a bitcast.
  bool keepsBits = true;
};

/// Whether the layout of the scaled value that `use` reads may change. Other
/// users depend on its exact type, or read its padding.
bool takesAnyLayout(OpOperand &use);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_MOVES_H
