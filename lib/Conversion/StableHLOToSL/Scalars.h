//===- Scalars.h - Building an element of a result --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARS_H

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::sl {

/// Builds scalar ops on values of one type.
struct Scalars {
  OpBuilder &builder;
  Location location;
  ElementType type;

  template <typename Op, typename... Args> Value make(Args... args) const {
    return Op::create(builder, location, args...);
  }
  Value constant(double value) const {
    return make<arith::ConstantOp>(
        getScalarAttr(builder.getContext(), type, value));
  }
  /// An integer with the low bits of `code`, which a double may not hold.
  Value bits(uint64_t code) const {
    return make<arith::ConstantOp>(builder.getIntegerAttr(
        getBitsType(), APInt(64, code).trunc(getBitWidth(type))));
  }
  Value select(Value condition, Value a, Value b) const {
    return make<arith::SelectOp>(condition, a, b);
  }
  Value test(arith::CmpIPredicate predicate, Value a, double b) const {
    return make<arith::CmpIOp>(predicate, a, constant(b));
  }
  Value test(arith::CmpFPredicate predicate, Value a, double b) const {
    return make<arith::CmpFOp>(predicate, a, constant(b));
  }
  Value bitcast(Value value, Type to) const {
    return value.getType() == to ? value : make<arith::BitcastOp>(to, value);
  }
  Value isNaN(Value a) const {
    return make<arith::CmpFOp>(arith::CmpFPredicate::UNO, a, a);
  }

  Type getBitsType() const { return builder.getIntegerType(getBitWidth(type)); }
  bool isSigned() const {
    return getInfo(type).kind == scaleloom::ElementInfo::Kind::Signed;
  }
};

using ScalarRule = Value (*)(const Scalars &, ValueRange);

/// Checks the operands from `first` on. `mayBeScalar` lists those that may
/// have rank 0.
LogicalResult expectSameOperands(SourceOp &source, size_t first,
                                 ElementType type,
                                 ArrayRef<size_t> mayBeScalar = {});

/// Applies `rule` to each element of the operands, which are of `type`.
LogicalResult
replaceWithBody(SourceOp &source, ElementType type,
                function_ref<Value(const Scalars &, ValueRange)> rule);

/// An integer of the same width whose signed order is that of `scalar`. Floats
/// are in IEEE 754's total order: -NaN first, -0 before 0, and NaN last.
Value createOrderKey(const Scalars &s, Value scalar);
/// The float nearest to `scalar` with so many bits, in its own type. As in XLA,
/// a narrower exponent leaves no subnormals.
Value reducePrecision(const Scalars &s, Value scalar, int64_t exponentBits,
                      int64_t mantissaBits);
Value computeNextAfter(const Scalars &s, ValueRange x);
LogicalResult translateBitcast(SourceOp &source);
LogicalResult translateReducePrecision(SourceOp &source);

/// CHLO's functions that `math` lacks.
Value computeBesselI1e(const Scalars &s, ValueRange x);
Value computeDigamma(const Scalars &s, ValueRange x);
Value computeErfInv(const Scalars &s, ValueRange x);
Value computeLgamma(const Scalars &s, ValueRange x);
Value computePolygamma(const Scalars &s, ValueRange x);
Value computeZeta(const Scalars &s, ValueRange x);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SCALARS_H
