//===- Dequantization.h - A tensor as codes and scales ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZATION_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZATION_H

#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

namespace mlir::sl {

struct MatchedScale {
  static MatchedScale getConstant(OpBuilder &builder, Location location,
                                  ArrayRef<int64_t> shape, ElementType type,
                                  double value);

  /// Maps each element of the source, which must have no steps.
  MatchedScale mapSource(OpBuilder &builder, Type type, BodyBuilder body) const;

  TensorView view;
  /// Unary pointwise ops that the graph applies after broadcasting. They are
  /// applied to the small tensor instead; those past `numNeeded` only widen.
  SmallVector<Operation *> steps = {};
  size_t numNeeded = 0;
  bool isDivisor = false;

  ElementType getType() const;
  /// `compact` is the view without its repeats.
  Value materialize(OpBuilder &builder, Location location,
                    const TensorView &compact) const;
  /// The same view of a source that needs no steps and no division.
  MatchedScale withStepsApplied(OpBuilder &builder) const;
  /// The same, of a source that has been converted to the float `type`.
  MatchedScale withType(OpBuilder &builder, ElementType type) const;
};

/// Keeps one of every `factors[dim]` neighbours, which are repeats.
TensorView dropRepeats(TensorView view, ArrayRef<int64_t> factors);

/// The value that `scalar` was widened from, if that can be a scale too.
Value skipWidening(Value scalar);

/// A tensor whose values are `(codes - zero - zeros) * scales... + offset`,
/// each view having the tensor's shape.
struct Dequantization {
  /// Whether `type` holds every value exactly.
  bool fitsIn(ElementType type) const;

  TensorView codes;
  ElementType element;
  int64_t zero = 0;
  SmallVector<MatchedScale, 2> scales = {};
  std::optional<ElementType> rounding = std::nullopt;
  /// Whether it regroups f32 products, which can move a later rounding.
  bool isRegrouped = false;
  /// These have no steps, and `zeros` are f32.
  std::optional<MatchedScale> zeros = std::nullopt, offset = std::nullopt;
  /// Of `zeros`, if they are known to be integers.
  std::optional<scaleloom::IntegerRange> zeroRange = std::nullopt;
  /// One more factor: an E8M0 that is 1, or NaN where an index was outside its
  /// table.
  std::optional<MatchedScale> validity = std::nullopt;
  /// Whether it was put together from several dequantized tensors.
  bool isJoined = false;
  /// Whether it was read at indices that are data.
  bool isLookedUp = false;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZATION_H
