//===- Bits.cpp - Ops on the bits of a number -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Scalars.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

static uint64_t getSignBit(ElementType type) {
  return uint64_t(1) << (getBitWidth(type) - 1);
}

Value sl::createOrderKey(const Scalars &s, Value scalar) {
  Value code = s.bitcast(scalar, s.getBitsType());
  if (s.isSigned())
    return code;
  if (getLowest(s.type) >= 0)
    return s.make<arith::XOrIOp>(code, s.bits(getSignBit(s.type)));
  Value signs = s.make<arith::ShRSIOp>(code, s.bits(getBitWidth(s.type) - 1));
  return s.make<arith::XOrIOp>(code, s.make<arith::ShRUIOp>(signs, s.bits(1)));
}

Value sl::reducePrecision(const Scalars &s, Value scalar, int64_t exponentBits,
                          int64_t mantissaBits) {
  const scaleloom::ElementInfo &info = getInfo(s.type);
  const int ownMantissa = info.getMantissaBits(),
            ownExponent = info.bits - 1 - ownMantissa;
  // Only in IEEE 754's layout does a carry out of the mantissa give infinity.
  if (!info.hasInfinity) {
    Value wide = reducePrecision(
        {s.builder, s.location, ElementType::F32},
        createFloatCast(s.builder, s.location, scalar, s.builder.getF32Type()),
        exponentBits < ownExponent ? exponentBits : 8, mantissaBits);
    return createFloatCast(s.builder, s.location, wide, scalar.getType());
  }

  Value code = s.bitcast(scalar, s.getBitsType());
  Value magnitude = s.make<arith::AndIOp>(code, s.bits(getSignBit(s.type) - 1));
  Value infinity = s.bits(info.maxCode + 1);
  if (const int64_t dropped = ownMantissa - mantissaBits; dropped > 0) {
    const uint64_t step = uint64_t(1) << dropped;
    Value isOdd = s.make<arith::AndIOp>(
        s.make<arith::ShRUIOp>(magnitude, s.bits(dropped)), s.bits(1));
    Value raised = s.make<arith::AddIOp>(
        s.make<arith::AddIOp>(magnitude, s.bits(step / 2 - 1)), isOdd);
    magnitude = s.make<arith::AndIOp>(raised, s.bits(-step));
  }
  if (exponentBits < ownExponent) {
    const uint64_t bias = (uint64_t(1) << (exponentBits - 1)) - 1;
    auto isBelow = [&](uint64_t exponent) {
      return s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, magnitude,
                                   s.bits(exponent << ownMantissa));
    };
    Value isFinite = isBelow(info.maxExponent + bias + 1),
          isZero = isBelow(info.maxExponent - bias + 1);
    magnitude =
        s.select(isZero, s.bits(0), s.select(isFinite, magnitude, infinity));
  }
  Value result = s.make<arith::OrIOp>(
      s.make<arith::AndIOp>(code, s.bits(getSignBit(s.type))), magnitude);
  // With no mantissa there is no NaN.
  return s.bitcast(
      s.select(s.isNaN(scalar), mantissaBits > 0 ? code : infinity, result),
      scalar.getType());
}

LogicalResult sl::translateReducePrecision(SourceOp &source) {
  FailureOr<SmallVector<int64_t>> exponent, mantissa;
  if (failed(source.expectCounts(1)) ||
      failed(expectSameOperands(source, 0, source.getType())) ||
      failed(exponent = source.getIntegers("exponent_bits", 1)) ||
      failed(mantissa = source.getIntegers("mantissa_bits", 1)))
    return failure();
  if (!isFloat(source.getType()) || exponent->front() < 1 ||
      mantissa->front() < 0)
    return source.error() << "needs floats, at least 1 bit of exponent, and 0 "
                             "or more of mantissa";
  return replaceWithBody(
      source, source.getType(), [&](const Scalars &s, ValueRange x) {
        return reducePrecision(s, x[0], exponent->front(), mantissa->front());
      });
}

