//===- Elementwise.cpp - Elementwise ops and reductions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where `arith` leaves a result undefined, these give XLA's.
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using Kind = scaleloom::ElementInfo::Kind;
using FloatTest = arith::CmpFPredicate;
using IntTest = arith::CmpIPredicate;

namespace {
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
  Value select(Value condition, Value a, Value b) const {
    return make<arith::SelectOp>(condition, a, b);
  }
  Value test(IntTest predicate, Value a, double b) const {
    return make<arith::CmpIOp>(predicate, a, constant(b));
  }
  Value test(FloatTest predicate, Value a, double b) const {
    return make<arith::CmpFOp>(predicate, a, constant(b));
  }
  bool isSigned() const { return getInfo(type).kind == Kind::Signed; }
};

using ScalarRule = Value (*)(const Scalars &, ValueRange);

/// A null rule means that the op does not take that kind of type.
struct ElementwiseOp {
  size_t numOperands;
  ScalarRule onFloats;
  ScalarRule onIntegers = nullptr;

  ScalarRule getRule(ElementType type) const {
    return isFloat(type) ? onFloats : onIntegers;
  }
};
} // namespace

template <typename Op> static Value unary(const Scalars &s, ValueRange x) {
  return s.make<Op>(x[0]);
}
template <typename Op> static Value binary(const Scalars &s, ValueRange x) {
  return s.make<Op>(x[0], x[1]);
}
template <typename Signed, typename Unsigned>
static Value bySign(const Scalars &s, ValueRange x) {
  return s.isSigned() ? binary<Signed>(s, x) : binary<Unsigned>(s, x);
}
template <ScalarRule Multiply>
static Value square(const Scalars &s, ValueRange x) {
  return Multiply(s, {x[0], x[0]});
}
template <ScalarRule Max, ScalarRule Min>
static Value clamp(const Scalars &s, ValueRange x) {
  return Min(s, {Max(s, {x[1], x[0]}), x[2]});
}

static Value add(const Scalars &s, ValueRange x) {
  return s.type == ElementType::I1 ? binary<arith::OrIOp>(s, x)
                                   : binary<arith::AddIOp>(s, x);
}

static Value negateInteger(const Scalars &s, ValueRange x) {
  return s.make<arith::SubIOp>(s.constant(0), x[0]);
}

static Value allOnes(const Scalars &s) {
  return s.constant(s.isSigned() ? -1 : getMax(s.type));
}

static Value invert(const Scalars &s, ValueRange x) {
  return s.make<arith::XOrIOp>(x[0], allOnes(s));
}

static Value absInteger(const Scalars &s, ValueRange x) {
  return s.isSigned() ? s.make<arith::MaxSIOp>(x[0], negateInteger(s, x))
                      : x[0];
}

template <bool IsRemainder>
static Value divideIntegers(const Scalars &s, ValueRange x) {
  Value isZero = s.test(IntTest::eq, x[1], 0), traps = isZero;
  if (s.isSigned())
    traps = s.make<arith::OrIOp>(
        isZero,
        s.make<arith::AndIOp>(s.test(IntTest::eq, x[0], getLowest(s.type)),
                              s.test(IntTest::eq, x[1], -1)));
  SmallVector<Value> safe = {x[0], s.select(traps, s.constant(1), x[1])};
  if (IsRemainder)
    return s.select(isZero, x[0],
                    bySign<arith::RemSIOp, arith::RemUIOp>(s, safe));
  return s.select(isZero, allOnes(s),
                  bySign<arith::DivSIOp, arith::DivUIOp>(s, safe));
}

template <typename Op> static Value shift(const Scalars &s, ValueRange x) {
  int bits = getBitWidth(s.type);
  Value shifted =
      s.make<Op>(x[0], s.make<arith::MinUIOp>(x[1], s.constant(bits - 1)));
  if (std::is_same_v<Op, arith::ShRSIOp>)
    return shifted;
  return s.select(s.test(IntTest::ult, x[1], bits), shifted, s.constant(0));
}

static Value logistic(const Scalars &s, ValueRange x) {
  Value one = s.constant(1);
  Value exponential = s.make<math::ExpOp>(s.make<arith::NegFOp>(x[0]));
  return s.make<arith::DivFOp>(one, s.make<arith::AddFOp>(one, exponential));
}

static Value signOfInteger(const Scalars &s, ValueRange x) {
  if (!s.isSigned())
    return s.make<arith::MinUIOp>(x[0], s.constant(1));
  return s.make<arith::MinSIOp>(s.make<arith::MaxSIOp>(x[0], s.constant(-1)),
                                s.constant(1));
}

static Value signOfFloat(const Scalars &s, ValueRange x) {
  return s.select(
      s.test(FloatTest::OGT, x[0], 0), s.constant(1),
      s.select(s.test(FloatTest::OLT, x[0], 0), s.constant(-1), x[0]));
}

