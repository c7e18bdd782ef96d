//===- Pad.cpp - StableHLO's pad ------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

/// The amounts that `pad` has in `attribute`, and `dynamic_pad` in `operand`.
static FailureOr<Extents> readAmounts(SourceOp &source, StringRef attribute,
                                      size_t operand) {
  const size_t rank = source.getOperandShape(0).size();
  if (source.name == "pad") {
    const auto amounts = source.getIntegers(attribute, rank);
    if (failed(amounts))
      return failure();
    return Extents(amounts->begin(), amounts->end());
  }
  Extents amounts;
  for (size_t dim = 0; dim < rank; ++dim) {
    const std::optional<Extent> amount =
        source.readSize(source.op->getOperand(operand), dim);
    if (!amount)
      return source.error() << "is supported with amounts of padding that "
                               "follow from sizes and constants";
    amounts.push_back(*amount);
  }
  return amounts;
}

FailureOr<Padding> Padding::read(SourceOp &source) {
  FailureOr<Extents> low, high, interior;
  if (failed(low = readAmounts(source, "edge_padding_low", 2)) ||
      failed(high = readAmounts(source, "edge_padding_high", 3)) ||
      failed(interior = readAmounts(source, "interior_padding", 4)))
    return failure();
  Padding padding = {*low, *high, {}};
  for (const Extent &amount : *interior) {
    const std::optional<int64_t> between = amount.getConstant();
    if (!between)
      return source.error() << "is supported with constant interior padding";
    if (*between < 0)
      return source.error() << "cannot have negative interior padding";
    padding.interior.push_back(*between);
  }
  return padding;
}

Extents Padding::apply(ArrayRef<Extent> shape) const {
  Extents padded;
  for (auto [size, first, last, between] :
       llvm::zip_equal(shape, low, high, interior))
    padded.push_back(size + (size - 1) * between + first + last);
  return padded;
}

/// Puts `count` fills after each element along `dim`.
static Value spreadOut(SourceOp &source, Value tensor, size_t dim,
                       int64_t count, TypedAttr fill) {
  SmallVector<int64_t> shape(getShape(tensor.getType())), split = shape;
  split.insert(split.begin() + dim + 1, 1);
  tensor = createReshape(source.builder, source.getLoc(), tensor, split);
  split[dim + 1] += count;
  tensor = createPad(source.builder, source.getLoc(), tensor,
                     SmallVector<int64_t>(split.size()), split, fill);
  shape[dim] *= count + 1;
  return createReshape(source.builder, source.getLoc(), tensor, shape);
}

/// A loop, for what `tensor.pad` cannot say with constants alone.
static Value padByLoop(SourceOp &source, Value tensor, const Padding &padding,
                       Value fill) {
  const Extents from = getExtents(tensor), to = padding.apply(from);
  ExtentBuilder builder(source.builder, to);
  return createGenerated(
      builder, source.getLoc(),
      cast<RankedTensorType>(tensor.getType()).clone(getStaticShape(to)),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> read(position);
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (auto [index, size, padded, first, between] :
             llvm::zip_equal(read, from, to, padding.low, padding.interior)) {
          if (size == padded && first == 0 && between == 0)
            continue;
          const int64_t stride = between + 1;
          const Extent last = (size - 1) * stride;
          Value offset = at.add(index, source.getSize(at, first * -1));
          Value isElement = at.make<arith::AndIOp>(
              at.isBelow(offset, source.getSize(at, last + 1)),
              at.isBelow(at.remainder(offset, stride), 1));
          isInside = at.make<arith::AndIOp>(isInside, isElement);
          index = at.divide(clampIndex(at, offset, source.getSize(at, last)),
                            stride);
        }
        return at.make<arith::SelectOp>(isInside, at.extract(tensor, read),
                                        at.extract(fill, {}));
      });
}

static FailureOr<Value> applyPadding(SourceOp &source, Value tensor,
                                     const Padding &padding, Value fill) {
  auto error = [&] { return source.error(); };
  const Extents result = padding.apply(getExtents(tensor));
  const auto shape = llvm::map_to_vector(result, [](const Extent &size) {
    return size.getConstant().value_or(ShapedType::kDynamic);
  });
  if (failed(checkTensorShape(error, shape)))
    return failure();
  auto isZero = [](const Extent &amount) { return amount == 0; };
  if (llvm::all_of(llvm::concat<const Extent>(padding.low, padding.high),
                   isZero) &&
      llvm::all_of(padding.interior, isZero))
    return tensor;
  const TypedAttr constant = getSplat(fill);
  if (!constant || !getDynamicExtents(tensor).empty() ||
      !llvm::all_of(llvm::concat<const Extent>(padding.low, padding.high),
                    std::mem_fn(&Extent::getConstant)))
    return padByLoop(source, tensor, padding, fill);

  // Negative padding is a slice.
  SmallVector<int64_t> padded, before, starts;
  for (auto [size, low, high, between] :
       llvm::zip_equal(shape, padding.low, padding.high, padding.interior)) {
    before.push_back(std::max<int64_t>(*low.getConstant(), 0));
    starts.push_back(before.back() - *low.getConstant());
    padded.push_back(starts.back() + size +
                     std::max<int64_t>(between - *high.getConstant(), 0));
  }
  if (failed(checkShape(error, padded)))
    return failure();
  for (auto [dim, between] : llvm::enumerate(padding.interior))
    if (between > 0)
      tensor = spreadOut(source, tensor, dim, between, constant);
  tensor = createPad(source.builder, source.getLoc(), tensor, before, padded,
                     constant);
  return createSlice(source.builder, source.getLoc(), tensor, starts, shape);
}

FailureOr<Value> sl::padTensor(SourceOp &source, Value tensor,
                               ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                               ArrayRef<int64_t> interior, Value fill) {
  if (llvm::any_of(interior, [](int64_t between) { return between < 0; }))
    return source.error() << "cannot have negative interior padding";
  return applyPadding(source, tensor,
                      {Extents(low.begin(), low.end()),
                       Extents(high.begin(), high.end()),
                       llvm::to_vector(interior)},
                      fill);
}

LogicalResult sl::translatePad(SourceOp &source) {
  FailureOr<Padding> padding;
  if (failed(source.expectCounts(source.name == "pad" ? 2 : 5)) ||
      failed(padding = Padding::read(source)))
    return failure();
  if (!source.getOperandShape(1).empty() ||
      source.getOperandType(1) != source.getType())
    return source.error() << "needs a scalar of the input's type to pad with";
  FailureOr<Value> padded =
      applyPadding(source, source.operands[0], *padding, source.operands[1]);
  if (failed(padded))
    return failure();
  return source.replaceWith(*padded,
                            source.expectResult(getShape(padded->getType()),
                                                source.getOperandType(0)));
}
