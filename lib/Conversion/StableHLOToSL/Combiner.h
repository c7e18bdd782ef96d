//===- Combiner.h - The region of a reduction -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H

#include "SourceOp.h"

namespace mlir::sl {

/// Builds the region of a reduce, a reduce_window or a scatter in scalar ops.
/// If the region does arithmetic, narrow floats are carried in f32 from step to
/// step, as in XLA: in bf16, 256 + 1 is 256.
class Combiner {
public:
  explicit Combiner(const SourceOp &source);

  /// Whether the region is this op on its two arguments, and nothing else.
  bool is(StringRef name) const;
  /// Whether no result depends on another's input or partial result.
  bool isSeparable() const;
  /// Carries floats in at least `type`.
  void carryIn(ElementType type) { leastFloat = type; }

  /// The type in which result `index` is carried, and the ways into and out of
  /// it.
  Type getPartialType(size_t index = 0) const;
  Value toPartial(Value tensor, size_t index = 0) const;
  Value toResult(Value tensor, size_t index = 0) const;

  /// Its arguments may be of either type. After an error, which it reports, it
  /// returns `partials`.
  SmallVector<Value> operator()(OpBuilder &builder, ValueRange partials,
                                ValueRange elements);
  LogicalResult getStatus() const { return status; }

private:
  using Scalars = DenseMap<Value, Value>;
  LogicalResult translate(Operation *op, OpBuilder &builder,
                          Scalars &scalars) const;
  FailureOr<SmallVector<Value>>
  translate(OpBuilder &builder, ValueRange partials, ValueRange elements) const;

  const SourceOp &source;
  /// Null unless the op has one region of one block.
  Block *body;
  std::optional<ElementType> leastFloat;
  LogicalResult status = success();
};

/// Checks that the operands are `count` inputs of one shape, and then their
/// initial values.
LogicalResult checkReductionInputs(SourceOp &source, size_t count);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_COMBINER_H
