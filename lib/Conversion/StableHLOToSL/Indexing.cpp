//===- Indexing.cpp - Ops whose indices are data --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each becomes a loop over its result. As in XLA, a start that would read out
// of bounds is clamped, and a scatter that would write out of bounds is
// dropped.
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

using Index = SmallVector<Value>;
using Dims = SmallVector<int64_t>;

static RankedTensorType getResultType(SourceOp &source) {
  return RankedTensorType::get(source.getShape(), source.getScalarType());
}

/// An index of any integer type, kept far from overflow.
static Value readIndex(IndexBuilder &at, const SourceOp &source, size_t operand,
                       ValueRange position) {
  const ElementType type = source.getOperandType(operand);
  Value wide = convertScalar(at.builder, at.location,
                             at.extract(source.operands[operand], position),
                             type, ElementType::I64);
  Value index = at.make<arith::IndexCastOp>(at.builder.getIndexType(), wide);
  if (type == ElementType::U64)
    return at.make<arith::MinUIOp>(index, at.get(kMaxExtent));
  return at.make<arith::MinSIOp>(at.make<arith::MaxSIOp>(index, at.get(-1)),
                                 at.get(kMaxExtent));
}

static Value clamp(IndexBuilder &at, Value start, int64_t most) {
  return at.make<arith::MinSIOp>(at.make<arith::MaxSIOp>(start, at.get(0)),
                                 at.get(most));
}

static LogicalResult checkWindow(SourceOp &source, ArrayRef<int64_t> window) {
  ArrayRef<int64_t> whole = source.getOperandShape(0);
  if (ShapedType::isDynamicShape(whole))
    return source.error() << "is not supported on dynamic shapes";
  if (!llvm::all_of_zip(window, whole, [](int64_t part, int64_t size) {
        return part >= 1 && part <= size;
      }))
    return source.error() << "needs a window that fits its operand";
  return success();
}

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
      source.builder, source.getLoc(), getResultType(source),
      [&](IndexBuilder &at, ValueRange position) {
        Index from;
        for (auto [dim, size] : llvm::enumerate(source.getOperandShape(0)))
          from.push_back(at.add(position[dim],
                                clamp(at, readIndex(at, source, 1 + dim, {}),
                                      size - (*sizes)[dim])));
        return at.extract(source.operands[0], from);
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
      source.builder, source.getLoc(), getResultType(source),
      [&](IndexBuilder &at, ValueRange position) {
        Index from;
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (auto [dim, size] : llvm::enumerate(source.getOperandShape(1))) {
          Value offset = at.make<arith::SubIOp>(
              position[dim], clamp(at, readIndex(at, source, 2 + dim, {}),
                                   source.getShape()[dim] - size));
          isInside = at.make<arith::AndIOp>(isInside, at.isBelow(offset, size));
          from.push_back(clamp(at, offset, size - 1));
        }
        return at.make<arith::SelectOp>(
            isInside, at.extract(source.operands[1], from),
            at.extract(source.operands[0], position));
      }));
}

namespace {
/// The dimension numbers of a gather or a scatter. Both pair the operand with a
/// tensor of windows: the gather's result, or the scatter's updates.
class WindowMap {
public:
  /// `names` are the attribute and its fields, in the order of the members.
  static FailureOr<WindowMap> read(SourceOp &source, ArrayRef<int64_t> windows,
                                   ArrayRef<StringRef> names);

  /// Where the window at `step`, an index into `stepSizes`, starts in the
  /// operand.
  Index getStarts(IndexBuilder &at, const SourceOp &source,
                  ValueRange step) const;

  /// Of the tensor of windows: the dimensions within a window.
  Dims windowDims;
  /// Of the operand: those that a window lacks, and those of a batch.
  Dims collapsedDims, batchDims;
  /// Of the indices.
  Dims indexBatchDims;
  /// The operand's dimension for each element of an index vector.
  Dims indexedDims;
  int64_t vectorDim = 0;

