//===- Products.h - Dots that `sl.dot` does not take as they are ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_PRODUCTS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_PRODUCTS_H

#include "SourceOp.h"

namespace mlir::sl {

/// Whether the dot's algorithm asks for an operand to be rounded first.
bool roundsOperands(const SourceOp &source);

/// Rounds operand `index` of a dot as its algorithm asks, and widens a float
/// that no kernel reads. Updates `tensor` and `type`.
LogicalResult prepareDotOperand(const SourceOp &source, size_t index,
                                Value &tensor, ElementType &type);

/// Sums the products of a dot or a convolution one at a time, for the types
/// that have no kernel: f64, i1, and integers of more than 8 bits.
class ProductSum {
public:
  /// Fails if the result's type cannot hold such a sum, and otherwise remarks
  /// that it is slow.
  static FailureOr<ProductSum> create(const SourceOp &source, ElementType lhs,
                                      ElementType rhs);

  /// Zeros in the result's shape.
  Value createStart() const;
  Value addProduct(OpBuilder &builder, Value sum, Value a, Value b) const;
  Value toResult(Value sums) const;

  const SourceOp &source;
  ElementType lhs, rhs, acc;
};

struct DotSide {
  Value tensor;
  ElementType type;
  ArrayRef<int64_t> batch, free, contracting;
};
LogicalResult translateDotAsLoop(SourceOp &source, const DotSide &lhs,
                                 const DotSide &rhs);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_PRODUCTS_H