Value sl::computeNextAfter(const Scalars &s, ValueRange x) {
  using Test = arith::CmpFPredicate;
  Value isUp = s.make<arith::CmpFOp>(Test::OLT, x[0], x[1]);
  Value isInward = s.make<arith::XOrIOp>(isUp, s.test(Test::OGT, x[0], 0));
  Value code = s.make<arith::AddIOp>(s.bitcast(x[0], s.getBitsType()),
                                     s.select(isInward, s.bits(-1), s.bits(1)));
  const uint64_t sign = getSignBit(s.type);
  if (getLowest(s.type) < 0)
    code = s.select(s.test(Test::OEQ, x[0], 0),
                    s.select(isUp, s.bits(1), s.bits(sign + 1)), code);
  // A type without -0 uses that code for NaN, so step to +0 instead.
  if (getInfo(s.type).nanCode == sign)
    code = s.select(
        s.make<arith::CmpIOp>(arith::CmpIPredicate::eq, code, s.bits(sign)),
        s.bits(0), code);
  return s.select(s.make<arith::CmpFOp>(Test::ONE, x[0], x[1]),
                  s.bitcast(code, x[0].getType()),
                  s.select(s.isNaN(x[0]), x[0], x[1]));
}

/// The result has a new last dimension, low bits first.
static LogicalResult splitBits(SourceOp &source, int from, int to) {
  SmallVector<int64_t> shape(source.getOperandShape(0));
  const auto targets = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  shape.push_back(from / to);
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  source.operands[0] = createBroadcast(source.builder, source.getLoc(),
                                       source.operands[0], shape, targets);
  return replaceWithBody(
      source, source.getOperandType(0), [&](const Scalars &s, ValueRange x) {
        Value piece = s.make<arith::IndexCastOp>(
            s.getBitsType(), s.make<linalg::IndexOp>(targets.size()));
        Value shifted =
            s.make<arith::ShRUIOp>(s.bitcast(x[0], s.getBitsType()),
                                   s.make<arith::MulIOp>(piece, s.bits(to)));
        return s.bitcast(
            s.make<arith::TruncIOp>(s.builder.getIntegerType(to), shifted),
            source.getScalarType());
      });
}

/// The operand's last dimension goes, low bits first.
static LogicalResult joinBits(SourceOp &source, int from, int to) {
  ArrayRef<int64_t> shape = source.getOperandShape(0);
  if (shape.empty() || shape.back() != to / from)
    return source.error() << "needs an operand whose last dimension is "
                          << to / from;
  if (failed(source.expectResult(shape.drop_back(), source.getType())))
    return failure();
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        const Scalars s = {at.builder, at.location, source.getType()};
        SmallVector<Value> index(position);
        index.emplace_back();
        Value code = s.bits(0);
        for (int64_t piece = 0; piece < shape.back(); ++piece) {
          index.back() = at.get(piece);
          Value part = s.make<arith::ExtUIOp>(
              s.getBitsType(), s.bitcast(at.extract(source.operands[0], index),
                                         s.builder.getIntegerType(from)));
          code = at.make<arith::OrIOp>(
              code, at.make<arith::ShLIOp>(part, s.bits(piece * from)));
        }
        return s.bitcast(code, source.getScalarType());
      }));
}

LogicalResult sl::translateBitcast(SourceOp &source) {
  if (failed(source.expectCounts(1)))
    return failure();
  const int from = getBitWidth(source.getOperandType(0)),
            to = getBitWidth(source.getType());
  if (std::max(from, to) % std::min(from, to) != 0)
    return source.error() << "needs one type's width to divide the other's";
  if (from != to)
    return (from > to ? splitBits : joinBits)(source, from, to);
  if (failed(source.expectResult(source.getOperandShape(0), source.getType())))
    return failure();
  return replaceWithBody(source, source.getType(),
                         [&](const Scalars &s, ValueRange x) {
                           return s.bitcast(x[0], source.getScalarType());
                         });
}
