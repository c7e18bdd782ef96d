//===- RaggedDot.h - The ways into sl.ragged_dot ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_RAGGEDDOT_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_RAGGEDDOT_H

#include "DotGeneral.h"

namespace mlir::sl {

/// What a pattern needs of the importer to look behind an op's operands.
struct EarlierOps {
  /// The translation of a value that has been imported.
  function_ref<Value(Value)> lookup;
  /// Imports an op that the pattern has added.
  function_ref<LogicalResult(Operation *)> import;
  /// Whether a block's argument is one of the function's, and no weight.
  function_ref<bool(BlockArgument)> isInput;
};

/// Whether the function around `source` can have one dimension that is the
/// product of `sizes`.
bool canMergeSizes(const SourceOp &source, ArrayRef<Extent> sizes);

/// An `sl.ragged_dot` of `rows`, which is `lhs` as an operand, with the
/// matrices of `stack`. Gives the sums in the accumulator's type.
FailureOr<Value> createRaggedSums(SourceOp &source, Value rows,
                                  const DotFactor &lhs, DotFactor stack,
                                  Value groups, bool byId);

/// A ragged dot whose groups divide a free dimension of its left operand.
struct RaggedRows {
  /// Returns why `sl.ragged_dot` cannot express this dot. If it returns
  /// nothing, the factors are ready for `translate`.
  std::optional<std::string> prepare(SourceOp &source);
  LogicalResult translate(SourceOp &source) const;

  DotFactor lhs, rhs;
  int64_t dim;
  Value sizes;
  ElementType sizeType;
};

// Each of these translates a `dot_general` if it finds its pattern, and
// otherwise leaves `source` with no results.

/// A copy of the left operand for each group, with the other groups' rows set
/// to zero: JAX's `ragged_dot` for a CPU.
LogicalResult raiseMaskedDot(SourceOp &source, const EarlierOps &earlier);
/// An operand that holds, for each token, the matrices that its ids name.
LogicalResult raiseGatheredDot(SourceOp &source, const EarlierOps &earlier);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_RAGGEDDOT_H
