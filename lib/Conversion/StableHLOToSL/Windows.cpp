//===- Windows.cpp - Windows at computed positions ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Windows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

using Index = WindowMap::Index;
using Dims = WindowMap::Dims;

Value sl::readIndex(IndexBuilder &at, const SourceOp &source, size_t operand,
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

LogicalResult sl::checkWindow(SourceOp &source, ArrayRef<int64_t> window) {
  ArrayRef<int64_t> whole = source.getOperandShape(0);
  if (!llvm::all_of_zip(window, whole, [](int64_t part, int64_t size) {
        return ShapedType::isDynamic(part) ||
               (part >= 1 && (ShapedType::isDynamic(size) || part <= size));
      }))
    return source.error() << "needs a window that fits its operand";
  return success();
}

SliceRange SliceRange::read(const SourceOp &source, size_t dim) {
  const Value starts = source.op->getOperand(1),
              limits = source.op->getOperand(2);
  // JAX's `dynamic_slice` has `starts + sizes`, and starts that it has clamped.
  if (Operation *sum = limits.getDefiningOp(); isStableHLOOp(sum, "add") &&
                                               sum->getNumOperands() == 2 &&
                                               sum->getOperand(0) == starts)
    return {std::nullopt, source.readSize(sum->getOperand(1), dim)};
  const std::optional<Extent> start = source.readSize(starts, dim),
                              limit = source.readSize(limits, dim);
  return {start,
          start && limit ? std::optional(*limit - *start) : std::nullopt};
}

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
  // A batch is no window, and may be a `?`.
  Dims checked = map.sizes;
  for (int64_t dim : map.batchDims)
    checked[dim] = operand[dim];
  if (failed(checkWindow(source, checked)))
    return failure();
  return map;
}

FailureOr<WindowMap> WindowMap::readGather(SourceOp &source) {
  return read(source, source.getShape(),
              {"dimension_numbers", "offset_dims", "collapsed_slice_dims",
               "operand_batching_dims", "start_indices_batching_dims",
               "start_index_map", "index_vector_dim"});
}

FailureOr<WindowMap> WindowMap::readScatter(SourceOp &source) {
  return read(source, source.getOperandShape(2),
              {"scatter_dimension_numbers", "update_window_dims",
               "inserted_window_dims", "input_batching_dims",
               "scatter_indices_batching_dims", "scatter_dims_to_operand_dims",
               "index_vector_dim"});
}

Extent WindowMap::getLastStart(const SourceOp &source, ArrayRef<Extent> windows,
                               int64_t dim) const {
  const auto *kept = llvm::find(keptDims, dim);
  return source.getOperandExtents(0)[dim] -
         (kept == keptDims.end()
              ? Extent(1)
              : windows[windowDims[kept - keptDims.begin()]]);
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
