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

class ExtentInference;

/// Whether `op` is of StableHLO, or of a dialect that comes with it.
bool isSourceOp(Operation *op);

/// Whether `op`, which may be null, is the StableHLO op with this name.
bool isStableHLOOp(Operation *op, StringRef name);

/// An attribute of an op that may be unregistered. The generic form of such an
/// op keeps its attributes in a dictionary of properties, so this looks there
/// too.
Attribute getSourceAttr(Operation *op, StringRef name);

/// The target that a `custom_call` names. Empty if `op` names none.
StringRef getCallTarget(Operation *op);

/// Whether a tensor type has a dimension of size 0.
inline bool hasNoElements(Type type) {
  return llvm::is_contained(getShape(type), 0);
}

/// The text after `key =` or `"key":`, up to the next separator. A list is
/// given without its brackets. StableHLO's own attributes and XLA's JSON are
/// both read this way.
std::optional<StringRef> findField(StringRef text, StringRef key);

/// `least` if `type` is a narrower float, or else `type`.
inline ElementType widen(ElementType type, std::optional<ElementType> least) {
  return least && isFloat(type) && getBitWidth(type) < getBitWidth(*least)
             ? *least
             : type;
}

/// A StableHLO op as its translation sees it. The translation must verify the
/// op: all that is known is that its operands and results are ranked tensors of
/// types that we support. The `expect` methods report their own errors.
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
  /// Within a region, operands and results are scalars and not tensors of rank
  /// 0.
  bool isScalar = false;
  /// Within a region that accumulates, narrower floats are computed in this
  /// type.
  std::optional<ElementType> leastFloat = std::nullopt;
  /// May be null if every shape is static.
  ExtentInference *extents = nullptr;

  Location getLoc() const { return op->getLoc(); }
  InFlightDiagnostic error() const { return op->emitOpError(); }

  ArrayRef<int64_t> getOperandShape(size_t index) const {
    return sl::getShape(op->getOperand(index).getType());
  }
  ElementType getOperandType(size_t index) const {
    return widen(getElementType(op->getOperand(index).getType()), leastFloat);
  }
  ArrayRef<int64_t> getShape() const { return resultTypes[0].getShape(); }
  ElementType getType() const {
    return widen(getElementType(resultTypes[0]), leastFloat);
  }
  Type getScalarType() const {
    return sl::getScalarType(op->getContext(), getType());
  }

  RankedTensorType getResultType() const {
    return RankedTensorType::get(getShape(), getScalarType());
  }
  /// The shapes again, with a formula for each `?`.
  Extents getOperandExtents(size_t index) const;
  Extents getExtents() const;
  /// The formulas of the `?` of its operands and results, each once.
  Extents getDistinctExtents() const;
  /// An element of a shape tensor of the original function.
  std::optional<Extent> readSize(Value sizes, size_t index) const;

  /// The value of `size`, as an `index`.
  Value getSize(IndexBuilder &at, const Extent &size) const;
  /// A size from a type may be a `?`, which does not say which extent it is.
  Value getSize(IndexBuilder &at, int64_t size) const = delete;

  LogicalResult expectCounts(size_t numOperands, size_t numResults = 1) const;
  LogicalResult expectStatic() const;
  /// Fails unless the shape tensor `sizes` is as long as `shape`.
  LogicalResult expectExtents(Value sizes, ArrayRef<int64_t> shape) const;
  /// Reports that the op would cut or lengthen a `?`.
  LogicalResult refuseAlongDynamic() const {
    return error()
           << "is supported beside a dynamic dimension, but not along it";
  }
  /// Fails unless the result has this shape and element type.
  LogicalResult expectResult(ArrayRef<int64_t> shape, ElementType type) const;

  /// Empty if the attribute is absent.
  std::string getText(StringRef attribute) const;
  FailureOr<SmallVector<int64_t>> getIntegers(StringRef attribute,
                                              size_t count) const;
  /// Distinct numbers below `rank`; one integer counts as a list.
  FailureOr<SmallVector<int64_t>> getDimensions(StringRef attribute,
                                                size_t rank) const;
  /// The same, from a field of a StableHLO attribute. Empty if it is absent.
  FailureOr<SmallVector<int64_t>> getField(StringRef attribute, StringRef key,
                                           size_t rank) const;
  LogicalResult checkDimensions(ArrayRef<int64_t> dims, size_t rank) const;

  LogicalResult replaceWith(Value value, LogicalResult status = success()) {
    results = {value};
    return status;
  }
};

