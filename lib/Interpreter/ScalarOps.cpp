//===- ScalarOps.cpp - arith and math, rounded to their types -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Values.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

using FloatFunction = double (*)(double, double);
using IntegerFunction = APInt (*)(const APInt &, const APInt &);
/// From the codes of up to three operands to the result's.
using CodeFunction = std::function<uint64_t(uint64_t, uint64_t, uint64_t)>;

/// IEEE 754's minimum: NaN wins, and -0 is below +0.
static double minimum(double a, double b) {
  if (std::isnan(a) || std::isnan(b))
    return NAN;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}

#define SL_CASE(OP, RESULT)                                                    \
  Case([](OP) {                                                                \
    return +[](Operand a, Operand b) -> Result { return RESULT; };             \
  })

static FloatFunction lookupFloatFunction(Operation *op) {
  using Operand = double;
  using Result = double;
  return TypeSwitch<Operation *, FloatFunction>(op)
      .SL_CASE(arith::AddFOp, a + b)
      .SL_CASE(arith::DivFOp, a / b)
      .SL_CASE(arith::ExtFOp, a)
      .SL_CASE(arith::MaximumFOp, -minimum(-a, -b))
      .SL_CASE(arith::MaxNumFOp, std::fmax(a, b))
      .SL_CASE(arith::MinimumFOp, minimum(a, b))
      .SL_CASE(arith::MinNumFOp, std::fmin(a, b))
      .SL_CASE(arith::MulFOp, a * b)
      .SL_CASE(arith::NegFOp, -a)
      .SL_CASE(arith::RemFOp, std::fmod(a, b))
      .SL_CASE(arith::SubFOp, a - b)
      .SL_CASE(arith::TruncFOp, roundTo(ElementType::F32, a))
      .SL_CASE(math::AbsFOp, std::abs(a))
      .SL_CASE(math::AcoshOp, std::acosh(a))
      .SL_CASE(math::AcosOp, std::acos(a))
      .SL_CASE(math::AsinhOp, std::asinh(a))
      .SL_CASE(math::AsinOp, std::asin(a))
      .SL_CASE(math::Atan2Op, std::atan2(a, b))
      .SL_CASE(math::AtanhOp, std::atanh(a))
      .SL_CASE(math::AtanOp, std::atan(a))
      .SL_CASE(math::CbrtOp, std::cbrt(a))
      .SL_CASE(math::CeilOp, std::ceil(a))
      .SL_CASE(math::CopySignOp, std::copysign(a, b))
      .SL_CASE(math::CoshOp, std::cosh(a))
      .SL_CASE(math::CosOp, std::cos(a))
      .SL_CASE(math::ErfcOp, std::erfc(a))
      .SL_CASE(math::ErfOp, std::erf(a))
      .SL_CASE(math::ExpM1Op, std::expm1(a))
      .SL_CASE(math::ExpOp, std::exp(a))
      .SL_CASE(math::FloorOp, std::floor(a))
      .SL_CASE(math::Log1pOp, std::log1p(a))
      .SL_CASE(math::LogOp, std::log(a))
      .SL_CASE(math::PowFOp, std::pow(a, b))
      .SL_CASE(math::RoundEvenOp, std::nearbyint(a))
      .SL_CASE(math::RoundOp, std::round(a))
      .SL_CASE(math::RsqrtOp, 1 / std::sqrt(a))
      .SL_CASE(math::SinhOp, std::sinh(a))
      .SL_CASE(math::SinOp, std::sin(a))
      .SL_CASE(math::SqrtOp, std::sqrt(a))
      .SL_CASE(math::TanhOp, std::tanh(a))
      .SL_CASE(math::TanOp, std::tan(a))
      .Default(nullptr);
}

