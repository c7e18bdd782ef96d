//===- ExpandNarrowFloats.cpp - Narrow floats as integers -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::sl {
#define GEN_PASS_DEF_EXPANDNARROWFLOATS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::arith;

static constexpr int kF32MantissaBits = 23;
static constexpr int64_t kF32Infinity = 0x7F800000, kF32NaN = 0x7FC00000;

/// The bits of the f32 `2^exponent`.
static constexpr int64_t powerOfTwo(int exponent) {
  return int64_t(exponent + 127) << kF32MantissaBits;
}

static bool isNarrowFloat(Type type) {
  return type.isFloat() && type.getIntOrFloatBitWidth() < 32 &&
         lookupElementType(type);
}

namespace {
/// Casts with the results of scaleloom::encode and decode, free of branches so
/// that they vectorise.
class Caster {
public:
  explicit Caster(Operation *op) : builder(op), location(op->getLoc()) {}

  /// Narrow floats become f32; anything else is returned as it is.
  Value widen(Value value) {
    if (!isNarrowFloat(value.getType()))
      return value;
    Value code =
        ExtUIOp::create(builder, location, builder.getI32Type(), toBits(value));
    return toFloat(decode(getElementType(value.getType()), code));
  }

  Value narrow(Value value, Type type) {
    if (!isNarrowFloat(type))
      return value.getType() == type
                 ? value
                 : createFloatCast(builder, location, value, type);
    value = createFloatCast(builder, location, value, builder.getF32Type());
    Value code = encode(getElementType(type), toBits(value));
    return bitcast(TruncIOp::create(builder, location, getBitsType(type), code),
                   type);
  }

  Value toBits(Value value) {
    return bitcast(value, getBitsType(value.getType()));
  }
  Value bitcast(Value value, Type type) {
    return BitcastOp::create(builder, location, type, value);
  }

  OpBuilder builder;

private:
  Type getBitsType(Type type) {
    return builder.getIntegerType(type.getIntOrFloatBitWidth());
  }
  Value toFloat(Value bits) { return bitcast(bits, builder.getF32Type()); }
  Value get(Value value) { return value; }
  Value get(int64_t value) {
    return ConstantIntOp::create(builder, location, int32_t(value), 32);
  }
  template <typename Op> Value make(auto a, auto b) {
    Value lhs = get(a), rhs = get(b);
    return Op::create(builder, location, lhs, rhs);
  }
  /// `a > b ? yes : no`, unsigned.
  Value ifAbove(Value a, int64_t b, auto yes, auto no) {
    Value isAbove =
        CmpIOp::create(builder, location, CmpIPredicate::ugt, a, get(b));
    Value ifYes = get(yes), ifNo = get(no);
    return SelectOp::create(builder, location, isAbove, ifYes, ifNo);
  }

  Value decode(ElementType type, Value code) {
    const scaleloom::ElementInfo &info = getInfo(type);
    auto maxCode = int64_t(info.maxCode);
    if (type == ElementType::BF16)
      return make<ShLIOp>(code, 16);
    if (type == ElementType::E8M0)
      return ifAbove(code, maxCode, kF32NaN,
                     make<MaxUIOp>(make<ShLIOp>(code, kF32MantissaBits),
                                   powerOfTwo(-126) / 2));

    int mantissaBits = info.getMantissaBits();
    Value magnitude = make<AndIOp>(code, (1 << (info.bits - 1)) - 1);
    Value normal =
        make<AddIOp>(make<ShLIOp>(magnitude, kF32MantissaBits - mantissaBits),
                     powerOfTwo(info.minExponent - 1));
    Value steps =
        SIToFPOp::create(builder, location, builder.getF32Type(), magnitude);
    Value subnormal = toBits(make<MulFOp>(
        steps, toFloat(get(powerOfTwo(getTiniestExponent(type))))));
    Value bits = ifAbove(magnitude, (1 << mantissaBits) - 1, normal, subnormal);
    if (info.hasInfinity)
      bits = ifAbove(magnitude, maxCode, kF32Infinity, bits);
    bits = ifAbove(magnitude, maxCode + info.hasInfinity, kF32NaN, bits);
    if (info.hasNaNForNegativeZero())
      bits =
          ifAbove(make<XOrIOp>(code, int64_t(info.nanCode)), 0, bits, kF32NaN);
    return make<OrIOp>(bits,
                       make<ShLIOp>(make<ShRUIOp>(code, info.bits - 1), 31));
  }