static const llvm::StringMap<ElementwiseOp> &getElementwiseOps() {
  using namespace arith;
  static const llvm::StringMap<ElementwiseOp> ops = {
      {"abs", {1, unary<math::AbsFOp>, absInteger}},
      {"add", {2, binary<AddFOp>, add}},
      {"and", {2, nullptr, binary<AndIOp>}},
      {"ceil", {1, unary<math::CeilOp>}},
      {"clamp",
       {3, clamp<binary<MaximumFOp>, binary<MinimumFOp>>,
        clamp<bySign<MaxSIOp, MaxUIOp>, bySign<MinSIOp, MinUIOp>>}},
      {"cosine", {1, unary<math::CosOp>}},
      {"divide", {2, binary<DivFOp>, divideIntegers<false>}},
      {"erf", {1, unary<math::ErfOp>}},
      {"erfc", {1, unary<math::ErfcOp>}},
      {"exponential", {1, unary<math::ExpOp>}},
      {"exponential_minus_one", {1, unary<math::ExpM1Op>}},
      {"floor", {1, unary<math::FloorOp>}},
      {"log", {1, unary<math::LogOp>}},
      {"log_plus_one", {1, unary<math::Log1pOp>}},
      {"logistic", {1, logistic}},
      {"maximum", {2, binary<MaximumFOp>, bySign<MaxSIOp, MaxUIOp>}},
      {"minimum", {2, binary<MinimumFOp>, bySign<MinSIOp, MinUIOp>}},
      {"multiply", {2, binary<MulFOp>, binary<MulIOp>}},
      {"negate", {1, unary<NegFOp>, negateInteger}},
      {"not", {1, nullptr, invert}},
      {"or", {2, nullptr, binary<OrIOp>}},
      {"power", {2, binary<math::PowFOp>}},
      {"remainder", {2, binary<RemFOp>, divideIntegers<true>}},
      {"round_nearest_afz", {1, unary<math::RoundOp>}},
      {"round_nearest_even", {1, unary<math::RoundEvenOp>}},
      {"rsqrt", {1, unary<math::RsqrtOp>}},
      {"shift_left", {2, nullptr, shift<ShLIOp>}},
      {"shift_right_arithmetic", {2, nullptr, shift<ShRSIOp>}},
      {"shift_right_logical", {2, nullptr, shift<ShRUIOp>}},
      {"sign", {1, signOfFloat, signOfInteger}},
      {"sine", {1, unary<math::SinOp>}},
      {"sqrt", {1, unary<math::SqrtOp>}},
      {"square", {1, square<binary<MulFOp>>, square<binary<MulIOp>>}},
      {"subtract", {2, binary<SubFOp>, binary<SubIOp>}},
      {"tanh", {1, unary<math::TanhOp>}},
      {"xor", {2, nullptr, binary<XOrIOp>}},
  };
  return ops;
}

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

/// Checks the operands from `first` on. `mayBeScalar` lists those that may
/// have rank 0.
static LogicalResult expectSameOperands(SourceOp &source, size_t first,
                                        ElementType type,
                                        ArrayRef<size_t> mayBeScalar = {}) {
  for (size_t index = 0; index < source.operands.size(); ++index) {
    ArrayRef<int64_t> shape = source.getOperandShape(index);
    bool isScalar = shape.empty() && llvm::is_contained(mayBeScalar, index);
    if ((shape != source.getShape() && !isScalar) ||
        (index >= first && source.getOperandType(index) != type))
      return source.error() << "has the operand type "
                            << source.op->getOperand(index).getType()
                            << ", which does not fit its other types";
  }
  return success();
}

static LogicalResult
replaceWithBody(SourceOp &source, ElementType type,
                function_ref<Value(const Scalars &, ValueRange)> rule) {
  if (source.isScalar)
    return source.replaceWith(
        rule({source.builder, source.getLoc(), type}, source.operands));
  return source.replaceWith(createElementwise(
      source.builder, source.getLoc(), source.operands, source.getShape(),
      source.getScalarType(),
      [&](OpBuilder &builder, Location location, ValueRange scalars) {
        return rule({builder, location, type}, scalars);
      }));
}

static LogicalResult translateByTable(SourceOp &source) {
  const ElementwiseOp &op = getElementwiseOps().at(source.name);
  SmallVector<size_t> bounds;
  if (source.name == "clamp")
    bounds = {0, 2};
  if (failed(source.expectCounts(op.numOperands)) ||
      failed(expectSameOperands(source, 0, source.getType(), bounds)))
    return failure();
  ScalarRule rule = op.getRule(source.getType());
  if (!rule)
    return source.error() << "is not supported on " << source.resultTypes[0];
  return replaceWithBody(source, source.getType(), rule);
}

static LogicalResult translateConvert(SourceOp &source) {
  if (failed(source.expectCounts(1)) ||
      failed(source.expectResult(source.getOperandShape(0), source.getType())))
    return failure();
  return source.replaceWith((source.isScalar ? convertScalar : convertTensor)(
      source.builder, source.getLoc(), source.operands[0],
      source.getOperandType(0), source.getType()));
}

