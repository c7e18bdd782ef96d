//===- ShapeRules.cpp - The dynamic sizes of each op's results ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These rules run before the translations verify the ops. So a rule gives
// nothing for a malformed op, and leaves the error to its translation.
//
//===----------------------------------------------------------------------===//

#include "ExtentInference.h"
#include "Scan.h"
#include "Windows.h"

#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

using RuleResult = FailureOr<SmallVector<Extents>>;

namespace {
/// The rules, for one op.
struct ShapeRules {
  Extents getOperand(size_t index) const {
    return inference.getShape(source.op->getOperand(index));
  }
  /// The elements of a shape tensor among the operands.
  Extents readSizes(size_t operand, size_t count) const {
    return llvm::map_to_vector<4>(llvm::seq(count), [&](size_t index) {
      return inference.readSize(source.op->getOperand(operand), int64_t(index))
          .value_or(kUnknownExtent);
    });
  }
  size_t getRank() const { return source.getShape().size(); }
  bool takesSizes() const { return source.name.starts_with("dynamic_"); }
  bool has(size_t numOperands) const {
    return source.operands.size() >= numOperands && !source.resultTypes.empty();
  }
  LogicalResult equate(ArrayRef<Extent> a, ArrayRef<Extent> b) const {
    return inference.equate(source.op, a, b);
  }
  LogicalResult requireFit(ArrayRef<Extent> whole,
                           ArrayRef<Extent> part) const {
    for (auto [size, taken] : llvm::zip(whole, part))
      if (failed(inference.require(source.op, size, taken)))
        return failure();
    return success();
  }
  RuleResult give(const Extents &shape,
                  LogicalResult status = success()) const {
    if (failed(status))
      return failure();
    return SmallVector<Extents>(source.resultTypes.size(), shape);
  }
  static RuleResult giveNothing() { return SmallVector<Extents>(); }

  RuleResult broadcast(), concatenate(), dot(), elementwise(), gather(),
      identity(), iota(), pad(), realDynamicSlice(), reduce(), reshape(),
      scatter(), slice(), topK(), transpose(), updateSlice();

  SourceOp &source;
  ExtentInference &inference;
};
} // namespace

static Extents pickDimensions(ArrayRef<Extent> shape, ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<4>(dims, [&](int64_t dim) { return shape[dim]; });
}

static Extents dropDimensions(ArrayRef<Extent> shape, ArrayRef<int64_t> dims) {
  Extents kept;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (!llvm::is_contained(dims, int64_t(dim)))
      kept.push_back(size);
  return kept;
}

RuleResult ShapeRules::elementwise() {
  Extents shape;
  for (size_t index : llvm::seq(source.operands.size())) {
    if (source.getOperandShape(index).empty())
      continue;
    if (shape.empty())
      shape = getOperand(index);
    else if (failed(equate(shape, getOperand(index))))
      return failure();
  }
  return give(shape);
}

RuleResult ShapeRules::identity() {
  return llvm::map_to_vector(llvm::seq(source.operands.size()),
                             [&](size_t index) { return getOperand(index); });
}

RuleResult ShapeRules::iota() {
  return has(1) ? give(readSizes(0, getRank())) : giveNothing();
}

RuleResult ShapeRules::transpose() {
  if (!has(1))
    return giveNothing();
  const auto order = source.getDimensions("permutation", getOperand(0).size());
  if (failed(order))
    return failure();
  return give(pickDimensions(getOperand(0), *order));
}

RuleResult ShapeRules::broadcast() {
  if (!has(1 + takesSizes()))
    return giveNothing();
  const auto targets = source.getDimensions("broadcast_dimensions", getRank());
  if (failed(targets))
    return failure();
  Extents shape = takesSizes() ? readSizes(1, getRank())
                               : Extents(getRank(), kUnknownExtent);
  for (auto [size, target] : llvm::zip(getOperand(0), *targets)) {
    if (!size.getConstant() && shape[target] == kUnknownExtent)
      shape[target] = size;
    if (failed(equate(size, shape[target])))
      return failure();
  }
  return give(shape);
}

RuleResult ShapeRules::reshape() {
  if (!has(1 + takesSizes()))
    return giveNothing();
  const Extents from = getOperand(0);
  const ArrayRef<int64_t> type = source.getShape();
  Extents shape = takesSizes() ? readSizes(1, getRank())
                               : Extents(getRank(), kUnknownExtent);
  for (auto [size, stated] : llvm::zip_equal(shape, type))
    size = ShapedType::isDynamic(stated) ? size : stated;
  // One size follows from the others.
  if (auto *open = llvm::find(shape, kUnknownExtent);
      !takesSizes() && llvm::count(shape, kUnknownExtent) == 1) {
    *open = 1;
    *open = getProduct(from)
                .divideExactly(getProduct(shape))
                .value_or(kUnknownExtent);
  }
  if (getDynamicExtents(from).size() > 1 ||
      getDynamicExtents(shape).size() > 1 ||
      !canReshape(source.getOperandShape(0), type))
    inference.requireNames();
  return give(shape, equate(getProduct(from), getProduct(shape)));
}

