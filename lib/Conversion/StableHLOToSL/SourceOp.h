//===- SourceOp.h - A StableHLO op being translated -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SOURCEOP_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SOURCEOP_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Of an op that may be unregistered, in its generic form or its pretty one.
Attribute getSourceAttr(Operation *op, StringRef name);

/// The text after `key =` or `"key":`, up to the next separator. A list is
/// given without its brackets. StableHLO's own attributes and XLA's JSON are
/// both read this way.
std::optional<StringRef> findField(StringRef text, StringRef key);

/// Nothing about the op is trusted, except that its operands and results are
/// ranked tensors of types that we support.
struct SourceOp {
  Operation *op;
  /// Without the dialect's prefix.
  StringRef name;
  /// Already translated: their integers are signless.
  SmallVector<Value> operands;
  /// The original types, with any tuple flattened.
  SmallVector<RankedTensorType> resultTypes;
  OpBuilder &builder;
  SmallVector<Value> results = {};

  Location getLoc() const { return op->getLoc(); }
  InFlightDiagnostic error() const { return op->emitOpError(); }

  ArrayRef<int64_t> getOperandShape(size_t index) const {
    return sl::getShape(operands[index].getType());
  }
  ElementType getOperandType(size_t index) const {
    return getElementType(op->getOperand(index).getType());
  }
  ArrayRef<int64_t> getShape() const { return resultTypes[0].getShape(); }
  ElementType getType() const { return getElementType(resultTypes[0]); }
  Type getScalarType() const {
    return sl::getScalarType(op->getContext(), getType());
  }

  LogicalResult expectCounts(size_t numOperands, size_t numResults = 1) const;
  /// Fails unless the result has this shape and element type.
  LogicalResult expectResult(ArrayRef<int64_t> shape, ElementType type) const;

  /// Empty if the attribute is absent.
  std::string getText(StringRef attribute) const;
  FailureOr<SmallVector<int64_t>> getIntegers(StringRef attribute,
                                              size_t count) const;
  /// Distinct numbers below `rank`; one integer counts as a list.
  FailureOr<SmallVector<int64_t>> getDimensions(StringRef attribute,
                                                size_t rank) const;
  LogicalResult checkDimensions(ArrayRef<int64_t> dims, size_t rank) const;

  LogicalResult replaceWith(Value value) {
    results = {value};
    return success();
  }
};

using Translation = LogicalResult (*)(SourceOp &);

/// Each returns null for the ops of the others.
Translation lookupElementwise(StringRef name);
Translation lookupMovement(StringRef name);
LogicalResult translateDotGeneral(SourceOp &source);
LogicalResult translateCustomCall(SourceOp &source);

/// StableHLO's `convert`, on a scalar and on a tensor.
Value convertScalar(OpBuilder &builder, Location location, Value scalar,
                    ElementType from, ElementType to);
Value convertTensor(OpBuilder &builder, Location location, Value tensor,
                    ElementType from, ElementType to);

/// `tensor` as an operand of `sl.dot`, or an error if it cannot be one.
FailureOr<Value> createDotOperand(SourceOp &source, Value tensor,
                                  const Format &format);
/// Sums in `acc`, multiplies by `factor` unless that is null, and converts to
/// the type of the source's result.
Value createDot(SourceOp &source, Value lhs, Value rhs, ElementType acc,
                Value factor = {});

/// Replaces each call, and each composite, by the body that it names.
LogicalResult inlineCalls(ModuleOp module);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SOURCEOP_H