/// The amounts by which a `pad` or a `dynamic_pad` pads each dimension.
struct Padding {
  static FailureOr<Padding> read(SourceOp &source);
  Extents apply(ArrayRef<Extent> shape) const;

  Extents low, high;
  SmallVector<int64_t> interior;
};

/// The part that each dimension of a dot's operand plays.
struct DotDimensions {
  static FailureOr<DotDimensions> read(SourceOp &source, size_t operand);

  SmallVector<int64_t> batch, free, contracting;
  /// For a ragged dot's right operand, the dimension that counts its matrices.
  SmallVector<int64_t> group = {};
};
inline constexpr StringLiteral kRaggedNumbersAttr =
    "ragged_dot_dimension_numbers";

/// Verifies an op, builds what replaces it, and sets `results`.
using Translation = LogicalResult (*)(SourceOp &);

/// Makes integers signless, and drops StableHLO's bounds.
Type translateType(Type type);

/// Null for an op that is not supported.
Translation lookupTranslation(StringRef name);

/// Each of these covers one family of ops, and returns null for any other.
Translation lookupCollective(StringRef name);
Translation lookupElementwise(StringRef name);
Translation lookupIndexing(StringRef name);
Translation lookupMovement(StringRef name);
LogicalResult translateApproxTopK(SourceOp &source);
LogicalResult translateBitGenerator(SourceOp &source);
LogicalResult translateConvolution(SourceOp &source);
LogicalResult translatePad(SourceOp &source);
LogicalResult translateRaggedDot(SourceOp &source);
LogicalResult translateReduce(SourceOp &source);
LogicalResult translateReduceWindow(SourceOp &source);
LogicalResult translateScatter(SourceOp &source);
LogicalResult translateSelectAndScatter(SourceOp &source);
LogicalResult translateSort(SourceOp &source);
LogicalResult translateThreefry(SourceOp &source);
LogicalResult translateTopK(SourceOp &source);
LogicalResult translateDotGeneral(SourceOp &source);
LogicalResult translateCustomCall(SourceOp &source);
/// For an op that changes no value, such as a note about sharding.
LogicalResult translateIdentity(SourceOp &source);
/// For any op with an operand or a result of size 0. `translate` is the op's
/// usual translation.
LogicalResult translateWithEmpty(SourceOp &source, Translation translate);

/// A `compare`'s direction ("eq", "lt" and so on), and whether it uses the
/// total order of floats.
std::string getDirection(Operation *compare);
bool isTotalOrder(const SourceOp &compare);

/// StableHLO's `convert`, on a scalar and on a tensor.
Value convertScalar(OpBuilder &builder, Location location, Value scalar,
                    ElementType from, ElementType to);
Value convertTensor(OpBuilder &builder, Location location, Value tensor,
                    ElementType from, ElementType to);

/// StableHLO's `pad`. `fill` has rank 0.
FailureOr<Value> padTensor(SourceOp &source, Value tensor,
                           ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                           ArrayRef<int64_t> interior, Value fill);
Value createReverse(SourceOp &source, Value tensor, ArrayRef<int64_t> dims);
/// A tensor of rank 0 that holds a size.
Value createSizeTensor(OpBuilder &builder, Location location,
                       const Extent &size, Type element);

/// `index`, but at most `most`, and at least 0 in any case.
Value clampIndex(IndexBuilder &at, Value index, Value most);

/// `tensor` as an operand of `sl.dot`, or an error if it cannot be one.
FailureOr<Value> createDotOperand(SourceOp &source, Value tensor,
                                  const Format &format);
/// Sums in `acc`, multiplies by `factor` unless that is null, and converts to
/// the type of the source's result.
Value createDot(SourceOp &source, Value lhs, Value rhs, ElementType acc,
                Value factor = {});

/// Turns each composite that is a top_k or a ragged_dot into that op. Gives
/// each ApproxTopK this attribute in place of its comparator.
void respellCalls(ModuleOp module);
inline constexpr StringLiteral kWantsLargestAttr = "sl.wants_largest";

/// Replaces each call, and each composite, by the body that it names.
LogicalResult inlineCalls(ModuleOp module);

/// Replaces each `sdy.manual_computation` by its body, and sets `sl.ranks`. Its
/// operands pass through `sdy.own_part`, an op of our own with the attributes
/// of an `all_gather`, and its results through that.
LogicalResult inlineShardMaps(ModuleOp module);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SOURCEOP_H