  /// A window's size in each dimension of the operand, and the dimensions that
  /// it has.
  Dims sizes, keptDims;
  /// The other dimensions of the tensor of windows.
  Dims stepDims, stepSizes;
};
} // namespace

static Dims getOthers(size_t rank, ArrayRef<int64_t> dims) {
  return llvm::filter_to_vector(llvm::seq(int64_t(rank)), [&](int64_t dim) {
    return !llvm::is_contained(dims, dim);
  });
}

FailureOr<WindowMap> WindowMap::read(SourceOp &source,
                                     ArrayRef<int64_t> windows,
                                     ArrayRef<StringRef> names) {
  ArrayRef<int64_t> operand = source.getOperandShape(0);
  Dims indices(source.getOperandShape(1)), vectorDim;
  WindowMap map;
  const std::pair<Dims *, size_t> fields[] = {
      {&map.windowDims, windows.size()},  {&map.collapsedDims, operand.size()},
      {&map.batchDims, operand.size()},   {&map.indexBatchDims, indices.size()},
      {&map.indexedDims, operand.size()}, {&vectorDim, indices.size() + 1}};
  for (auto [field, name] : llvm::zip_equal(fields, names.drop_front())) {
    FailureOr<Dims> dims = source.getField(names[0], name, field.second);
    if (failed(dims))
      return failure();
    *field.first = *dims;
  }
  map.vectorDim = vectorDim.empty() ? 0 : vectorDim[0];
  if (map.vectorDim == std::ssize(indices))
    indices.push_back(1);

  auto dropped = llvm::to_vector(
      llvm::concat<const int64_t>(map.collapsedDims, map.batchDims));
  map.keptDims = getOthers(operand.size(), dropped);
  map.stepDims = getOthers(windows.size(), map.windowDims);
  for (int64_t dim : map.stepDims)
    map.stepSizes.push_back(windows[dim]);
  auto isBatch = [&](int64_t dim, int64_t indexDim) {
    return operand[dim] == indices[indexDim] && indexDim != map.vectorDim &&
           !llvm::is_contained(map.indexedDims, dim);
  };
  bool agrees = !isFloat(source.getOperandType(1)) &&
                llvm::is_sorted(map.windowDims) &&
                map.keptDims.size() == map.windowDims.size() &&
                map.keptDims.size() + dropped.size() == operand.size() &&
                indices[map.vectorDim] == std::ssize(map.indexedDims) &&
                llvm::all_of_zip(map.batchDims, map.indexBatchDims, isBatch);
  indices.erase(indices.begin() + map.vectorDim);
  if (!agrees || indices != map.stepSizes)
    return source.error() << "has dimension numbers that do not fit its types";
  map.sizes.assign(operand.size(), 1);
  for (auto [dim, windowDim] : llvm::zip_equal(map.keptDims, map.windowDims))
    map.sizes[dim] = windows[windowDim];
  if (failed(checkWindow(source, map.sizes)))
    return failure();
  return map;
}

Index WindowMap::getStarts(IndexBuilder &at, const SourceOp &source,
                           ValueRange step) const {
  Index starts(sizes.size(), at.get(0)), position(step);
  position.insert(position.begin() + vectorDim, Value());
  for (auto [element, dim] : llvm::enumerate(indexedDims)) {
    position[vectorDim] = at.get(int64_t(element));
    starts[dim] = readIndex(
        at, source, 1,
        ArrayRef(position).take_front(source.getOperandShape(1).size()));
  }
  for (auto [dim, indexDim] : llvm::zip_equal(batchDims, indexBatchDims))
    starts[dim] = position[indexDim];
  return starts;
}

