//===- ScalarRegion.h - A region that works on scalars ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARREGION_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARREGION_H

#include "SourceOp.h"

namespace mlir::sl {

/// Builds a region of elementwise ops on tensors of rank 0, such as a sort's
/// comparator, in scalar ops.
class ScalarRegion {
public:
  /// The region must take and give scalars with the element types of these
  /// tensors. `duty` words that for the error, as in "compares two scalars".
  ScalarRegion(const SourceOp &source, unsigned index, TypeRange arguments,
               TypeRange results, StringRef duty);

  /// Null unless the region is one block with those types.
  Block *getBody() const { return body; }
  /// Its one op besides the return, or else null.
  Operation *getOnlyOp() const;

  /// After an error, which it reports once, it returns zeros.
  SmallVector<Value> operator()(OpBuilder &builder, ValueRange arguments);
  LogicalResult getStatus() const { return status; }

  /// Narrower floats are computed in this type. An argument may have its own
  /// type or this one.
  std::optional<ElementType> leastFloat;

private:
  using Mapping = DenseMap<Value, Value>;
  Type getStandIn(Type tensor) const;
  LogicalResult translate(Operation *op, OpBuilder &builder,
                          Mapping &scalars) const;
  LogicalResult translateOperands(Operation *op, OpBuilder &builder,
                                  Mapping &scalars,
                                  SmallVectorImpl<Value> &operands) const;

  const SourceOp &source;
  Block *body = nullptr;
  SmallVector<Type> resultTypes;
  StringRef duty;
  LogicalResult status = success();
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARREGION_H
