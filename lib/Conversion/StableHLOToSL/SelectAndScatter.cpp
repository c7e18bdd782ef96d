//===- SelectAndScatter.cpp - The gradient of a pooling -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One loop finds the element that each window selects. In a second, each
// element visits the windows that cover it, so nothing is written twice.
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"
#include "SlidingWindow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

/// For each window, the number within it of the selected element; -1 if it
/// covers only padding.
static Value selectInWindows(SourceOp &source, const Window &window,
                             ScalarRegion &keepsFirst) {
  ArrayRef<int64_t> shape = source.getShape();
  const IntegerAttr none = source.builder.getI64IntegerAttr(-1);
  return createFold(
      source.builder, source.getLoc(),
      createSplat(source.builder, source.getLoc(), source.getOperandShape(1),
                  none),
      llvm::product_of(window.sizes),
      [&](IndexBuilder &at, ValueRange position, ValueRange step,
          Value chosen) {
        // An element, and whether it is no padding.
        auto read = [&](Value number) {
          SmallVector<Value> from(position);
          Value isInside = at.make<arith::ConstantIntOp>(1, 1);
          for (size_t dim : llvm::reverse(llvm::seq(shape.size()))) {
            if (ShapedType::isDynamic(shape[dim]))
              continue;
            Value index =
                at.add(at.add(at.multiply(position[dim], window.strides[dim]),
                              -window.low[dim]),
                       at.remainder(number, window.sizes[dim]));
            number = at.divide(number, window.sizes[dim]);
            isInside =
                at.make<arith::AndIOp>(isInside, at.isBelow(index, shape[dim]));
            from[dim] = clampIndex(at, index, at.get(shape[dim] - 1));
          }
          return std::pair(at.extract(source.operands[0], from), isInside);
        };
        Value number = at.make<arith::IndexCastOp>(step[0].getType(), chosen);
        Value first = read(number).first;
        const auto [second, isInside] = read(step[0]);
        Value hasFirst = at.isBelow(number, kMaxElements);
        Value stays = at.make<arith::AndIOp>(
            hasFirst, keepsFirst(at.builder, {first, second})[0]);
        return at.make<arith::SelectOp>(
            at.make<arith::CmpIOp>(arith::CmpIPredicate::ugt, isInside, stays),
            at.make<arith::IndexCastOp>(none.getType(), step[0]), chosen);
      });
}

static Value collectFromWindows(SourceOp &source, const Window &window,
                                Value chosen, Combiner &combine) {
  ArrayRef<int64_t> counts = source.getOperandShape(1);
  SmallVector<int64_t> overlaps;
  for (auto [size, stride] : llvm::zip_equal(window.sizes, window.strides))
    overlaps.push_back(scaleloom::divideCeil(size, stride));
  return createFold(
      source.builder, source.getLoc(),
      createBroadcast(source.builder, source.getLoc(),
                      combine.toPartial(source.operands[2]), source.getShape(),
                      {}),
      overlaps,
      [&](IndexBuilder &at, ValueRange position, ValueRange step, Value sum) {
        SmallVector<Value> from(position);
        Value number = at.get(0),
              isChosen = at.make<arith::ConstantIntOp>(1, 1);
        auto require = [&](Value condition) {
          isChosen = at.make<arith::AndIOp>(isChosen, condition);
        };
        for (auto [dim, count] : llvm::enumerate(counts)) {
          if (ShapedType::isDynamic(count))
            continue;
          Value padded = at.add(position[dim], window.low[dim]);
          Value index = at.add(
              at.add(at.divide(padded, window.strides[dim]), 1 - overlaps[dim]),
              step[dim]);
          Value offset = at.make<arith::SubIOp>(
              padded, at.multiply(index, window.strides[dim]));
          require(at.isBelow(index, count));
          require(at.isBelow(offset, window.sizes[dim]));
          number = at.add(at.multiply(number, window.sizes[dim]), offset);
          from[dim] = clampIndex(at, index, at.get(count - 1));
        }
        require(at.make<arith::CmpIOp>(
            arith::CmpIPredicate::eq, number,
            at.make<arith::IndexCastOp>(number.getType(),
                                        at.extract(chosen, from))));
        return at.make<arith::SelectOp>(
            isChosen,
            combine(at.builder, sum, at.extract(source.operands[1], from))[0],
            sum);
      });
}

/// `(operand, one value for each window, initial value)`
LogicalResult sl::translateSelectAndScatter(SourceOp &source) {
  FailureOr<SmallVector<int64_t>> sizes;
  FailureOr<Window> window;
  if (failed(source.expectCounts(3)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(sizes = source.getIntegers("window_dimensions",
                                        source.getShape().size())) ||
      failed(checkShape([&] { return source.error(); }, *sizes)) ||
      failed(window = Window::read(source, *sizes, {}, {})))
    return failure();
  SmallVector<int64_t> padded(source.getShape());
  for (auto [dim, size] : llvm::enumerate(padded)) {
    if (!ShapedType::isDynamic(size))
      size += window->low[dim] + window->high[dim];
    else if (!isTrivialWindow(*window, dim))
      return source.refuseAlongDynamic();
  }
  if (source.getOperandShape(1) != ArrayRef(window->getCounts(padded)) ||
      !source.getOperandShape(2).empty() ||
      source.getOperandType(1) != source.getType() ||
      source.getOperandType(2) != source.getType())
    return source.error() << "needs a value for each window, and an initial "
                             "value, of its operand's type";

  const Type type = source.resultTypes[0];
  ScalarRegion keepsFirst(source, 0, {type, type}, source.builder.getI1Type(),
                          "compares two scalars of its operand's type");
  Value chosen = selectInWindows(source, *window, keepsFirst);
  if (failed(keepsFirst.getStatus()))
    return failure();
  Combiner combine(source, /*region=*/1);
  Value sums = collectFromWindows(source, *window, chosen, combine);
  return source.replaceWith(combine.toResult(sums), combine.getStatus());
}