RuleResult ShapeRules::concatenate() {
  if (!has(1))
    return giveNothing();
  const auto dims = source.getDimensions("dimension", getOperand(0).size());
  if (failed(dims))
    return failure();
  if (dims->size() != 1)
    return giveNothing();
  const int64_t dim = dims->front();
  Extents shape = getOperand(0);
  for (size_t index : llvm::seq<size_t>(1, source.operands.size())) {
    const Extents part = getOperand(index);
    if (part.size() != shape.size())
      return giveNothing();
    if (failed(equate(dropDimensions(shape, dim), dropDimensions(part, dim))))
      return failure();
    shape[dim] = shape[dim] + part[dim];
  }
  return give(shape);
}

RuleResult ShapeRules::pad() {
  if (!has(takesSizes() ? 5 : 2))
    return giveNothing();
  const FailureOr<Padding> padding = Padding::read(source);
  if (failed(padding))
    return failure();
  const Extents from = getOperand(0);
  for (auto [size, between] : llvm::zip_equal(from, padding->interior))
    if (between != 0 && failed(inference.require(source.op, size, 1)))
      return failure();
  return give(padding->apply(from));
}

RuleResult ShapeRules::slice() {
  if (!has(1))
    return giveNothing();
  const auto ends = source.getIntegers(
      takesSizes() ? "slice_sizes" : "limit_indices", getOperand(0).size());
  if (failed(ends) ||
      failed(requireFit(getOperand(0), Extents(ends->begin(), ends->end()))))
    return failure();
  return giveNothing();
}

RuleResult ShapeRules::realDynamicSlice() {
  if (!has(4) || getOperand(0).size() != getRank())
    return giveNothing();
  Extents shape, ends;
  const Extents strides = readSizes(3, getRank());
  for (size_t dim : llvm::seq(getRank())) {
    const SliceRange range = SliceRange::read(source, dim);
    const Extent &stride = strides[dim];
    shape.push_back(range.length && stride != kUnknownExtent
                        ? Extent::apply(Extent::Function::FloorDiv,
                                        *range.length + stride - 1, stride)
                        : kUnknownExtent);
    ends.push_back(range.start.value_or(0) + range.length.value_or(1));
    if (range.start && failed(inference.require(source.op, *range.start, 0)))
      return failure();
  }
  return give(shape, requireFit(getOperand(0), ends));
}

RuleResult ShapeRules::updateSlice() {
  return has(2) ? give(getOperand(0), requireFit(getOperand(0), getOperand(1)))
                : giveNothing();
}

RuleResult ShapeRules::reduce() {
  if (!has(source.resultTypes.size()))
    return giveNothing();
  const auto dims = source.getDimensions("dimensions", getOperand(0).size());
  if (failed(dims))
    return failure();
  for (size_t index : llvm::seq(source.resultTypes.size()))
    if (failed(equate(getOperand(0), getOperand(index))))
      return failure();
  return give(dropDimensions(getOperand(0), *dims));
}

RuleResult ShapeRules::topK() {
  if (!has(1) || getRank() == 0 || getOperand(0).size() != getRank())
    return giveNothing();
  const int64_t k = source.getShape().back();
  return give(getOperand(0),
              inference.require(source.op, getOperand(0).back(),
                                ShapedType::isDynamic(k) ? 0 : k));
}

RuleResult ShapeRules::dot() {
  FailureOr<DotDimensions> lhs, rhs;
  if (!has(2))
    return giveNothing();
  if (failed(lhs = DotDimensions::read(source, 0)) ||
      failed(rhs = DotDimensions::read(source, 1)))
    return failure();
  const Extents left = getOperand(0), right = getOperand(1);
  Extents shape = pickDimensions(left, lhs->batch);
  if (failed(equate(shape, pickDimensions(right, rhs->batch))) ||
      failed(equate(pickDimensions(left, lhs->contracting),
                    pickDimensions(right, rhs->contracting))))
    return failure();
  // With a batch, the free dimensions become one.
  if (!lhs->batch.empty() && (lhs->free.size() > 1 || rhs->free.size() > 1))
    inference.requireNames();
  shape.append(pickDimensions(left, lhs->free));
  shape.append(pickDimensions(right, rhs->free));
  if (source.name != "ragged_dot")
    return give(shape);
  // Its rows become one dimension. If it is ragged along K, each group has a
  // result of its own.
  if (lhs->free.size() > 1 || (rhs->group.empty() && rhs->free.size() > 1))
    inference.requireNames();
  if (has(3) && getRank() > shape.size() && !getOperand(2).empty())
    shape.insert(shape.begin(), getOperand(2).back());
  return give(shape);
}

/// The sizes of the steps, which are those of the indices.
static FailureOr<Extents> getSteps(ShapeRules &rules, const WindowMap &map) {
  const Extents indices = rules.getOperand(1);
  if (failed(rules.equate(pickDimensions(rules.getOperand(0), map.batchDims),
                          pickDimensions(indices, map.indexBatchDims))))
    return failure();
  return dropDimensions(indices, map.vectorDim);
}

