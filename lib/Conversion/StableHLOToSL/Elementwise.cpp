//===- Elementwise.cpp - Elementwise ops ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Where `arith` leaves a result undefined, these give XLA's.
//
//===----------------------------------------------------------------------===//

#include "ScalarRegion.h"
#include "Scalars.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using namespace mlir::sl;
using Kind = scaleloom::ElementInfo::Kind;
using FloatTest = arith::CmpFPredicate;
using IntTest = arith::CmpIPredicate;

namespace {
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

/// XLA defines the two cases that would trap: `x / 0` is all ones and `x % 0`
/// is `x`; the most negative number over -1 is itself, with remainder 0.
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

static Value keepFirst(const Scalars &, ValueRange x) { return x[0]; }
static Value giveZero(const Scalars &s, ValueRange) { return s.constant(0); }

/// Exponentiation by squaring. With a negative exponent, every base but 1 and
/// -1 gives 0.
static Value raiseInteger(const Scalars &s, ValueRange x) {
  Value power = s.constant(1), square = x[0];
  for (int bit = 0; bit < getBitWidth(s.type); ++bit) {
    Value isSet =
        s.test(IntTest::ne,
               s.make<arith::AndIOp>(x[1], s.bits(uint64_t(1) << bit)), 0);
    power = s.select(isSet, s.make<arith::MulIOp>(power, square), power);
    square = s.make<arith::MulIOp>(square, square);
  }
  if (!s.isSigned())
    return power;
  Value isWhole = s.test(IntTest::sge, x[1], 0),
        isUnit = s.test(IntTest::eq, absInteger(s, x), 1);
  return s.select(s.make<arith::OrIOp>(isWhole, isUnit), power, s.constant(0));
}

/// The high half of a product, from the products of halves.
static Value multiplyHigh(const Scalars &s, ValueRange x) {
  const int bits = getBitWidth(s.type);
  if (bits < 64) {
    const Scalars wide = {s.builder, s.location, ElementType::I64};
    Value a = convertScalar(s.builder, s.location, x[0], s.type, wide.type),
          b = convertScalar(s.builder, s.location, x[1], s.type, wide.type);
    Value product = s.make<arith::MulIOp>(a, b);
    return s.make<arith::TruncIOp>(
        s.getBitsType(), s.make<arith::ShRUIOp>(product, wide.bits(bits)));
  }
  auto getLow = [&](Value a) {
    return s.make<arith::AndIOp>(a, s.bits(UINT32_MAX));
  };
  auto getHigh = [&](Value a) {
    return bySign<arith::ShRSIOp, arith::ShRUIOp>(s, {a, s.bits(32)});
  };
  auto multiplyAdd = [&](Value a, Value b, Value c) {
    return s.make<arith::AddIOp>(s.make<arith::MulIOp>(a, b), c);
  };
  Value a0 = getLow(x[0]), a1 = getHigh(x[0]), b0 = getLow(x[1]),
        b1 = getHigh(x[1]), lowest = s.make<arith::MulIOp>(a0, b0);
  Value first = multiplyAdd(a1, b0, s.make<arith::ShRUIOp>(lowest, s.bits(32)));
  Value carry = getHigh(multiplyAdd(a0, b1, getLow(first)));
  return s.make<arith::AddIOp>(multiplyAdd(a1, b1, getHigh(first)), carry);
}

static const llvm::StringMap<ElementwiseOp> &getElementwiseOps() {
  using namespace arith;
  static const llvm::StringMap<ElementwiseOp> ops = {
      {"abs", {1, unary<math::AbsFOp>, absInteger}},
      {"acos", {1, unary<math::AcosOp>}},
      {"acosh", {1, unary<math::AcoshOp>}},
      {"add", {2, binary<AddFOp>, add}},
      {"and", {2, nullptr, binary<AndIOp>}},
      {"asin", {1, unary<math::AsinOp>}},
      {"asinh", {1, unary<math::AsinhOp>}},
      {"atan", {1, unary<math::AtanOp>}},
      {"atan2", {2, binary<math::Atan2Op>}},
      {"atanh", {1, unary<math::AtanhOp>}},
      {"bessel_i1e", {1, computeBesselI1e}},
      {"cbrt", {1, unary<math::CbrtOp>}},
      {"ceil", {1, unary<math::CeilOp>}},
      {"clamp",
       {3, clamp<binary<MaximumFOp>, binary<MinimumFOp>>,
        clamp<bySign<MaxSIOp, MaxUIOp>, bySign<MinSIOp, MinUIOp>>}},
      {"conj", {1, keepFirst}},
      {"cosh", {1, unary<math::CoshOp>}},
      {"cosine", {1, unary<math::CosOp>}},
      {"count_leading_zeros", {1, nullptr, unary<math::CountLeadingZerosOp>}},
      {"digamma", {1, computeDigamma}},
      {"divide", {2, binary<DivFOp>, divideIntegers<false>}},
      {"erf", {1, unary<math::ErfOp>}},
      {"erf_inv", {1, computeErfInv}},
      {"erfc", {1, unary<math::ErfcOp>}},
      {"exponential", {1, unary<math::ExpOp>}},
      {"exponential_minus_one", {1, unary<math::ExpM1Op>}},
      {"floor", {1, unary<math::FloorOp>}},
      {"imag", {1, giveZero}},
      {"lgamma", {1, computeLgamma}},
      {"log", {1, unary<math::LogOp>}},
      {"log_plus_one", {1, unary<math::Log1pOp>}},
      {"logistic", {1, logistic}},
      {"maximum", {2, binary<MaximumFOp>, bySign<MaxSIOp, MaxUIOp>}},
      {"minimum", {2, binary<MinimumFOp>, bySign<MinSIOp, MinUIOp>}},
      {"mulhi", {2, nullptr, multiplyHigh}},
      {"multiply", {2, binary<MulFOp>, binary<MulIOp>}},
      {"negate", {1, unary<NegFOp>, negateInteger}},
      {"next_after", {2, computeNextAfter}},
      {"not", {1, nullptr, invert}},
      {"or", {2, nullptr, binary<OrIOp>}},
      {"polygamma", {2, computePolygamma}},
      {"popcnt", {1, nullptr, unary<math::CtPopOp>}},
      {"power", {2, binary<math::PowFOp>, raiseInteger}},
      {"real", {1, keepFirst}},
      {"remainder", {2, binary<RemFOp>, divideIntegers<true>}},
      {"round_nearest_afz", {1, unary<math::RoundOp>}},
      {"round_nearest_even", {1, unary<math::RoundEvenOp>}},
      {"rsqrt", {1, unary<math::RsqrtOp>}},
      {"shift_left", {2, nullptr, shift<ShLIOp>}},
      {"shift_right_arithmetic", {2, nullptr, shift<ShRSIOp>}},
      {"shift_right_logical", {2, nullptr, shift<ShRUIOp>}},
      {"sign", {1, signOfFloat, signOfInteger}},
      {"sine", {1, unary<math::SinOp>}},
      {"sinh", {1, unary<math::SinhOp>}},
      {"sqrt", {1, unary<math::SqrtOp>}},
      {"square", {1, square<binary<MulFOp>>, square<binary<MulIOp>>}},
      {"subtract", {2, binary<SubFOp>, binary<SubIOp>}},
      {"tan", {1, unary<math::TanOp>}},
      {"tanh", {1, unary<math::TanhOp>}},
      {"xor", {2, nullptr, binary<XOrIOp>}},
      {"zeta", {2, computeZeta}},
  };
  return ops;
}

LogicalResult sl::expectSameOperands(SourceOp &source, size_t first,
                                     ElementType type,
                                     ArrayRef<size_t> mayBeScalar) {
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

LogicalResult
sl::replaceWithBody(SourceOp &source, ElementType type,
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

std::string sl::getDirection(Operation *compare) {
  Attribute direction = getSourceAttr(compare, "comparison_direction");
  const std::string text = direction ? llvm::to_string(direction) : "";
  return StringRef(text).rtrim(">\"").take_back(2).lower();
}

bool sl::isTotalOrder(const SourceOp &compare) {
  return StringRef(compare.getText("compare_type")).contains("TOTALORDER");
}

static LogicalResult translateCompare(SourceOp &source) {
  if (failed(source.expectCounts(2)) ||
      failed(source.expectResult(source.getOperandShape(0), ElementType::I1)) ||
      failed(expectSameOperands(source, 0, source.getOperandType(0))))
    return failure();
  const std::string direction = getDirection(source.op);
  ElementType type = source.getOperandType(0);
  const bool comparesKeys = isFloat(type) && isTotalOrder(source);
  bool isEquality = direction == "eq" || direction == "ne";
  std::optional<FloatTest> onFloats = arith::symbolizeCmpFPredicate(
      (direction == "ne" ? "u" : "o") + direction);
  std::optional<IntTest> onIntegers = arith::symbolizeCmpIPredicate(
      (isEquality                                           ? ""
       : comparesKeys || getInfo(type).kind == Kind::Signed ? "s"
                                                            : "u") +
      direction);
  if (!onFloats || !onIntegers)
    return source.error() << "needs the direction EQ, NE, LT, LE, GT or GE";
  return replaceWithBody(source, type, [&](const Scalars &s, ValueRange x) {
    if (comparesKeys) {
      Value lhs = createOrderKey(s, x[0]), rhs = createOrderKey(s, x[1]);
      return s.make<arith::CmpIOp>(*onIntegers, lhs, rhs);
    }
    return isFloat(type) ? s.make<arith::CmpFOp>(*onFloats, x[0], x[1])
                         : s.make<arith::CmpIOp>(*onIntegers, x[0], x[1]);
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

/// `is_finite`, and CHLO's `is_inf`, `is_neg_inf` and `is_pos_inf`.
static LogicalResult translateRangeTest(SourceOp &source) {
  if (failed(source.expectCounts(1)) ||
      failed(source.expectResult(source.getOperandShape(0), ElementType::I1)))
    return failure();
  if (!isFloat(source.getOperandType(0)))
    return source.error() << "needs floats";
  return replaceWithBody(
      source, source.getOperandType(0), [&](const Scalars &s, ValueRange x) {
        if (source.name == "is_neg_inf")
          return s.test(FloatTest::OLT, x[0], getLowest(s.type));
        return s.test(
            source.name == "is_finite" ? FloatTest::OLE : FloatTest::OGT,
            source.name == "is_pos_inf" ? x[0] : s.make<math::AbsFOp>(x[0]),
            getMax(s.type));
      });
}

static LogicalResult translateMap(SourceOp &source) {
  const size_t count = std::max<size_t>(source.operands.size(), 1);
  if (failed(source.expectCounts(count)) ||
      failed(expectSameOperands(source, count, source.getType())))
    return failure();
  ScalarRegion region(source, 0, source.op->getOperandTypes(),
                      source.resultTypes[0],
                      "maps a scalar of each operand to one of the result");
  region.leastFloat = source.leastFloat;
  LogicalResult status = replaceWithBody(
      source, source.getType(),
      [&](const Scalars &s, ValueRange x) { return region(s.builder, x)[0]; });
  return success(succeeded(status) && succeeded(region.getStatus()));
}

Translation sl::lookupElementwise(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Case("bitcast_convert", translateBitcast)
      .Case("compare", translateCompare)
      .Case("convert", translateConvert)
      .Cases({"iota", "dynamic_iota"}, translateIota)
      .Cases({"is_finite", "is_inf", "is_neg_inf", "is_pos_inf"},
             translateRangeTest)
      .Case("map", translateMap)
      .Case("reduce_precision", translateReducePrecision)
      .Case("select", translateSelect)
      .Default(getElementwiseOps().contains(name) ? translateByTable : nullptr);
}
