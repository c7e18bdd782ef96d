//===- TensorView.h - Tensors as views of others --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_TENSORVIEW_H
#define SCALELOOM_DIALECT_SL_UTILS_TENSORVIEW_H

#include "scaleloom/Layout/View.h"

#include "mlir/IR/Builders.h"

namespace mlir::linalg {
class LinalgOp;
} // namespace mlir::linalg

namespace mlir::sl {

/// `op` if each element of its one result depends only on constants and on one
/// element of each tensor input, found by a transpose or a broadcast.
linalg::LinalgOp asPointwise(Operation *op);
/// The same, but its tensors may have several `?`, which no view can hold.
bool isPointwiseAtAnyExtents(linalg::LinalgOp op);

/// The dimension of a pointwise op's result that each one of `input` becomes.
SmallVector<int64_t> getTargets(OpOperand &input);

/// Stands for `?` in the index algebra. It is a prime above every static size,
/// so no reshape can split it and no static size equals it.
inline constexpr int64_t kDynamicSize = (int64_t(1) << 31) - 1;
SmallVector<int64_t> toSizes(ArrayRef<int64_t> shape);

/// A tensor that is `source` after reshapes, transposes and broadcasts.
struct TensorView {
  /// The tensor itself.
  explicit TensorView(Value source);
  /// Looks back through as many such ops as it can.
  static TensorView trace(Value tensor);

  /// Returns false, and changes nothing, if no view has that shape.
  bool reshape(ArrayRef<int64_t> shape);
  void broadcast(ArrayRef<int64_t> shape, ArrayRef<int64_t> targets);
  /// From the shape of a pointwise op's `input` to the shape of its result.
  void applyIndexing(OpOperand &input);

  SmallVector<int64_t> getShape() const;
  /// How many neighbours along `dim` are the same element; may be dynamic.
  int64_t getRepeat(size_t dim) const;
  void dropRepeat(size_t dim) { view = view.dropRepeat(dim); }
  bool hasBroadcast() const { return view.hasBroadcast(); }
  /// Whether this is the source's elements, once each and in order.
  bool isReshape() const;

  /// Builds the fewest ops that give this tensor.
  Value materialize(OpBuilder &builder, Location location) const;

  Value source;
  scaleloom::View view;
};

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_TENSORVIEW_H
