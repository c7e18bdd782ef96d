//===- ElementFormula.h - One element of a tensor, as scalar ops ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Questions about a tensor that do not depend on its spelling, such as where
// its scales change or what its table holds, are answered by evaluating this.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_ELEMENTFORMULA_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_ELEMENTFORMULA_H

#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "mlir/IR/IRMapping.h"

namespace mlir::sl {

/// Computes an element from its position, with every move and elementwise op
/// that made the tensor inlined. What cannot be inlined is read by
/// `tensor.extract`. The ops are in a block of their own, outside the IR.
class ElementFormula {
public:
  explicit ElementFormula(Value tensor);

  /// Whether the op that makes `tensor` can be inlined.
  static bool canInline(Value tensor);

  Value getResult() const { return result; }
  ValueRange getPosition() const { return body->getArguments(); }
  /// The ops that the result needs, in order.
  ArrayRef<Operation *> getOps() const { return ops; }

  /// Builds the ops that compute `scalar`, one of the formula's values, at
  /// `position`.
  Value cloneAt(OpBuilder &builder, Value scalar, ValueRange position) const;

private:
  std::unique_ptr<Block> body;
  SmallVector<Operation *> ops;
  Value result;
};

/// `tensor` again, computed in one loop with no tensors in between.
Value createInlined(OpBuilder &builder, Location location, Value tensor);

/// The ops of its own block that `scalar` needs, in order, but for those that
/// compute `given` values.
SmallVector<Operation *> findNeededOps(Value scalar, ValueRange given);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_ELEMENTFORMULA_H
