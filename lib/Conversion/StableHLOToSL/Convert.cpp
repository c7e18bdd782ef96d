//===- Convert.cpp - StableHLO's convert, on scalars and tensors ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

using namespace mlir;
using namespace mlir::sl;

using Kind = scaleloom::ElementInfo::Kind;
using FloatTest = arith::CmpFPredicate;
using IntTest = arith::CmpIPredicate;

/// Truncates towards zero and saturates; NaN gives 0.
static Value convertFloatToInteger(const Scalars &s, Value x, ElementType to) {
  Scalars out = {s.builder, s.location, to};
  Type type = getScalarType(x.getContext(), to);
  Value inRange = out.isSigned() ? s.make<arith::FPToSIOp>(type, x)
                                 : s.make<arith::FPToUIOp>(type, x);
  Value result = s.select(s.test(FloatTest::OGE, x, getMax(to) + 1),
                          out.constant(getMax(to)), inRange);
  result = s.select(s.test(FloatTest::OLE, x, getLowest(to)),
                    out.constant(getLowest(to)), result);
  return s.select(s.test(FloatTest::UNO, x, 0), out.constant(0), result);
}

Value sl::convertScalar(OpBuilder &builder, Location location, Value scalar,
                        ElementType from, ElementType to) {
  Scalars s = {builder, location, from};
  Type type = getScalarType(builder.getContext(), to);
  if (isFloat(from) && isFloat(to))
    return createFloatCast(builder, location, scalar, type);
  // Between integers and narrow floats, the way is through f32.
  if (ElementType real = isFloat(from) ? from : to;
      isFloat(real) && getBitWidth(real) < 32)
    return convertScalar(
        builder, location,
        convertScalar(builder, location, scalar, from, ElementType::F32),
        ElementType::F32, to);
  if (to == ElementType::I1)
    return isFloat(from) ? s.test(FloatTest::UNE, scalar, 0)
                         : s.test(IntTest::ne, scalar, 0);
  if (isFloat(from))
    return convertFloatToInteger(s, scalar, to);
  if (isFloat(to))
    return s.isSigned() ? s.make<arith::SIToFPOp>(type, scalar)
                        : s.make<arith::UIToFPOp>(type, scalar);
  if (getBitWidth(to) == getBitWidth(from))
    return scalar;
  if (getBitWidth(to) < getBitWidth(from))
    return s.make<arith::TruncIOp>(type, scalar);
  return s.isSigned() ? s.make<arith::ExtSIOp>(type, scalar)
                      : s.make<arith::ExtUIOp>(type, scalar);
}

Value sl::convertTensor(OpBuilder &builder, Location location, Value tensor,
                        ElementType from, ElementType to) {
  ArrayRef<int64_t> shape = getShape(tensor.getType());
  Type type = getScalarType(builder.getContext(), to);
  if (type == getElementTypeOrSelf(tensor))
    return tensor;
  // Folded here, because APFloat rounds to E8M0 and E2M1 in its own way.
  if (TypedAttr splat = getSplat(tensor); splat && isFloat(to)) {
    auto real = dyn_cast<FloatAttr>(splat);
    APInt bits = real ? real.getValue().bitcastToAPInt()
                      : cast<IntegerAttr>(splat).getValue();
    double value = decode(from, bits.getZExtValue());
    if (to != ElementType::F64)
      value = roundTo(ElementType::F32, value);
    return createSplat(builder, location, shape,
                       getScalarAttr(builder.getContext(), to, value));
  }
  if (auto splat = dyn_cast_or_null<IntegerAttr>(getSplat(tensor));
      splat && to != ElementType::I1) {
    APInt bits = getInfo(from).kind == Kind::Signed
                     ? splat.getValue().sextOrTrunc(getBitWidth(to))
                     : splat.getValue().zextOrTrunc(getBitWidth(to));
    return createSplat(builder, location, shape, IntegerAttr::get(type, bits));
  }
  return createElementwise(builder, location, tensor, shape, type,
                           [&](OpBuilder &inner, Location, ValueRange x) {
                             return convertScalar(inner, location, x[0], from,
                                                  to);
                           });
}
