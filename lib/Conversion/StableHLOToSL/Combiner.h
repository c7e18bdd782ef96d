//===- Combiner.h - The region of a reduction -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H

#include "ScalarRegion.h"

namespace mlir::sl {

/// Builds the region of a reduce, a reduce_window or a scatter in scalar ops.
/// If the region does arithmetic, narrow floats are carried in f32 from step to
/// step, as in XLA: in bf16, 256 + 1 is 256.
class Combiner {
public:
  explicit Combiner(const SourceOp &source, unsigned region = 0);

  /// Whether the region is this op on its two arguments, and nothing else.
  bool is(StringRef name) const;
  /// Whether no result depends on another's input or partial result.
  bool isSeparable() const;
  /// Whether result `index` is always one of its own two arguments.
  bool onlySelects(size_t index) const;
  /// Carries floats in at least `type`.
  void carryIn(ElementType type) { region.leastFloat = type; }

  /// The type in which result `index` is carried, and the ways into and out of
  /// it.
  Type getPartialType(size_t index = 0) const;
  Value toPartial(Value tensor, size_t index = 0) const;
  Value toResult(Value tensor, size_t index = 0) const;

  /// Its arguments may be of either type. After an error, which it reports, it
  /// returns zeros.
  SmallVector<Value> operator()(OpBuilder &builder, ValueRange partials,
                                ValueRange elements);
  LogicalResult getStatus() const { return region.getStatus(); }

private:
  const SourceOp &source;
  ScalarRegion region;
};

/// Checks that the operands are `count` inputs of one shape, and then their
/// initial values.
LogicalResult checkReductionInputs(SourceOp &source, size_t count);

/// Reduces `inputs` along `dims`, in a tree of loops that
/// each have one result. Gives the source's results.
SmallVector<Value> reduceInTree(SourceOp &source, Combiner &combine,
                                ValueRange inputs, ArrayRef<int64_t> dims);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H
