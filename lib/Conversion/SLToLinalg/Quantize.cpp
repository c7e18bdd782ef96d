//===- Quantize.cpp - The quantize rules, in arith ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expansions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <cfloat>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::arith;

namespace {
/// Builds the scalar steps of a quantize rule, in f32. They mirror
/// scaleloom::Quantizer, and must give the same bits.
class RuleBuilder {
public:
  RuleBuilder(OpBuilder &builder, QuantizeOp op)
      : builder(builder), location(op.getLoc()), rule(op.getQuantizeRule()),
        format(op.getType().getFormat()), scaleType(format.levels[0].type),
        input(getElementType(op.getInput().getType())),
        maxCode(std::min(getMax(format.element) - format.zero,
                         format.zero - getLowest(format.element))) {}

  /// A reduction step that keeps the element of the largest magnitude, with its
  /// sign. The first one wins a tie, and a NaN always wins.
  Value keepExtreme(Value x, Value extreme) {
    x = widen(x);
    return select(make<OrIOp>(compare(CmpFPredicate::OGT, abs(x), abs(extreme)),
                              isNaN(x)),
                  x, extreme);
  }
  Value keepFiniteMax(Value x, Value largest) {
    x = abs(widen(x));
    return make<MaximumFOp>(select(isFinite(x), x, get(0)), largest);
  }

  Value chooseGlobal(Value amax) {
    Value ideal = make<DivFOp>(amax, get(maxCode * getMax(scaleType)));
    return select(
        isZero(amax), get(1),
        make<MaximumFOp>(
            ideal, get(std::ldexp(FLT_MIN, -getTiniestExponent(scaleType)))));
  }

  Value chooseScale(Value extreme, Value global) {
    Value amax = abs(extreme);
    if (rule == QuantizeRule::Xla)
      return narrow(
          round(make<MulFOp>(
                    amax,
                    get(std::ldexp(1, -getInfo(format.element).maxExponent))),
                input),
          scaleType);
    if (scaleType == ElementType::E8M0)
      return choosePowerOfTwo(amax);
    Value scale = getGgmlScale(extreme);
    if (rule == QuantizeRule::Nearest) {
      scale = clamp(make<DivFOp>(amax, make<MulFOp>(get(maxCode), global)),
                    decode(scaleType, 1), getMax(scaleType));
      scale = select(isZero(amax), get(1), scale);
    }
    return narrow(select(isFinite(amax), scale, get(NAN)), scaleType);
  }

  Value chooseCode(Value x, Value extreme, Value scale, Value global) {
    x = widen(x);
    if (rule == QuantizeRule::Xla)
      return narrow(round(make<DivFOp>(x, round(widen(scale), input)), input),
                    format.element);
    if (rule == QuantizeRule::Ggml) {
      // Codes come from the scale before it is rounded to f16.
      Value exact = getGgmlScale(extreme);
      Value isNormal =
          make<AndIOp>(compare(CmpFPredicate::OGE, abs(exact), get(FLT_MIN)),
                       isFinite(abs(exact)));
      x = make<MulFOp>(x,
                       select(isNormal, make<DivFOp>(get(1), exact), get(0)));
      return toInteger(format.zero
                           ? make<math::FloorOp>(make<AddFOp>(x, get(8.5)))
                           : make<math::RoundOp>(x));
    }
    x = make<DivFOp>(
        x, select(isZero(extreme), get(1), make<MulFOp>(widen(scale), global)));
    if (!isFloat(format.element))
      return toInteger(
          make<AddFOp>(make<math::RoundEvenOp>(x), get(format.zero)));
    return narrow(select(isNaN(x), get(NAN), clamp(x, -maxCode, maxCode)),
                  format.element);
  }

private:
  Value choosePowerOfTwo(Value amax) {
    auto getInteger = [&](int64_t value) {
      return make<ConstantIntOp>(value, 32);
    };
    const bool roundsUp = rule == QuantizeRule::RoundUp;
    Value bits =
        make<BitcastOp>(builder.getI32Type(),
                        roundsUp ? make<DivFOp>(amax, get(maxCode)) : amax);
    Value code;
    if (roundsUp) // The smallest scale is half of f32's smallest normal.
      code = select(make<CmpIOp>(CmpIPredicate::ule, bits, getInteger(1 << 22)),
                    getInteger(0),
                    make<ShRUIOp>(make<AddIOp>(bits, getInteger((1 << 23) - 1)),
                                  getInteger(23)));
    else
      code = make<MaxSIOp>(
          make<SubIOp>(make<ShRUIOp>(bits, getInteger(23)),
                       getInteger(getInfo(format.element).maxExponent)),
          getInteger(0));
    code = make<TruncIOp>(builder.getI8Type(),
                          select(isFinite(amax), code, getInteger(0xFF)));
    return make<BitcastOp>(getType(scaleType), code);
  }
  Value getGgmlScale(Value extreme) {
    return format.zero ? make<DivFOp>(extreme, get(-8))
                       : make<DivFOp>(abs(extreme), get(127));
  }

