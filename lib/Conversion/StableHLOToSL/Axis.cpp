//===- Axis.cpp - Loops along one dimension -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Axis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

Value Axis::Place::read(Value tensor, Value along) const {
  SmallVector<Value> from(position);
  from[axis.dim] = at.make<arith::MinUIOp>(
      along, axis.source.getSize(at, getExtent(tensor, int64_t(axis.dim)) - 1));
  return at.extract(tensor, from);
}

Extent Axis::getExtentOf(int64_t length) const {
  return ShapedType::isDynamic(length) ? getExtent(like, int64_t(dim)) : length;
}

Value Axis::generate(int64_t length, Type element,
                     function_ref<Value(const Place &)> body) const {
  Extents shape = getExtents(like);
  shape[dim] = getExtentOf(length);
  ExtentBuilder builder(source.builder, shape);
  return createGenerated(builder, source.getLoc(),
                         RankedTensorType::get(getStaticShape(shape), element),
                         [&](IndexBuilder &at, ValueRange position) {
                           return body({*this, at, position, position[dim]});
                         });
}

Value Axis::fold(int64_t length, TypedAttr start, int64_t steps,
                 function_ref<Value(const Place &, Value, Value)> body) const {
  // A plan would store every element of a constant.
  Value starts = generate(length, start.getType(), [&](const Place &place) {
    return place.at.make<arith::ConstantOp>(start);
  });
  ExtentBuilder builder(source.builder, getExtentOf(steps));
  return createFold(
      builder, source.getLoc(), starts, steps,
      [&](IndexBuilder &at, ValueRange position, ValueRange step, Value sofar) {
        return body({*this, at, position, position[dim]}, step[0], sofar);
      });
}
