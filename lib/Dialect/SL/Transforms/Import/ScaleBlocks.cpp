//===- ScaleBlocks.cpp - Where a scale is constant ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ScaleBlocks.h"
#include "Evaluation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;

/// The fast kernels need blocks of a multiple of this.
static constexpr int64_t kBlockMultiple = 16;
/// A longer axis is not looked at element by element.
static constexpr int64_t kMaxKeys = 1 << 22;

/// Where each run of equal keys ends.
static SmallVector<int64_t> findRunEnds(ArrayRef<int32_t> keys) {
  SmallVector<int64_t> ends;
  for (int64_t index = 1; index <= std::ssize(keys); ++index)
    if (index == std::ssize(keys) || keys[index] != keys[index - 1])
      ends.push_back(index);
  return ends;
}

/// Numbers the distinct pairs of a key and `getOther(index)`, as they appear.
static void refineKeys(std::vector<int32_t> &keys,
                       function_ref<uint64_t(int64_t)> getOther) {
  DenseMap<std::pair<int32_t, uint64_t>, int32_t> numbers;
  for (auto [index, key] : llvm::enumerate(keys))
    key = numbers.try_emplace({key, getOther(int64_t(index))}, numbers.size())
              .first->second;
}

bool ScaleKeys::isFine(int64_t size) const {
  return size > 1 && (keys.empty() ? repeat == 1
                                   : 2 * std::ssize(findRunEnds(keys)) > size);
}

bool ScaleKeys::isRegular(int64_t size) const {
  const int64_t block = AxisOrder(size).getBlock(*this);
  return keys.empty() || block % kBlockMultiple == 0 ||
         block * std::ssize(findRunEnds(keys)) == size;
}

std::optional<AxisOrder> AxisOrder::choose(int64_t size,
                                           ArrayRef<const ScaleKeys *> scales,
                                           bool mayReorder) {
  if (ShapedType::isDynamic(size) || size > kMaxKeys)
    return std::nullopt;
  std::vector<int32_t> keys(size), order(size);
  for (const ScaleKeys *scale : scales)
    refineKeys(keys, [&](int64_t index) { return scale->get(index); });
  std::iota(order.begin(), order.end(), 0);
  if (mayReorder) {
    llvm::sort(order, [&](int32_t a, int32_t b) {
      return std::pair(keys[a], a) < std::pair(keys[b], b);
    });
    llvm::sort(keys);
  }
  const SmallVector<int64_t> ends = findRunEnds(keys);
  SmallVector<int64_t> lengths(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), lengths.begin());
  auto getPadded = [&](int64_t block) {
    return llvm::sum_of(llvm::map_range(lengths, [&](int64_t length) {
      return scaleloom::roundUp(length, block);
    }));
  };

  // The longest run is the format's own block. Shorter ones pad less.
  const int64_t longest = *llvm::max_element(lengths);
  int64_t block = scaleloom::roundUp(longest, kBlockMultiple);
  while (block > kBlockMultiple && getPadded(block) > size + size / 4 + 32)
    block = int64_t(llvm::bit_floor(uint64_t(block - 1)));
  if (getPadded(block) > 2 * size + kBlockMultiple) {
    // Padding to 16 would more than double the axis. So the runs are the
    // blocks, unless one scale's elements are scattered over several runs.
    if (std::ssize(lengths) != *llvm::max_element(keys) + 1)
      return std::nullopt;
    block = longest;
  }
  if (2 * std::ssize(lengths) > size || getPadded(block) > 2 * size + block)
    return std::nullopt;

  AxisOrder result(size);
  for (auto [end, length] : llvm::zip_equal(ends, lengths)) {
    llvm::append_range(result.sources,
                       ArrayRef(order).slice(end - length, length));
    result.sources.resize(scaleloom::roundUp(std::ssize(result.sources), block),
                          ~order[end - 1]);
  }
  if (llvm::equal(result.sources, llvm::seq(int32_t(size))))
    result.sources.clear();
  return result;
}

int64_t AxisOrder::getBlock(const ScaleKeys &scale) const {
  if (isIdentity() && scale.keys.empty())
    return scale.repeat;
  int64_t block = getLength();
  for (int64_t index = 1; index < getLength(); ++index)
    if (scale.get(getSource(index)) != scale.get(getSource(index - 1)))
      block = std::gcd(block, index);
  return block;
}

static Value lookUpIndex(OpBuilder &outer, IndexBuilder &at,
                         ArrayRef<int32_t> table, Value index) {
  Value constant = arith::ConstantOp::create(outer, at.location,
                                             outer.getI32TensorAttr(table));
  return at.make<arith::IndexCastOp>(outer.getIndexType(),
                                     at.extract(constant, index));
}

Value AxisOrder::locateBlock(OpBuilder &outer, IndexBuilder &at, Value index,
                             int64_t block) const {
  SmallVector<int32_t> starts;
  bool isInPlace = true;
  for (int64_t start = 0; !isIdentity() && start < getLength();
       start += block) {
    starts.push_back(int32_t(getSource(start)));
    isInPlace &= starts.back() == start;
  }
  return isInPlace ? at.multiply(index, block)
                   : lookUpIndex(outer, at, starts, index);
}

