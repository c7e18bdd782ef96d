//===- Scales.cpp - Moving and applying scales ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Expansions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Digit;

namespace {
/// The shapes on the way between row-major scales and a layout. Once each digit
/// of the layout is a dimension of its own, the layout is only a transpose.
struct DigitShapes {
  explicit DigitShapes(ScaledType type)
      : logical(type.withLayout({}).getPartTypes()[1].getShape()),
        padded(type.getPartTypes()[1].getShape()),
        stored(ArrayRef(padded).drop_back(2)),
        toRowMajor(llvm::to_vector(llvm::seq(std::ssize(stored)))) {
    const Layout layout = type.getLayout();
    const std::span<const Digit> digits = layout.getDigits();
    const auto batch = std::ssize(stored);
    for (const Digit &digit : digits) {
      toRowMajor.push_back(std::ssize(stored));
      stored.push_back(digit.modulus != Digit::kNoModulus
                           ? digit.modulus
                           : padded[batch + int(digit.axis)] / digit.divisor);
    }
    llvm::sort(llvm::drop_begin(toRowMajor, batch), [&](int64_t a, int64_t b) {
      const Digit &x = digits[a - batch], &y = digits[b - batch];
      return std::pair(x.axis, -x.divisor) < std::pair(y.axis, -y.divisor);
    });
  }

  SmallVector<int64_t> logical, padded, stored, toRowMajor;
};
} // namespace

Value sl::readScales(OpBuilder &builder, Location location, Value stored,
                     ScaledType type) {
  if (type.getLayout().isRowMajor())
    return stored;
  const DigitShapes shapes(type);
  Value value =
      createTranspose(builder, location,
                      createReshape(builder, location, stored, shapes.stored),
                      shapes.toRowMajor);
  return createSlice(
      builder, location, createReshape(builder, location, value, shapes.padded),
      SmallVector<int64_t>(shapes.padded.size()), shapes.logical);
}

Value sl::writeScales(OpBuilder &builder, Location location, Value rowMajor,
                      ScaledType type) {
  if (type.getLayout().isRowMajor())
    return rowMajor;
  const DigitShapes shapes(type);
  // The value of the zero byte, which for E8M0 is not 0.
  const ElementType element = type.getFormat().levels[0].type;
  Value value = createPad(
      builder, location, rowMajor, SmallVector<int64_t>(shapes.padded.size()),
      shapes.padded,
      getScalarAttr(builder.getContext(), element, decode(element, 0)));
  value = createReshape(builder, location, value,
                        applyPermutation(shapes.stored, shapes.toRowMajor));
  value = createTranspose(builder, location, value,
                          invertPermutationVector(shapes.toRowMajor));
  return createReshape(builder, location, value, shapes.padded);
}

Value sl::repeatScales(OpBuilder &builder, Location location, Value scales,
                       ScaledType type, const ScaleLevel &level) {
  if (level.isGlobal())
    return createBroadcast(builder, location, scales, type.getShape(), {});
  // `[batch.., blocks, rows of a block, blocks, columns of a block]`
  SmallVector<int64_t> shape(getShape(scales.getType())),
      whole(type.getShape());
  auto targets = llvm::to_vector(llvm::seq(std::ssize(shape)));
  ++targets.back();
  shape.insert(shape.end() - 1,
               level.rows == ScaleLevel::kAll ? type.getRows() : level.rows);
  shape.push_back(level.getBlockColumns(type.getColumns()));
  if (level.rows > 1)
    whole.end()[-2] = scaleloom::roundUp(type.getRows(), level.rows);
  Value repeated = createReshape(
      builder, location,
      createBroadcast(builder, location, scales, shape, targets), whole);
  if (whole == type.getShape())
    return repeated;
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, location, repeated);
  sizes.end()[-2] = builder.getIndexAttr(type.getRows());
  return tensor::ExtractSliceOp::create(
      builder, location, repeated,
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(0)), sizes,
      SmallVector<OpFoldResult>(sizes.size(), builder.getIndexAttr(1)));
}

