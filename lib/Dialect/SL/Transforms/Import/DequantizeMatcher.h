//===- DequantizeMatcher.h - Finding codes and scales ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H

#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

namespace mlir::sl {

struct MatchedScale {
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
};

/// A tensor whose values are `(codes - zero) * scales...`, each view having
/// the tensor's shape.
struct Dequantization {
  TensorView codes;
  ElementType element;
  int64_t zero = 0;
  SmallVector<MatchedScale, 2> scales = {};
  std::optional<ElementType> rounding = std::nullopt;
  /// Whether it regroups f32 products, which can move a later rounding.
  bool isRegrouped = false;
};

/// Roundings to f32 are not kept: they are no larger than the sum's own. With
/// `mayRegroup`, `codes * (a * b)` has two scales and `codes / a` has one. Any
/// ops that it creates are pure, and unused so far.
std::optional<Dequantization> matchDequantization(Value tensor,
                                                  bool mayRegroup);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DEQUANTIZEMATCHER_H