RuleResult ShapeRules::gather() {
  if (!has(2 + takesSizes()))
    return giveNothing();
  const FailureOr<WindowMap> map = WindowMap::readGather(source);
  FailureOr<Extents> steps;
  if (failed(map) || failed(steps = getSteps(*this, *map)))
    return failure();
  Extents window(map->sizes.begin(), map->sizes.end()), shape(getRank());
  for (auto [dim, size] : llvm::enumerate(map->sizes))
    if (ShapedType::isDynamic(size))
      window[dim] = takesSizes() ? readSizes(2, window.size())[dim]
                                 : Extent(kUnknownExtent);
  for (auto [dim, size] : llvm::zip_equal(map->stepDims, *steps))
    shape[dim] = size;
  for (auto [dim, kept] : llvm::zip_equal(map->windowDims, map->keptDims))
    shape[dim] = window[kept];
  return give(shape, requireFit(dropDimensions(getOperand(0), map->batchDims),
                                dropDimensions(window, map->batchDims)));
}

RuleResult ShapeRules::scatter() {
  if (!has(3) || source.resultTypes.size() > 1)
    return identity();
  const FailureOr<WindowMap> map = WindowMap::readScatter(source);
  FailureOr<Extents> steps;
  if (failed(map) || failed(steps = getSteps(*this, *map)) ||
      failed(equate(*steps, pickDimensions(getOperand(2), map->stepDims))))
    return failure();
  return give(getOperand(0),
              requireFit(pickDimensions(getOperand(0), map->keptDims),
                         pickDimensions(getOperand(2), map->windowDims)));
}

/// For any other op: a result's `?` are, in order, those of the first operand
/// that has as many.
static SmallVector<Extents> inheritExtents(Operation *op,
                                           ExtentInference &inference) {
  SmallVector<Value> sources(op->getOperands());
  if (auto updater = dyn_cast<DestinationStyleOpInterface>(op))
    sources = llvm::to_vector(updater.getDpsInits());
  SmallVector<Type> types(op->getResultTypes());
  if (auto tuple = types.size() == 1 ? dyn_cast<TupleType>(types[0]) : nullptr)
    types = llvm::to_vector(tuple.getTypes());

  SmallVector<Extents> results;
  for (Type type : types) {
    Extents &shape = results.emplace_back();
    if (!isa<RankedTensorType, ScaledType>(type))
      continue;
    Extents dynamic(llvm::count_if(getShape(type), ShapedType::isDynamic),
                    kUnknownExtent);
    for (Value operand : llvm::reverse(sources))
      if (isa<RankedTensorType, ScaledType>(operand.getType()))
        if (Extents own = getDynamicExtents(inference.getShape(operand));
            own.size() == dynamic.size())
          dynamic = own;
    shape = mixExtents(getShape(type), dynamic);
  }
  return results;
}

RuleResult sl::applyShapeRule(Operation *op, ExtentInference &inference) {
  using Rule = RuleResult (ShapeRules::*)();
  const StringRef name = op->getName().stripDialect();
  const Rule rule =
      llvm::StringSwitch<Rule>(name)
          .Cases({"broadcast_in_dim", "dynamic_broadcast_in_dim"},
                 &ShapeRules::broadcast)
          .Case("concatenate", &ShapeRules::concatenate)
          .Cases({"dot", "dot_general", "ragged_dot"}, &ShapeRules::dot)
          .Case("dynamic_iota", &ShapeRules::iota)
          .Case("dynamic_update_slice", &ShapeRules::updateSlice)
          .Cases({"gather", "dynamic_gather"}, &ShapeRules::gather)
          .Case("optimization_barrier", &ShapeRules::identity)
          .Cases({"pad", "dynamic_pad"}, &ShapeRules::pad)
          .Case("real_dynamic_slice", &ShapeRules::realDynamicSlice)
          .Case("reduce", &ShapeRules::reduce)
          .Cases({"reshape", "dynamic_reshape"}, &ShapeRules::reshape)
          .Case("scatter", &ShapeRules::scatter)
          .Cases({"slice", "dynamic_slice"}, &ShapeRules::slice)
          .Case("sort", &ShapeRules::elementwise)
          .Case("top_k", &ShapeRules::topK)
          .Case("transpose", &ShapeRules::transpose)
          .Default(lookupElementwise(name) ? &ShapeRules::elementwise
                                           : nullptr);
  // A scan's blocks have sizes of their own.
  if (isDynamicWindow(op))
    inference.requireNames();
  auto isTensor = llvm::IsaPred<RankedTensorType>;
  if (!rule || !isSourceOp(op) ||
      !llvm::all_of(op->getOperandTypes(), isTensor) ||
      !llvm::all_of(op->getResultTypes(), isTensor))
    return inheritExtents(op, inference);

  OpBuilder builder(op);
  SourceOp source = {op, name, op->getOperands(), {}, builder};
  source.extents = &inference;
  for (Type type : op->getResultTypes()) {
    source.resultTypes.push_back(cast<RankedTensorType>(type));
    if (!lookupElementType(getElementTypeOrSelf(translateType(type))))
      return inheritExtents(op, inference);
  }
  ShapeRules rules = {source, inference};
  return (rules.*rule)();
}