/// f32 if that rounds at most once on the way to `result`, and otherwise f64.
static Type chooseArithmetic(const Format &format, Type result) {
  int precision = getInfo(format.element).precision + (format.zero != 0),
      roundings = 0;
  for (const ScaleLevel &level : format.levels) {
    precision +=
        level.type == ElementType::E8M0 ? 0 : getInfo(level.type).precision;
    roundings += precision > getInfo(ElementType::F32).precision;
  }
  roundings += int(format.hasOffset()) + int(!result.isF32());
  Builder builder(result.getContext());
  return format.rounding || roundings <= 1 ? builder.getF32Type()
                                           : builder.getF64Type();
}

/// A tree of selects, each level of which looks at one bit of the code.
static Value lookUpCode(OpBuilder &builder, Location location, Value code,
                        ElementType table, Type to) {
  SmallVector<Value> values;
  for (float value : getDecodeTable(table).first(16))
    values.push_back(arith::ConstantOp::create(
        builder, location, builder.getFloatAttr(to, value)));
  code = arith::ExtUIOp::create(builder, location, builder.getI32Type(), code);
  for (int bit = 1; values.size() > 1; bit *= 2) {
    Value mask = arith::ConstantIntOp::create(builder, location, bit, 32);
    Value isSet = arith::CmpIOp::create(
        builder, location, arith::CmpIPredicate::eq,
        arith::AndIOp::create(builder, location, code, mask), mask);
    for (size_t at = 0; at < values.size() / 2; ++at)
      values[at] = arith::SelectOp::create(builder, location, isSet,
                                           values[2 * at + 1], values[2 * at]);
    values.truncate(values.size() / 2);
  }
  return values.front();
}

static Value widenCode(OpBuilder &builder, Location location, Value code,
                       ElementType from, Type to) {
  if (isTable(from))
    return lookUpCode(builder, location, code, from, to);
  if (isFloat(from))
    return createFloatCast(builder, location, code, to);
  const bool isUnsigned = from == makeUnsigned(from);
  if (to.isInteger())
    return isUnsigned
               ? Value(arith::ExtUIOp::create(builder, location, to, code))
               : arith::ExtSIOp::create(builder, location, to, code);
  return isUnsigned
             ? Value(arith::UIToFPOp::create(builder, location, to, code))
             : arith::SIToFPOp::create(builder, location, to, code);
}

Value sl::expandDequantize(OpBuilder &builder, Location location,
                           ValueRange parts, ScaledType type, Type element) {
  const Format &format = type.getFormat();
  SmallVector<Value> inputs = {parts[0]};
  for (auto [index, level] : llvm::enumerate(format.levels))
    inputs.push_back(
        repeatScales(builder, location,
                     index == 0 ? readScales(builder, location, parts[1], type)
                                : parts[index + 1],
                     type, level));
  const Type wide =
      element.isInteger() ? element : chooseArithmetic(format, element);

  auto compute = [&](OpBuilder &inner, Location, ValueRange x) -> Value {
    Value value = widenCode(inner, location, x[0], format.element, wide),
          offset;
    if (format.zero != 0) {
      Value zero = arith::ConstantOp::create(
          inner, location,
          getScalarAttr(inner.getContext(), getElementType(wide), format.zero));
      value = wide.isInteger()
                  ? Value(arith::SubIOp::create(inner, location, value, zero))
                  : arith::SubFOp::create(inner, location, value, zero);
    }
    for (auto [level, code] : llvm::zip_equal(format.levels, x.drop_front())) {
      Value scale = widenCode(inner, location, code, level.type, wide);
      Value &product = level.isOffset ? offset : value;
      product = product ? arith::MulFOp::create(inner, location, product, scale)
                        : scale;
    }
    if (offset)
      value = arith::AddFOp::create(inner, location, value, offset);
    if (format.rounding)
      value =
          createFloatCast(inner, location, value,
                          getScalarType(inner.getContext(), *format.rounding));
    return wide.isF64()
               ? arith::TruncFOp::create(inner, location, element, value)
               : createFloatCast(inner, location, value, element);
  };
  return createElementwise(builder, location, inputs, type.getShape(), element,
                           compute);
}
