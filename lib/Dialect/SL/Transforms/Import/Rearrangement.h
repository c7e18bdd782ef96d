//===- Rearrangement.h - Ops that only copy elements ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_REARRANGEMENT_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_REARRANGEMENT_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::sl {

/// If the loop `op` only computes an index and reads a tensor there, that read.
/// Otherwise null.
tensor::ExtractOp getGatheringRead(Operation *op);

/// `op`, if it is a scatter whose updates replace what was there.
ScatterOp asOverwrite(Operation *op);

/// Builds such a scatter. Unlike `sl.scatter`, it takes elements of under 8
/// bits.
Value createOverwrite(OpBuilder &builder, Value input, Value rows,
                      Value updates);

/// An op that takes each element of its result from one of its sources.
class Rearrangement {
public:
  static std::optional<Rearrangement> match(OpBuilder &builder, Value tensor);

  /// Applies the op to other tensors of the sources' shapes. A pad adds `fill`.
  TensorView apply(ArrayRef<TensorView> pieces, TypedAttr fill) const;

  bool dependsOnData() const;

  SmallVector<Value> sources;

private:
  Rearrangement(OpBuilder &builder, Value tensor)
      : builder(builder), op(tensor.getDefiningOp()), location(op->getLoc()),
        shape(getShape(tensor.getType())) {}

  bool matchChoice(linalg::LinalgOp choice);
  /// The result's dimension that a gather copies `dim` of its source to.
  std::optional<size_t> getGatheredDim(size_t dim) const;
  /// The most neighbours along `dim` of a source that the op keeps together,
  /// or 0 for any number.
  int64_t getGranule(size_t dim) const;
  Value applyGather(Value source, ArrayRef<int64_t> factors) const;
  TensorView applyScatter(ArrayRef<TensorView> pieces) const;
  /// `parts` have one element for every `factors` of the sources'.
  Value applyTo(ValueRange parts, ArrayRef<int64_t> factors,
                TypedAttr fill) const;

  OpBuilder &builder;
  Operation *op;
  Location location;
  ArrayRef<int64_t> shape;
  /// The condition, if the op is a select.
  std::optional<TensorView> condition;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_REARRANGEMENT_H
