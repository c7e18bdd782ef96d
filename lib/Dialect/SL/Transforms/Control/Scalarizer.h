//===- Scalarizer.h - Elements that the host computes -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_SCALARIZER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_SCALARIZER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::sl {

/// Computes one element of an integer tensor with scalar ops, by copying the
/// bodies of the loops that make it.
class Scalarizer {
public:
  /// Adds the tensors that `value`, a scalar or a tensor, is computed from, and
  /// that the host would have to read.
  void findData(Value value, SetVector<Value> &data) const;

  /// Has the host read the one element of `tensor` in front of `loop`, so that
  /// within the loop it is no longer data.
  void readBefore(Operation *loop, Value tensor);

  /// The one element of `tensor`.
  Value computeOnly(OpBuilder &builder, Value tensor);

private:
  /// Null unless it was read for a loop around `where`.
  Value lookupRead(Value tensor, Operation *where) const;
  Value computeElement(OpBuilder &builder, Value tensor, ValueRange position);
  Value copyScalar(OpBuilder &builder, Value scalar, IRMapping &mapping,
                   ValueRange position);

  /// What `readBefore` has read, by the loop and the tensor.
  DenseMap<std::pair<Operation *, Value>, Value> reads;
  /// The tensors of one element that `computeOnly` has met in this call.
  DenseMap<Value, Value> computed;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_CONTROL_SCALARIZER_H