/// `arith` leaves a division by zero undefined; here it gives the dividend.
static IntegerFunction lookupIntegerFunction(Operation *op) {
  using Operand = const APInt &;
  using Result = APInt;
  return TypeSwitch<Operation *, IntegerFunction>(op)
      .SL_CASE(arith::AddIOp, a + b)
      .SL_CASE(arith::AndIOp, a & b)
      .SL_CASE(arith::DivSIOp, b.isZero() ? a : a.sdiv(b))
      .SL_CASE(arith::DivUIOp, b.isZero() ? a : a.udiv(b))
      .SL_CASE(arith::MaxSIOp, llvm::APIntOps::smax(a, b))
      .SL_CASE(arith::MaxUIOp, llvm::APIntOps::umax(a, b))
      .SL_CASE(arith::MinSIOp, llvm::APIntOps::smin(a, b))
      .SL_CASE(arith::MinUIOp, llvm::APIntOps::umin(a, b))
      .SL_CASE(arith::MulIOp, a * b)
      .SL_CASE(arith::OrIOp, a | b)
      .SL_CASE(arith::RemSIOp, b.isZero() ? a : a.srem(b))
      .SL_CASE(arith::RemUIOp, b.isZero() ? a : a.urem(b))
      .SL_CASE(arith::ShLIOp, a.shl(b))
      .SL_CASE(arith::ShRSIOp, a.ashr(b))
      .SL_CASE(arith::ShRUIOp, a.lshr(b))
      .SL_CASE(arith::SubIOp, a - b)
      .SL_CASE(arith::XOrIOp, a ^ b)
      .SL_CASE(math::CountLeadingZerosOp,
               APInt(a.getBitWidth(), a.countl_zero()))
      .SL_CASE(math::CtPopOp, APInt(a.getBitWidth(), a.popcount()))
      .Default(nullptr);
}

#undef SL_CASE

static ElementType getTypeOf(Value value) {
  return value.getType().isIndex() ? ElementType::I64
                                   : getElementType(value.getType());
}

static CodeFunction lookupCodeFunction(Operation *op) {
  ElementType in = getTypeOf(op->getOperands().back());
  ElementType out = getTypeOf(op->getResult(0));
  auto toInteger = [bits = getBitWidth(in)](uint64_t code) {
    return APInt(bits, code);
  };
  auto extend = [bits = getBitWidth(in)](uint64_t code) {
    return llvm::SignExtend64(code, bits);
  };
  uint64_t mask = llvm::maskTrailingOnes<uint64_t>(getBitWidth(out));
  // An integer is rounded to f32 directly: through f64 it could round twice.
  auto fromInteger = [=](auto value) {
    return encode(out, out == ElementType::F64 ? double(value) : float(value));
  };
  using Code = uint64_t;

  if (FloatFunction function = lookupFloatFunction(op))
    return [=](Code a, Code b, Code) {
      return encode(out, function(decode(in, a), decode(in, b)));
    };
  if (IntegerFunction function = lookupIntegerFunction(op))
    return [=](Code a, Code b, Code) {
      return function(toInteger(a), toInteger(b)).getZExtValue();
    };
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return [=, predicate = compare.getPredicate()](Code a, Code b, Code) {
      return arith::applyCmpPredicate(predicate, APFloat(decode(in, a)),
                                      APFloat(decode(in, b)));
    };
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return [=, predicate = compare.getPredicate()](Code a, Code b, Code) {
      return arith::applyCmpPredicate(predicate, toInteger(a), toInteger(b));
    };
  if (isa<arith::SelectOp>(op))
    return [](Code a, Code b, Code c) { return a ? b : c; };
  if (isa<arith::BitcastOp, arith::ExtUIOp, arith::IndexCastUIOp,
          arith::TruncIOp>(op))
    return [=](Code a, Code, Code) { return a & mask; };
  if (isa<arith::ExtSIOp, arith::IndexCastOp>(op))
    return [=](Code a, Code, Code) { return extend(a) & mask; };
  if (isa<arith::SIToFPOp>(op))
    return [=](Code a, Code, Code) { return fromInteger(extend(a)); };
  if (isa<arith::UIToFPOp>(op))
    return [=](Code a, Code, Code) { return fromInteger(a); };
  if (isa<arith::FPToSIOp, arith::FPToUIOp>(op))
    return [=, type = isa<arith::FPToUIOp>(op) ? makeUnsigned(out)
                                               : out](Code a, Code, Code) {
      return encode(type, std::trunc(decode(in, a)));
    };
  return nullptr;
}

