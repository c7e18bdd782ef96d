//===- Indexing.cpp - Ops whose indices are data --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each becomes a loop over its result. As in XLA, a start that would read out
// of bounds is clamped.
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

using Index = SmallVector<Value>;
using Dims = SmallVector<int64_t>;

static LogicalResult checkStarts(SourceOp &source, size_t first) {
  if (failed(source.expectCounts(
          first +
          (source.operands.empty() ? 0 : source.getOperandShape(0).size()))))
    return failure();
  for (size_t index = first; index < source.operands.size(); ++index)
    if (!source.getOperandShape(index).empty() ||
        isFloat(source.getOperandType(index)))
      return source.error() << "needs an integer of rank 0 for each start";
  return success();
}

static LogicalResult translateDynamicSlice(SourceOp &source) {
  FailureOr<Dims> sizes;
  if (failed(checkStarts(source, 1)) ||
      failed(sizes = source.getIntegers("slice_sizes",
                                        source.operands.size() - 1)) ||
      failed(checkWindow(source, *sizes)) ||
      failed(source.expectResult(*sizes, source.getOperandType(0))))
    return failure();
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Index from;
        for (auto [dim, size] : llvm::enumerate(source.getOperandExtents(0)))
          from.push_back(
              at.add(position[dim],
                     clampIndex(at, readIndex(at, source, 1 + dim, {}),
                                source.getSize(at, size - (*sizes)[dim]))));
        return at.extract(source.operands[0], from);
      }));
}

/// `(operand, starts, limits, strides)`: JAX's slice of a tensor with a `?`.
static LogicalResult translateRealDynamicSlice(SourceOp &source) {
  if (failed(source.expectCounts(4)) ||
      failed(
          source.expectResult(source.getShape(), source.getOperandType(0))) ||
      failed(checkWindow(source, source.getShape())))
    return failure();
  ArrayRef<int64_t> whole = source.getOperandShape(0);
  for (size_t index = 1; index < 4; ++index)
    if (source.getOperandShape(index) != ArrayRef(std::ssize(whole)) ||
        isFloat(source.getOperandType(index)))
      return source.error() << "needs one integer for each dimension";
  const Extents from = source.getOperandExtents(0), to = source.getExtents();
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Index index(position);
        for (size_t dim : llvm::seq(whole.size())) {
          // Only from 0 and in steps of 1 can it take as many as there are.
          if (from[dim] == to[dim])
            continue;
          auto read = [&](size_t operand) {
            const std::optional<Extent> known =
                source.readSize(source.op->getOperand(operand), dim);
            return known ? source.getSize(at, *known)
                         : readIndex(at, source, operand, at.get(int64_t(dim)));
          };
          Value start = read(1), stride = read(3);
          index[dim] = clampIndex(
              at, at.add(start, at.make<arith::MulIOp>(position[dim], stride)),
              source.getSize(at, from[dim] - 1));
        }
        return at.extract(source.operands[0], index);
      }));
}

static LogicalResult translateDynamicUpdateSlice(SourceOp &source) {
  if (failed(checkStarts(source, 2)) ||
      failed(checkWindow(source, source.getOperandShape(1))) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(source.expectResult(source.getShape(), source.getOperandType(1))))
    return failure();
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Index from;
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (auto [dim, size, whole] : llvm::enumerate(
                 source.getOperandExtents(1), source.getExtents())) {
          if (size == whole) {
            from.push_back(position[dim]);
            continue;
          }
          Value offset = at.make<arith::SubIOp>(
              position[dim], clampIndex(at, readIndex(at, source, 2 + dim, {}),
                                        source.getSize(at, whole - size)));
          isInside = at.make<arith::AndIOp>(
              isInside, at.isBelow(offset, source.getSize(at, size)));
          from.push_back(clampIndex(at, offset, source.getSize(at, size - 1)));
        }
        return at.make<arith::SelectOp>(
            isInside, at.extract(source.operands[1], from),
            at.extract(source.operands[0], position));
      }));
}

static LogicalResult translateGather(SourceOp &source) {
  FailureOr<WindowMap> map;
  const bool isDynamic = source.name == "dynamic_gather";
  if (failed(source.expectCounts(2 + isDynamic)) ||
      failed(
          source.expectResult(source.getShape(), source.getOperandType(0))) ||
      failed(map = WindowMap::readGather(source)))
    return failure();
  if (isDynamic) {
    if (failed(source.expectExtents(source.op->getOperand(2), map->sizes)))
      return failure();
  } else if (FailureOr<Dims> sizes =
                 source.getIntegers("slice_sizes", map->sizes.size());
             failed(sizes)) {
    return failure();
  } else if (*sizes != map->sizes) {
    return source.error() << "has slice sizes that do not fit its result";
  }
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Index from = map->getStarts(
            at, source, llvm::map_to_vector(map->stepDims, [&](int64_t dim) {
              return position[dim];
            }));
        for (int64_t dim : map->indexedDims)
          from[dim] = clampIndex(
              at, from[dim],
              source.getSize(
                  at, map->getLastStart(source, source.getExtents(), dim)));
        for (auto [dim, windowDim] :
             llvm::zip_equal(map->keptDims, map->windowDims))
          from[dim] = at.add(from[dim], position[windowDim]);
        return at.extract(source.operands[0], from);
      }));
}

Value sl::createReverse(SourceOp &source, Value tensor,
                        ArrayRef<int64_t> dims) {
  auto type = cast<RankedTensorType>(tensor.getType());
  ExtentBuilder builder(source.builder, getExtents(tensor));
  return dims.empty()
             ? tensor
             : createGenerated(
                   builder, source.getLoc(), type,
                   [&](IndexBuilder &at, ValueRange position) {
                     Index from(position);
                     for (int64_t dim : dims)
                       from[dim] = at.make<arith::SubIOp>(
                           source.getSize(at, getExtent(tensor, dim) - 1),
                           from[dim]);
                     return at.extract(tensor, from);
                   });
}

static LogicalResult translateReverse(SourceOp &source) {
  FailureOr<Dims> dims;
  if (failed(source.expectCounts(1)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(dims =
                 source.getDimensions("dimensions", source.getShape().size())))
    return failure();
  return source.replaceWith(createReverse(source, source.operands[0], *dims));
}

Translation sl::lookupIndexing(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Case("dynamic_slice", translateDynamicSlice)
      .Case("dynamic_update_slice", translateDynamicUpdateSlice)
      .Cases({"gather", "dynamic_gather"}, translateGather)
      .Case("real_dynamic_slice", translateRealDynamicSlice)
      .Case("reverse", translateReverse)
      .Case("scatter", translateScatter)
      .Default(nullptr);
}