  Value encode(ElementType type, Value bits) {
    const scaleloom::ElementInfo &info = getInfo(type);
    auto nanCode = int64_t(info.nanCode);
    if (type == ElementType::E8M0) {
      Value nearest =
          make<ShRUIOp>(make<AddIOp>(bits, 1 << 22), kF32MantissaBits);
      nearest = ifAbove(bits, powerOfTwo(-126) / 2, nearest, 0);
      // Zero, negatives, infinity and NaN all encode as NaN. One unsigned
      // comparison of `bits - 1` finds them all.
      return ifAbove(make<SubIOp>(bits, 1), kF32Infinity - 1, nanCode, nearest);
    }

    Value magnitude = make<AndIOp>(bits, INT32_MAX);
    Value sign = make<ShLIOp>(make<ShRUIOp>(bits, 31), info.bits - 1);
    Value code = type == ElementType::BF16 ? roundToBF16(magnitude)
                                           : roundToSmallFloat(info, magnitude);
    if (info.hasNaNForNegativeZero())
      sign = ifAbove(code, 0, sign, 0);
    Value nan =
        nanCode ? make<OrIOp>(sign, nanCode) : get(1 << (info.bits - 1));
    return ifAbove(magnitude, kF32Infinity, nan, make<OrIOp>(sign, code));
  }

  Value roundToBF16(Value magnitude) {
    Value isOdd = make<AndIOp>(make<ShRUIOp>(magnitude, 16), 1);
    return make<ShRUIOp>(make<AddIOp>(make<AddIOp>(magnitude, 0x7FFF), isOdd),
                         16);
  }

  Value roundToSmallFloat(const scaleloom::ElementInfo &info, Value magnitude) {
    int dropped = kF32MantissaBits - info.getMantissaBits();
    int64_t smallestNormal = powerOfTwo(info.minExponent);
    magnitude = make<MinUIOp>(magnitude, powerOfTwo(info.maxExponent + 1));
    Value binade =
        make<MaxUIOp>(make<AndIOp>(magnitude, kF32Infinity), smallestNormal);
    // The last bit of `magic` is one step of the narrow type, so adding it
    // rounds to the nearest step.
    Value magic = make<AddIOp>(binade, dropped << kF32MantissaBits);
    Value wide = toFloat(magnitude);
    Value steps =
        make<SubIOp>(toBits(make<AddFOp>(wide, toFloat(magic))), magic);
    Value code = make<AddIOp>(
        make<ShRUIOp>(make<SubIOp>(binade, smallestNormal), dropped), steps);
    return make<MinUIOp>(code, int64_t(info.maxCode) + (info.nanCode != 0));
  }

  Location location;
};
} // namespace

static Value expand(Operation *op) {
  Caster caster(op);
  Type type = op->getResult(0).getType();
  if (isa<ExtFOp, TruncFOp>(op))
    return caster.narrow(caster.widen(op->getOperand(0)), type);
  if (auto select = dyn_cast<SelectOp>(op)) {
    Value yes = caster.toBits(select.getTrueValue());
    Value no = caster.toBits(select.getFalseValue());
    return caster.bitcast(SelectOp::create(caster.builder, op->getLoc(),
                                           select.getCondition(), yes, no),
                          type);
  }
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, caster.widen(operand));
  Value wide = caster.builder.clone(*op, mapping)->getResult(0);
  if (isNarrowFloat(type))
    wide.setType(caster.builder.getF32Type());
  return caster.narrow(wide, type);
}

namespace {
struct ExpandNarrowFloatsPass
    : sl::impl::ExpandNarrowFloatsBase<ExpandNarrowFloatsPass> {
  void runOnOperation() override {
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) {
      if (isa_and_nonnull<ArithDialect, math::MathDialect>(op->getDialect()) &&
          !isa<BitcastOp, ConstantOp>(op) && op->getNumResults() == 1 &&
          (llvm::any_of(op->getOperandTypes(), isNarrowFloat) ||
           isNarrowFloat(op->getResult(0).getType())))
        ops.push_back(op);
    });
    for (Operation *op : ops) {
      op->getResult(0).replaceAllUsesWith(expand(op));
      op->erase();
    }
    // Folding cancels the bitcasts between neighbours.
    (void)applyPatternsGreedily(getOperation(),
                                RewritePatternSet(&getContext()));
  }
};
} // namespace