static LogicalResult translateGather(SourceOp &source) {
  FailureOr<WindowMap> map;
  FailureOr<Dims> sizes;
  if (failed(source.expectCounts(2)) ||
      failed(
          source.expectResult(source.getShape(), source.getOperandType(0))) ||
      failed(sizes = source.getIntegers("slice_sizes",
                                        source.getOperandShape(0).size())) ||
      failed(map = WindowMap::read(
                 source, source.getShape(),
                 {"dimension_numbers", "offset_dims", "collapsed_slice_dims",
                  "operand_batching_dims", "start_indices_batching_dims",
                  "start_index_map", "index_vector_dim"})))
    return failure();
  if (*sizes != map->sizes)
    return source.error() << "has slice sizes that do not fit its result";
  return source.replaceWith(createGenerated(
      source.builder, source.getLoc(), getResultType(source),
      [&](IndexBuilder &at, ValueRange position) {
        Index from = map->getStarts(
            at, source, llvm::map_to_vector(map->stepDims, [&](int64_t dim) {
              return position[dim];
            }));
        for (int64_t dim : map->indexedDims)
          from[dim] = clamp(at, from[dim],
                            source.getOperandShape(0)[dim] - map->sizes[dim]);
        for (auto [dim, windowDim] :
             llvm::zip_equal(map->keptDims, map->windowDims))
          from[dim] = at.add(from[dim], position[windowDim]);
        return at.extract(source.operands[0], from);
      }));
}

/// Each element looks at every window, in order.
static LogicalResult translateScatter(SourceOp &source) {
  FailureOr<WindowMap> map;
  if (failed(source.expectCounts(3)) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(
          source.expectResult(source.getShape(), source.getOperandType(2))) ||
      failed(map = WindowMap::read(
                 source, source.getOperandShape(2),
                 {"scatter_dimension_numbers", "update_window_dims",
                  "inserted_window_dims", "input_batching_dims",
                  "scatter_indices_batching_dims",
                  "scatter_dims_to_operand_dims", "index_vector_dim"})))
    return failure();
  Combiner combine(source);
  Value result = createFold(
      source.builder, source.getLoc(), source.operands[0], map->stepSizes,
      [&](IndexBuilder &at, ValueRange position, ValueRange step, Value old) {
        Index starts = map->getStarts(at, source, step),
              from(source.getOperandShape(2).size());
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (auto [dim, start, size] : llvm::enumerate(starts, map->sizes)) {
          isInside = at.make<arith::AndIOp>(
              isInside, at.isBelow(start, source.getShape()[dim] - size + 1));
          start = at.make<arith::SubIOp>(position[dim], start);
          isInside = at.make<arith::AndIOp>(isInside, at.isBelow(start, size));
        }
        for (auto [dim, windowDim] :
             llvm::zip_equal(map->keptDims, map->windowDims))
          from[windowDim] = clamp(at, starts[dim], map->sizes[dim] - 1);
        for (auto [dim, index] : llvm::zip_equal(map->stepDims, step))
          from[dim] = index;
        return at.make<arith::SelectOp>(
            isInside,
            combine(at.builder, old, at.extract(source.operands[2], from))[0],
            old);
      });
  return source.replaceWith(result, combine.getStatus());
}

Value sl::createReverse(OpBuilder &builder, Location location, Value tensor,
                        ArrayRef<int64_t> dims) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return dims.empty()
             ? tensor
             : createGenerated(builder, location, type,
                               [&](IndexBuilder &at, ValueRange position) {
                                 Index from(position);
                                 for (int64_t dim : dims)
                                   from[dim] = at.make<arith::SubIOp>(
                                       at.get(type.getDimSize(dim) - 1),
                                       from[dim]);
                                 return at.extract(tensor, from);
                               });
}

static LogicalResult translateReverse(SourceOp &source) {
  FailureOr<Dims> dims;
  if (failed(source.expectCounts(1)) || failed(source.expectStatic()) ||
      failed(source.expectResult(source.getOperandShape(0),
                                 source.getOperandType(0))) ||
      failed(dims =
                 source.getDimensions("dimensions", source.getShape().size())))
    return failure();
  return source.replaceWith(createReverse(source.builder, source.getLoc(),
                                          source.operands[0], *dims));
}

Translation sl::lookupIndexing(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Case("dynamic_slice", translateDynamicSlice)
      .Case("dynamic_update_slice", translateDynamicUpdateSlice)
      .Case("gather", translateGather)
      .Case("reverse", translateReverse)
      .Case("scatter", translateScatter)
      .Default(nullptr);
}
