//===- Dequantization.cpp - A tensor as codes and scales ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Dequantization.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

MatchedScale MatchedScale::getConstant(OpBuilder &builder, Location location,
                                       ArrayRef<int64_t> shape,
                                       ElementType type, double value) {
  TensorView view(createSplat(
      builder, location, {}, getScalarAttr(builder.getContext(), type, value)));
  view.broadcast(shape, {});
  return {view};
}

ElementType MatchedScale::getType() const {
  return getElementType(numNeeded ? steps[numNeeded - 1]->getResult(0).getType()
                                  : view.source.getType());
}

Value MatchedScale::materialize(OpBuilder &builder, Location location,
                                const TensorView &compact) const {
  Value value = compact.materialize(builder, location);
  SmallVector<int64_t> shape = compact.getShape();
  for (Operation *step : ArrayRef(steps).take_front(numNeeded))
    value = createElementwise(builder, location, value, shape,
                              getElementTypeOrSelf(step->getResult(0)),
                              [&](OpBuilder &inner, Location, ValueRange x) {
                                return cloneBody(inner,
                                                 step->getRegion(0).front(), x);
                              });
  if (!isDivisor)
    return value;
  Value one = createSplat(builder, location, {}, builder.getF32FloatAttr(1));
  return createElementwise(
      builder, location, {one, value}, shape, builder.getF32Type(),
      [&](OpBuilder &inner, Location, ValueRange x) -> Value {
        return arith::DivFOp::create(
            inner, location, x[0],
            createFloatCast(inner, location, x[1], x[0].getType()));
      });
}

MatchedScale MatchedScale::withStepsApplied(OpBuilder &builder) const {
  MatchedScale applied = {view};
  applied.view.source =
      materialize(builder, view.source.getLoc(), TensorView(view.source));
  return applied;
}

MatchedScale MatchedScale::mapSource(OpBuilder &builder, Type type,
                                     BodyBuilder body) const {
  MatchedScale scale = *this;
  Value &source = scale.view.source;
  source = createElementwise(builder, source.getLoc(), source,
                             getShape(source.getType()), type, body);
  return scale;
}

MatchedScale MatchedScale::withType(OpBuilder &builder,
                                    ElementType type) const {
  MatchedScale applied = withStepsApplied(builder);
  if (applied.getType() == type)
    return applied;
  const Type scalar = getScalarType(builder.getContext(), type);
  return applied.mapSource(
      builder, scalar,
      [&](OpBuilder &inner, Location location, ValueRange x) -> Value {
        if (x[0].getType().isInteger())
          return arith::SIToFPOp::create(inner, location, scalar, x[0]);
        return createFloatCast(inner, location, x[0], scalar);
      });
}

TensorView sl::dropRepeats(TensorView view, ArrayRef<int64_t> factors) {
  SmallVector<int64_t> split, kept;
  for (auto [size, factor] : llvm::zip_equal(view.getShape(), factors)) {
    kept.push_back(size / factor);
    split.append({size / factor, factor});
  }
  view.reshape(split);
  for (size_t dim = 0; dim < factors.size(); ++dim)
    view.dropRepeat(2 * dim + 1);
  view.reshape(kept);
  return view;
}

namespace {
/// What is known of a set of values, to tell whether a type holds them all.
struct ValueSet {
  int precision;
  double lowest, max;
  int tiniestExponent;

  ValueSet(ElementType type, int64_t zero)
      : precision(getInfo(type).precision),
        lowest(getLowest(type) - double(zero)),
        max(getMax(type) - double(zero)),
        tiniestExponent(getTiniestExponent(type)) {
    if (!isFloat(type))
      precision = int(std::ceil(std::log2(std::max(-lowest, max))));
  }

  explicit ValueSet(const Dequantization &match)
      : ValueSet(match.rounding.value_or(match.element),
                 match.rounding ? 0 : match.zero) {
    if (match.rounding)
      return;
    if (match.zeros) {
      // Unknown zero points fit no type under 32 bits.
      const auto range = match.zeroRange.value_or(
          scaleloom::IntegerRange{-kMaxExtent, kMaxExtent});
      lowest -= double(range.max);
      max -= double(range.min);
      precision =
          int(std::ceil(std::log2(std::max(-lowest, max)))) - tiniestExponent;
    }
    if (match.offset)
      precision += getInfo(ElementType::F32).precision;
    for (const MatchedScale &scale : match.scales) {
      ValueSet factor(scale.isDivisor ? ElementType::F32 : scale.getType(), 0);
      precision += factor.precision == 1 ? 0 : factor.precision;
      max = std::max(max, -lowest) * factor.max;
      lowest = -max;
      tiniestExponent += factor.tiniestExponent;
    }
  }

  /// Types with f32's exponent range are assumed to hold any product: overflow
  /// of f32 is not modelled.
  bool fitsIn(ElementType type) const {
    bool hasRange = getInfo(type).maxExponent >= 127 ||
                    (max <= getMax(type) && lowest >= getLowest(type) &&
                     tiniestExponent >= getTiniestExponent(type));
    return hasRange && (!isFloat(type) || precision <= getInfo(type).precision);
  }
};
} // namespace

bool Dequantization::fitsIn(ElementType type) const {
  return ValueSet(*this).fitsIn(type);
}

Value sl::skipWidening(Value scalar) {
  Value narrowest = scalar;
  for (Value value = scalar; Operation *op = value.getDefiningOp();) {
    if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
      break;
    value = op->getOperand(0);
    // A cast between narrow types passes through f32.
    if (value.getType().isF32() && value.getDefiningOp<arith::ExtFOp>())
      continue;
    ElementType type = getElementType(value.getType());
    if (Format{ElementType::I8, {{type, 1, 1}}}.findFault() ||
        !holdsAllValuesOf(getElementType(narrowest.getType()), type))
      break;
    narrowest = value;
  }
  return narrowest;
}