  Value toInteger(Value whole) {
    whole =
        select(isNaN(whole), get(0),
               clamp(whole, getLowest(format.element), getMax(format.element)));
    return make<TruncIOp>(getType(format.element),
                          make<FPToSIOp>(builder.getI32Type(), whole));
  }

  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(builder, location, args...);
  }
  Type getType(ElementType type) {
    return getScalarType(builder.getContext(), type);
  }
  Value get(double value) {
    return make<ConstantOp>(builder.getF32FloatAttr(float(value)));
  }
  Value narrow(Value x, ElementType type) {
    return createFloatCast(builder, location, x, getType(type));
  }
  Value widen(Value x) { return narrow(x, ElementType::F32); }
  Value round(Value x, ElementType type) { return widen(narrow(x, type)); }
  Value abs(Value x) { return make<math::AbsFOp>(x); }
  Value clamp(Value x, double low, double high) {
    x = make<MaximumFOp>(x, get(low));
    return make<MinimumFOp>(x, get(high));
  }
  Value select(Value condition, Value yes, Value no) {
    return make<SelectOp>(condition, yes, no);
  }
  Value compare(CmpFPredicate predicate, Value a, Value b) {
    return make<CmpFOp>(predicate, a, b);
  }
  Value isNaN(Value x) { return compare(CmpFPredicate::UNO, x, x); }
  Value isZero(Value x) { return compare(CmpFPredicate::OEQ, x, get(0)); }
  Value isFinite(Value magnitude) {
    return compare(CmpFPredicate::OLT, magnitude, get(HUGE_VAL));
  }

  OpBuilder &builder;
  Location location;
  QuantizeRule rule;
  const Format &format;
  ElementType scaleType, input;
  double maxCode;
};
} // namespace

SmallVector<Value> sl::expandQuantize(OpBuilder &builder, QuantizeOp op) {
  const Location location = op.getLoc();
  const ScaledType type = op.getType();
  const ScaleLevel &level = type.getFormat().levels[0];
  const SmallVector<RankedTensorType> types =
      type.withLayout({}).getPartTypes();
  auto reduce = [&](Value input, size_t kept,
                    Value (RuleBuilder::*keep)(Value, Value)) -> Value {
    const ArrayRef<int64_t> shape = getShape(input.getType());
    return linalg::ReduceOp::create(
               builder, location, input,
               createSplat(builder, location, shape.take_front(kept),
                           builder.getF32FloatAttr(0)),
               llvm::to_vector(
                   llvm::seq<int64_t>(int64_t(kept), std::ssize(shape))),
               [&](OpBuilder &inner, Location, ValueRange x) {
                 linalg::YieldOp::create(
                     inner, location,
                     (RuleBuilder(inner, op).*keep)(x[0], x[1]));
               })
        .getResult(0);
  };

  Value global = op.getGlobal();
  if (types.size() == 2)
    global = createSplat(builder, location, {}, builder.getF32FloatAttr(1));
  else if (!global)
    global = createElementwise(
        builder, location,
        reduce(op.getInput(), 0, &RuleBuilder::keepFiniteMax), {},
        builder.getF32Type(), [&](OpBuilder &inner, Location, ValueRange x) {
          return RuleBuilder(inner, op).chooseGlobal(x[0]);
        });

  SmallVector<int64_t> blocks(types[1].getShape());
  blocks.push_back(level.getBlockColumns(type.getColumns()));
  Value extremes =
      reduce(createReshape(builder, location, op.getInput(), blocks),
             blocks.size() - 1, &RuleBuilder::keepExtreme);
  Value scales = createElementwise(
      builder, location, {extremes, global}, types[1].getShape(),
      types[1].getElementType(), [&](OpBuilder &inner, Location, ValueRange x) {
        return RuleBuilder(inner, op).chooseScale(x[0], x[1]);
      });
  Value codes = createElementwise(
      builder, location,
      {op.getInput(), repeatScales(builder, location, extremes, type, level),
       repeatScales(builder, location, scales, type, level), global},
      type.getShape(), types[0].getElementType(),
      [&](OpBuilder &inner, Location, ValueRange x) {
        return RuleBuilder(inner, op).chooseCode(x[0], x[1], x[2], x[3]);
      });

  SmallVector<Value> parts = {
      codes, writeScales(builder, location, scales, type), global};
  parts.truncate(types.size());
  return parts;
}