/// Takes the elements `sources` along `dim`. A negative one gives `fill`, or
/// without that the element that is its complement.
static Value gatherAlong(OpBuilder &outer, Value tensor, size_t dim,
                         ArrayRef<int32_t> sources, TypedAttr fill) {
  SmallVector<int64_t> shape(getShape(tensor.getType()));
  shape[dim] = std::ssize(sources);
  ExtentBuilder builder(outer, tensor);
  return createGenerated(
      builder, tensor.getLoc(),
      cast<RankedTensorType>(tensor.getType()).clone(shape),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> from(position);
        Value source = lookUpIndex(outer, at, sources, position[dim]);
        from[dim] = at.make<arith::MaxSIOp>(
            source, at.make<arith::SubIOp>(at.get(-1), source));
        Value element = at.extract(tensor, from);
        if (!fill)
          return element;
        return at.make<arith::SelectOp>(
            at.make<arith::CmpIOp>(arith::CmpIPredicate::slt, source,
                                   at.get(0)),
            at.make<arith::ConstantOp>(fill), element);
      });
}

Value AxisOrder::apply(OpBuilder &builder, Value tensor, size_t dim,
                       TypedAttr fill) const {
  if (isIdentity())
    return tensor;
  SmallVector<int64_t> shape(getShape(tensor.getType()));
  shape[dim] = getLength();
  if (fill && ShapedType::isStaticShape(shape) &&
      llvm::equal(ArrayRef(sources).take_front(size), llvm::seq(int32_t(size))))
    return createPad(builder, tensor.getLoc(), tensor,
                     SmallVector<int64_t>(shape.size()), shape, fill);
  return gatherAlong(builder, tensor, dim, sources, fill);
}

Value AxisOrder::undo(OpBuilder &builder, Value tensor, size_t dim) const {
  if (isIdentity())
    return tensor;
  SmallVector<int32_t> places(size);
  for (auto [place, source] : llvm::enumerate(sources))
    if (source >= 0)
      places[source] = int32_t(place);
  return gatherAlong(builder, tensor, dim, places, {});
}

ScaleBlocks::ScaleBlocks(OpBuilder &builder, const MatchedScale &scale)
    : builder(&builder), scale(scale),
      columns(findKeys(scale.view.getShape().size() - 1)) {}

const ScaleKeys &ScaleBlocks::getRows() {
  if (!rows)
    rows = findKeys(scale.view.getShape().size() - 2);
  return *rows;
}

const ElementFormula &ScaleBlocks::getFormula() {
  if (!formula)
    formula = std::make_unique<ElementFormula>(
        scale.materialize(*builder, scale.view.source.getLoc(), scale.view));
  return *formula;
}

/// The values through which `index` reaches the formula's result: those that
/// depend on it and on constants alone, and then meet anything else.
static SetVector<Value> findEntryPoints(const ElementFormula &formula,
                                        Value index) {
  enum Source : uint8_t { Index = 1, Other = 2 };
  DenseMap<Value, unsigned> sources = {{index, Index}};
  auto getSources = [&](Value value) -> unsigned {
    if (auto known = sources.find(value); known != sources.end())
      return known->second;
    return sources[value] = isCompileTimeConstant(value) ? 0U : unsigned(Other);
  };
  SetVector<Value> entries;
  for (Operation *op : formula.getOps()) {
    unsigned all = 0;
    for (Value operand : op->getOperands())
      all |= getSources(operand);
    sources[op->getResult(0)] = all;
    for (Value operand : op->getOperands())
      if (all != Index && getSources(operand) == Index)
        entries.insert(operand);
  }
  if (getSources(formula.getResult()) == Index)
    entries.insert(formula.getResult());
  return entries;
}

ScaleKeys ScaleBlocks::findKeys(size_t dim) {
  const int64_t size = scale.view.getShape()[dim];
  ScaleKeys viewed = {scale.view.getRepeat(dim)};
  if (ShapedType::isDynamic(size))
    return {};
  if (viewed.repeat == size || viewed.repeat % kBlockMultiple == 0 ||
      size > kMaxKeys)
    return viewed;

  Value index = getFormula().getPosition()[dim];
  BitPatterns all(size);
  std::iota(all.begin(), all.end(), 0);
  ScaleKeys found = {1, std::vector<int32_t>(size)};
  for (Value entry : findEntryPoints(getFormula(), index)) {
    std::optional<BitPatterns> values = evaluateScalar(entry, index, all);
    if (!values)
      return viewed;
    refineKeys(found.keys, [&](int64_t at) { return (*values)[at]; });
  }
  return found;
}

Value ScaleBlocks::sample(const AxisOrder &rowOrder, int64_t rowBlock,
                          const AxisOrder &columnOrder, int64_t columnBlock) {
  const Location location = scale.view.source.getLoc();
  SmallVector<int64_t> shape = scale.view.getShape();
  const size_t rowDim = shape.size() - 2, columnDim = shape.size() - 1;
  if (rowOrder.isIdentity() && columnOrder.isIdentity() &&
      scale.view.getRepeat(rowDim) % rowBlock == 0 &&
      scale.view.getRepeat(columnDim) % columnBlock == 0) {
    SmallVector<int64_t> factors(rowDim, 1);
    factors.append({rowBlock, columnBlock});
    return scale.materialize(*builder, location,
                             dropRepeats(scale.view, factors));
  }

  shape[rowDim] = rowOrder.getLength() / rowBlock;
  shape[columnDim] = columnOrder.getLength() / columnBlock;
  Value scalar = skipWidening(getFormula().getResult());
  return createGenerated(
      *builder, location, RankedTensorType::get(shape, scalar.getType()),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> from(position);
        from[rowDim] =
            rowOrder.locateBlock(*builder, at, from[rowDim], rowBlock);
        from[columnDim] =
            columnOrder.locateBlock(*builder, at, from[columnDim], columnBlock);
        return getFormula().cloneAt(at.builder, scalar, from);
      });
}