static uint64_t getCode(Attribute scalar) {
  if (auto real = dyn_cast<FloatAttr>(scalar))
    return real.getValue().bitcastToAPInt().getZExtValue();
  return cast<IntegerAttr>(scalar).getValue().getZExtValue();
}

static LogicalResult evaluateConstant(arith::ConstantOp op, State &state) {
  Codes codes;
  if (auto dense = dyn_cast<DenseElementsAttr>(op.getValue())) {
    Type bits = IntegerType::get(
        op.getContext(), dense.getElementType().getIntOrFloatBitWidth());
    for (const APInt &code : dense.bitcast(bits).getValues<APInt>())
      codes.push_back(code.getZExtValue());
  } else if (isa<FloatAttr, IntegerAttr>(op.getValue())) {
    codes = {getCode(op.getValue())};
  } else {
    return op.emitOpError("is supported only with a dense value");
  }
  state.set(op, std::move(codes));
  return success();
}

/// `tensor` leaves an index outside the tensor undefined; here it is clamped.
static void evaluateExtract(tensor::ExtractOp op, State &state) {
  Shape shape = state.getShape(op.getTensor());
  size_t count = 1;
  for (Value index : op.getIndices())
    count = state.get(index).size() == 1 ? count : state.get(index).size();
  Codes positions(count);
  for (auto [index, size] : llvm::zip_equal(op.getIndices(), shape)) {
    const Codes &codes = state.get(index);
    for (size_t point = 0; point < count; ++point)
      positions[point] =
          positions[point] * size +
          std::min<uint64_t>(codes[codes.size() == 1 ? 0 : point], size - 1);
  }
  const Codes &source = state.get(op.getTensor());
  for (uint64_t &position : positions)
    position = source.empty() ? 0 : source[position];
  state.set(op, std::move(positions));
}

LogicalResult interpreter::evaluateScalarOp(Operation *op, State &state) {
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return evaluateConstant(constant, state);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op)) {
    evaluateExtract(extract, state);
    return success();
  }
  bool isScalar = op->getNumOperands() > 0 && op->getNumResults() == 1 &&
                  op->getResult(0).getType().isIntOrIndexOrFloat() &&
                  !isa<ScaledType>(op->getOperands().back().getType());
  CodeFunction function = isScalar ? lookupCodeFunction(op) : nullptr;
  if (!function)
    return op->emitOpError("is not supported");

  std::array<ArrayRef<uint64_t>, 3> operands;
  size_t count = 1;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    operands[index] = state.get(operand);
    count = std::max(count, operands[index].size());
  }
  Codes result(count);
  for (size_t point = 0; point < count; ++point) {
    auto at = [&](ArrayRef<uint64_t> codes) -> uint64_t {
      return codes.empty() ? 0 : codes[codes.size() == 1 ? 0 : point];
    };
    result[point] = function(at(operands[0]), at(operands[1]), at(operands[2]));
  }
  state.set(op->getResult(0), std::move(result));
  return success();
}

FailureOr<Codes> interpreter::evaluateBody(Block &body, int64_t count,
                                           State &state) {
  for (Operation &op : body.without_terminator())
    if (!isa<linalg::IndexOp>(op) && failed(evaluateScalarOp(&op, state)))
      return failure();
  Codes result = state.get(body.getTerminator()->getOperand(0));
  result.resize(count, result.empty() ? 0 : result.front());

  for (Value argument : body.getArguments())
    state.forget(argument);
  for (Operation &op : body.without_terminator())
    state.forget(op.getResult(0));
  return result;
}