static LogicalResult translateSelect(SourceOp &source) {
  if (failed(source.expectCounts(3)) ||
      failed(expectSameOperands(source, 1, source.getType(), {0})))
    return failure();
  if (source.getOperandType(0) != ElementType::I1)
    return source.error() << "needs a condition of i1";
  return replaceWithBody(source, source.getType(),
                         [](const Scalars &s, ValueRange x) {
                           return s.select(x[0], x[1], x[2]);
                         });
}

static LogicalResult translateCompare(SourceOp &source) {
  if (failed(source.expectCounts(2)) ||
      failed(source.expectResult(source.getOperandShape(0), ElementType::I1)) ||
      failed(expectSameOperands(source, 0, source.getOperandType(0))))
    return failure();
  std::string text = source.getText("comparison_direction");
  std::string direction = StringRef(text).rtrim('>').take_back(2).lower();
  ElementType type = source.getOperandType(0);
  bool isEquality = direction == "eq" || direction == "ne";
  std::optional<FloatTest> onFloats = arith::symbolizeCmpFPredicate(
      (direction == "ne" ? "u" : "o") + direction);
  std::optional<IntTest> onIntegers = arith::symbolizeCmpIPredicate(
      (isEquality                           ? ""
       : getInfo(type).kind == Kind::Signed ? "s"
                                            : "u") +
      direction);
  if (!onFloats || !onIntegers)
    return source.error() << "needs the direction EQ, NE, LT, LE, GT or GE";
  if (StringRef(source.getText("compare_type")).contains("TOTALORDER"))
    return source.error() << "is not supported with TOTALORDER";
  return replaceWithBody(source, type, [&](const Scalars &s, ValueRange x) {
    return isFloat(type) ? s.make<arith::CmpFOp>(*onFloats, x[0], x[1])
                         : s.make<arith::CmpIOp>(*onIntegers, x[0], x[1]);
  });
}

static Value bitcast(const Scalars &s, Value value, Type type) {
  return value.getType() == type ? value
                                 : s.make<arith::BitcastOp>(type, value);
}

/// A narrower result has a new last dimension, low bits first.
static LogicalResult translateBitcast(SourceOp &source) {
  if (failed(source.expectCounts(1)))
    return failure();
  int from = getBitWidth(source.getOperandType(0));
  int to = getBitWidth(source.getType());
  if (to > from || (to == 1) != (from == 1))
    return source.error() << "is not supported to a wider type, or with i1";
  SmallVector<int64_t> shape(source.getOperandShape(0));
  auto targets = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  if (to < from)
    shape.push_back(from / to);
  if (failed(source.expectResult(shape, source.getType())))
    return failure();

  if (to < from)
    source.operands[0] = createBroadcast(source.builder, source.getLoc(),
                                         source.operands[0], shape, targets);
  Type wide = source.builder.getIntegerType(from);
  return replaceWithBody(
      source, getElementType(wide), [&](const Scalars &s, ValueRange x) {
        Value bits = x[0];
        if (to < from) {
          Value piece = s.make<arith::IndexCastOp>(
              wide, s.make<linalg::IndexOp>(targets.size()));
          bits = s.make<arith::TruncIOp>(
              s.builder.getIntegerType(to),
              s.make<arith::ShRUIOp>(
                  bitcast(s, bits, wide),
                  s.make<arith::MulIOp>(piece, s.constant(to))));
        }
        return bitcast(s, bits, source.getScalarType());
      });
}

static LogicalResult translateIota(SourceOp &source) {
  const bool isDynamic = source.name == "dynamic_iota";
  if (failed(source.expectCounts(isDynamic)) ||
      failed(source.getIntegers("iota_dimension", 1)) ||
      (isDynamic && failed(source.expectExtents(source.op->getOperand(0),
                                                source.getShape()))))
    return failure();
  auto dims = source.getDimensions("iota_dimension", source.getShape().size());
  if (failed(dims))
    return failure();
  source.operands.clear();
  return replaceWithBody(
      source, source.getType(), [&](const Scalars &s, ValueRange) {
        Value index = s.make<arith::IndexCastOp>(
            s.builder.getI32Type(), s.make<linalg::IndexOp>(dims->front()));
        return convertScalar(s.builder, s.location, index, ElementType::I32,
                             s.type);
      });
}

static LogicalResult translateIsFinite(SourceOp &source) {
  if (failed(source.expectCounts(1)) ||
      failed(source.expectResult(source.getOperandShape(0), ElementType::I1)))
    return failure();
  if (!isFloat(source.getOperandType(0)))
    return source.error() << "needs floats";
  return replaceWithBody(
      source, source.getOperandType(0), [](const Scalars &s, ValueRange x) {
        return s.test(FloatTest::OLE, s.make<math::AbsFOp>(x[0]),
                      getMax(s.type));
      });
}

Translation sl::lookupElementwise(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Case("bitcast_convert", translateBitcast)
      .Case("compare", translateCompare)
      .Case("convert", translateConvert)
      .Cases({"iota", "dynamic_iota"}, translateIota)
      .Case("is_finite", translateIsFinite)
      .Case("select", translateSelect)
      .Default(getElementwiseOps().contains(name) ? translateByTable : nullptr);
}
