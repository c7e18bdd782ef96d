//===- Feeds.h - Which operands a cut of a result cuts ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_FEEDS_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_FEEDS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

namespace mlir::sl {

/// An operand, or a tensor that a loop's body reads, and the axis of it that
/// runs along with an axis of the result.
struct Feed {
  OpOperand *use;
  int64_t axis;
};

/// The feeds of `axis`, if its op can compute a part of that axis from parts of
/// them and the whole of its other operands. Otherwise nothing.
std::optional<SmallVector<Feed>> findFeeds(Value value, int64_t axis);

/// The tensors whose last axis the loop that gives `value` reads at indices
/// that it looks up, as an activation order does. Each rank needs all of them.
SmallVector<OpOperand *> findPermutedReads(Value value);

/// The right operand of `op`, if that is a dot with no epilogue on a parameter.
ParameterOp getDotWeight(Operation *op);

/// The limits on where an axis may be cut among the ranks, gathered from all
/// the ops that feed it.
struct Grain {
  /// Whether a cut would reach a weight, and so is worth making.
  bool reachesWeight = false;
  /// Each part is a multiple of this.
  int64_t unit = 1;
  /// If the axis runs over heads: the op that has them, and how many there are
  /// to share out in each of the axis's `sections`.
  Operation *owner = nullptr;
  int64_t heads = 0, sections = 1;
};

Grain findGrain(Value value, int64_t axis);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_SHARD_FEEDS_H
