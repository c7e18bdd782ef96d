//===- Scatter.cpp - StableHLO's scatter ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// As in XLA, a window that would write out of bounds is dropped.
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"
#include "Windows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

/// Past this many updates, one element may sum too many of them for f32.
static constexpr int64_t kLongSum = 4096;

/// For each row of the updates, the number of the operand's row that it goes
/// to, or -1 if its window is not wholly inside. Without `hasRows`, each
/// element is a row.
static Value createRowNumbers(SourceOp &source, const WindowMap &map,
                              bool hasRows) {
  const Extents whole = source.getExtents(),
                updates = source.getOperandExtents(2);
  ExtentBuilder builder(source.builder, ArrayRef(updates).drop_back(hasRows));
  const Type i64 = source.builder.getI64Type();
  return createGenerated(
      builder, source.getLoc(),
      RankedTensorType::get(source.getOperandShape(2).drop_back(hasRows), i64),
      [&](IndexBuilder &at, ValueRange position) {
        WindowMap::Index to = map.getStarts(
            at, source, llvm::map_to_vector(map.stepDims, [&](int64_t dim) {
              return position[dim];
            }));
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (int64_t dim : map.indexedDims)
          isInside = at.make<arith::AndIOp>(
              isInside,
              at.isBelow(to[dim],
                         source.getSize(
                             at, map.getLastStart(source, updates, dim) + 1)));
        for (auto [dim, windowDim] :
             llvm::zip_equal(map.keptDims, map.windowDims))
          if (windowDim < std::ssize(position))
            to[dim] = at.add(to[dim], position[windowDim]);
        Value row = at.get(0);
        for (auto [index, size] :
             llvm::zip(to, ArrayRef(whole).drop_back(hasRows)))
          row = at.add(at.make<arith::MulIOp>(row, source.getSize(at, size)),
                       index);
        return at.make<arith::IndexCastOp>(
            i64, at.make<arith::SelectOp>(isInside, row, at.get(-1)));
      });
}

/// Between a scalar of 4 or 6 bits and the byte that `sl.scatter` holds it in.
static Value castCode(OpBuilder &builder, Value scalar, Type type) {
  IndexBuilder at = {builder, scalar.getLoc()};
  if (scalar.getType() == type)
    return scalar;
  const Type code = builder.getIntegerType(std::min(
      type.getIntOrFloatBitWidth(), scalar.getType().getIntOrFloatBitWidth()));
  return type.isInteger(8) ? at.make<arith::ExtUIOp>(
                                 type, at.make<arith::BitcastOp>(code, scalar))
                           : at.make<arith::BitcastOp>(
                                 type, at.make<arith::TruncIOp>(code, scalar));
}

static Value castCodes(SourceOp &source, Value tensor, Type type) {
  if (getElementTypeOrSelf(tensor) == type)
    return tensor;
  return createElementwise(source.builder, source.getLoc(), tensor,
                           getShape(tensor.getType()), type,
                           [&](OpBuilder &inner, Location, ValueRange x) {
                             return castCode(inner, x[0], type);
                           });
}

LogicalResult sl::translateScatter(SourceOp &source) {
  if (source.resultTypes.size() > 1)
    return source.error() << "is not supported with more than one input";
  FailureOr<WindowMap> map;
  if (failed(source.expectCounts(3)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(
          source.expectResult(source.getShape(), source.getOperandType(2))) ||
      failed(map = WindowMap::readScatter(source)))
    return failure();
  SmallVector<int64_t> shape(source.getShape()),
      updateShape(source.getOperandShape(2));
  // `sl.scatter` updates whole rows. Unless each window spans the last
  // dimension, a dimension of size 1 is appended, and each element is a row.
  const bool hasRows =
      !map->keptDims.empty() && map->keptDims.back() + 1 == std::ssize(shape) &&
      map->windowDims.back() + 1 == std::ssize(updateShape) &&
      source.getExtents().back() == source.getOperandExtents(2).back() &&
      (!ShapedType::isDynamic(shape.back()) ||
       !ShapedType::isDynamicShape(ArrayRef(shape).drop_back()));
  if (!hasRows) {
    shape.push_back(1);
    updateShape.push_back(1);
  }
  auto error = [&] { return source.error(); };
  if (failed(checkTensorShape(error, shape)) ||
      failed(checkTensorShape(error, updateShape)))
    return failure();

  Combiner combine(source);
  if (combine.is("add") && (ShapedType::isDynamicShape(map->stepSizes) ||
                            llvm::product_of(map->stepSizes) > kLongSum))
    combine.carryIn(ElementType::F64);
  OpBuilder &builder = source.builder;
  const Location location = source.getLoc();
  const Type partial = combine.getPartialType(),
             stored = partial.getIntOrFloatBitWidth() == 4 || partial.isFloat(6)
                          ? builder.getI8Type()
                          : partial;
  Value input = createReshape(
      builder, location,
      castCodes(source, combine.toPartial(source.operands[0]), stored), shape);
  Value rows = createRowNumbers(source, *map, hasRows);
  auto scatter = ScatterOp::create(
      builder, location, input.getType(), input, rows,
      createReshape(builder, location, source.operands[2], updateShape));

  OpBuilder inner(builder.getContext());
  Block *body =
      inner.createBlock(&scatter.getCombiner(), {},
                        {stored, source.getScalarType()}, {location, location});
  Value next = combine(inner, castCode(inner, body->getArgument(0), partial),
                       body->getArgument(1))[0];
  YieldOp::create(inner, location, castCode(inner, next, stored));
  return source.replaceWith(
      combine.toResult(castCodes(
          source, createReshape(builder, location, scatter, source.getShape()),
          partial)),
      combine.getStatus());
}
