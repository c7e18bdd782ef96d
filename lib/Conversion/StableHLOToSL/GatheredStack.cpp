//===- GatheredStack.cpp - Matrices that ids choose -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GatheredStack.h"
#include "Producers.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;

using Dims = GatheredStack::Dims;

/// A longer chain than this is no dequantization.
static constexpr int kMaxStackDepth = 128;

/// The dimensions of a reshape's input that become `tokens`. Empty unless the
/// tokens are neighbours, and are kept apart from the other dimensions.
static Dims traceReshape(Operation *op, const Dims &tokens) {
  if (getLongDims(op->getResult(0),
                  llvm::to_vector(llvm::seq(
                      tokens.front(),
                      std::max(tokens.front(), tokens.back()) + 1))) != tokens)
    return {};
  const ArrayRef<int64_t> from = getShape(op->getOperand(0).getType()),
                          to = getShape(op->getResult(0).getType());
  int64_t before = llvm::product_of(to.take_front(tokens.front())),
          after = llvm::product_of(to.drop_front(tokens.back() + 1));
  auto take = [](int64_t &elements, int64_t size) {
    const bool fits = size > 0 && elements % size == 0;
    elements /= fits ? size : 1;
    return fits;
  };
  int64_t first = 0, end = std::ssize(from);
  while (first < end && before > 1 && take(before, from[first]))
    ++first;
  while (first < end && after > 1 && take(after, from[end - 1]))
    --end;
  if (before > 1 || after > 1)
    return {};
  return getLongDims(op->getOperand(0), llvm::to_vector(llvm::seq(first, end)));
}

/// Looks through the ops that leave each element in its place.
static Value skipSourceReshapes(Value value) {
  for (;; value = value.getDefiningOp()->getOperand(0)) {
    if (getProducer(value, "reshape") || isIdleConvert(value))
      continue;
    Operation *op = getProducer(value, "broadcast_in_dim");
    if (!op)
      return value;
    const Dims dims = getLongDims(value), from = traceBroadcast(op, dims);
    if (from.size() != dims.size() || !llvm::is_sorted(from))
      return value;
  }
}

/// Element `index` of each of a gather's index vectors; or null.
static Value getIndexComponent(Operation *gather, const WindowMap &map,
                               size_t index) {
  Value indices = gather->getOperand(1);
  if (map.indexedDims.size() == 1)
    return skipSourceReshapes(indices);
  Operation *join = getProducer(indices, "concatenate");
  if (!join || join->getNumOperands() != map.indexedDims.size() ||
      !llvm::all_of(join->getOperandTypes(), [&](Type type) {
        return getShape(type)[map.vectorDim] == 1;
      }))
    return {};
  return skipSourceReshapes(join->getOperand(index));
}

std::optional<GatheredStack::Lookup>
GatheredStack::matchLookup(Value value, const Dims &tokens) {
  const std::optional<WindowMap> map = readPlainGather(value, *user);
  if (!map || getLongDims(value, map->stepDims) != tokens)
    return std::nullopt;
  Operation *op = value.getDefiningOp();
  const ArrayRef<int64_t> whole = getShape(op->getOperand(0).getType());
  if (ShapedType::isDynamicShape(whole))
    return std::nullopt;
  Lookup lookup = {op->getOperand(0), Dims(whole.size()), map->sizes,
                   Dims(whole.size(), -1)};
  for (auto [dim, target] : llvm::zip_equal(map->keptDims, map->windowDims))
    lookup.targets[dim] = target;

  // One index chooses the expert. Any other is clamped to 0, or is a constant.
  Value own;
  int64_t count = 0;
  for (auto [index, dim] : llvm::enumerate(map->indexedDims)) {
    const int64_t last = whole[dim] - map->sizes[dim];
    if (last == 0)
      continue;
    Value component = getIndexComponent(op, *map, index);
    if (!component)
      return std::nullopt;
    if (auto fixed = dyn_cast_or_null<IntegerAttr>(findSourceSplat(component));
        fixed && fixed.getValue().isNonNegative()) {
      lookup.starts[dim] = int64_t(fixed.getValue().getLimitedValue(last));
      continue;
    }
    if (own || map->sizes[dim] != 1)
      return std::nullopt;
    own = component;
    count = lookup.sizes[dim] = whole[dim];
    lookup.targets[dim] = tokens.front();
  }
  if (!own || (ids && (count != numExperts || !areSameComputation(ids, own))))
    return std::nullopt;
  ids = own;
  numExperts = count;
  return lookup;
}

std::optional<GatheredStack::Lookup>
GatheredStack::matchFilledLookup(Value value, const Dims &tokens) {
  Operation *select = getProducer(value, "select");
  const TypedAttr fill =
      select ? findSourceSplat(select->getOperand(2)) : nullptr;
  if (!fill || getShape(select->getOperand(0).getType()).empty())
    return std::nullopt;
  Value own = select->getOperand(0);
  for (Dims dims = tokens; getLongDims(own) != dims;) {
    Operation *op = getProducer(own, "broadcast_in_dim");
    if (!op || (dims = traceBroadcast(op, dims)).size() != tokens.size())
      return std::nullopt;
    own = op->getOperand(0);
  }
  own = skipSourceReshapes(own);
  if (mask && !areSameComputation(mask, own))
    return std::nullopt;
  std::optional<Lookup> lookup = matchLookup(select->getOperand(1), tokens);
  if (lookup) {
    lookup->fill = fill;
    mask = own;
  }
  return lookup;
}

std::optional<std::pair<Dims, Dims>>
GatheredStack::readSlice(Operation *op, const Dims &tokens) const {
  const SourceOp source = reread(op, *user);
  const size_t rank = source.getShape().size();
  for (int64_t dim : tokens)
    if (source.getOperandExtents(0)[dim] != source.getExtents()[dim])
      return std::nullopt;
  if (source.name == "slice")
    return std::pair(*source.getIntegers("start_indices", rank),
                     *source.getIntegers("strides", rank));
  Dims starts(rank, 0), strides(rank, 1);
  for (size_t dim : llvm::seq(rank)) {
    const int64_t size = source.getShape()[dim],
                  whole = source.getOperandShape(0)[dim];
    if (llvm::is_contained(tokens, int64_t(dim)) || size == whole)
      continue;
    auto read = [&](size_t operand) {
      const std::optional<Extent> known =
          source.readSize(op->getOperand(operand), dim);
      return known ? known->getConstant().value_or(-1) : -1;
    };
    starts[dim] = read(1);
    strides[dim] = read(3);
    if (starts[dim] < 0 || strides[dim] < 1 || strides[dim] > whole ||
        starts[dim] >= whole - (size - 1) * strides[dim])
      return std::nullopt;
  }
  return std::pair(starts, strides);
}

/// The `index`th number that is not among `skipped`.
static int64_t skipDims(int64_t index, Dims skipped) {
  llvm::sort(skipped);
  for (int64_t dim : skipped)
    index += dim <= index;
  return index;
}

/// The dimensions of a gather's operand that become `tokens`, if it takes them
/// whole, as a strided slice does; or else none.
static Dims traceWindows(const SourceOp &gather, const WindowMap &map,
                         const Dims &tokens) {
  Dims dims;
  for (int64_t token : tokens) {
    const auto *found = llvm::find(map.windowDims, token);
    if (found == map.windowDims.end())
      return {};
    dims.push_back(map.keptDims[found - map.windowDims.begin()]);
    if (gather.getOperandExtents(0)[dims.back()] != gather.getExtents()[token])
      return {};
  }
  return dims;
}

/// Whether `op` keeps the tokens apart. Follows them into its operands.
bool GatheredStack::visitOperands(Operation *op, const Dims &tokens,
                                  int depth) {
  Value value = op->getResult(0);
  auto is = [&](StringRef name) { return getProducer(value, name) != nullptr; };
  auto follow = [&](size_t operand, const Dims &dims) {
    return visit(op->getOperand(operand), dims, depth + 1);
  };
  auto followMapped = [&](size_t operand, auto map) {
    return follow(operand, llvm::map_to_vector(tokens, map));
  };
  auto isToken = [&](StringRef attribute) {
    auto dim = dyn_cast_or_null<IntegerAttr>(getSourceAttr(op, attribute));
    return !dim || llvm::is_contained(tokens, dim.getInt());
  };
  if (is("constant"))
    return bool(findSourceSplat(value));
  if (is("iota"))
    return !isToken("iota_dimension");
  if (is("broadcast_in_dim")) {
    const Dims dims = traceBroadcast(op, tokens);
    return dims.empty() || (dims.size() == tokens.size() && follow(0, dims));
  }
  if (is("reshape"))
    return follow(0, traceReshape(op, tokens));
  if (is("transpose")) {
    const Dims order = readDimensions(op, "permutation");
    return followMapped(0, [&](int64_t dim) { return order[dim]; });
  }
  if (is("slice") || is("real_dynamic_slice"))
    return readSlice(op, tokens) && follow(0, tokens);
  if (is("reduce")) {
    const Dims reduced = readDimensions(op, "dimensions");
    return followMapped(0, [&](int64_t dim) { return skipDims(dim, reduced); });
  }
  if (const std::optional<WindowMap> map = readPlainGather(value, *user)) {
    if (const Dims dims = traceWindows(reread(op, *user), *map, tokens);
        !dims.empty())
      return follow(0, dims);
    // A table that the gathered codes index.
    return ShapedType::isStaticShape(getShape(op->getOperand(0).getType())) &&
           llvm::all_of(tokens,
                        [&](int64_t dim) {
                          return llvm::is_contained(map->stepDims, dim);
                        }) &&
           followMapped(1, [&](int64_t dim) {
             return skipDims(llvm::find(map->stepDims, dim) -
                                 map->stepDims.begin(),
                             {map->vectorDim});
           });
  }
  if (!(is("concatenate") && !isToken("dimension")) && !is("bitcast_convert") &&
      !is("optimization_barrier") &&
      !lookupElementwise(op->getName().stripDialect()))
    return false;
  return llvm::all_of(llvm::seq(op->getNumOperands()), [&](size_t operand) {
    return getShape(op->getOperand(operand).getType()).empty()
               ? !is("bitcast_convert")
               : follow(operand, tokens);
  });
}

bool GatheredStack::visit(Value value, const Dims &tokens, int depth) {
  if (const auto *known = steps.find(value); known != steps.end())
    return known->second.tokens == tokens;
  Operation *op = value.getDefiningOp();
  const ArrayRef<int64_t> shape = getShape(value.getType());
  if (!op || !isSourceOp(op) || op->getNumResults() != 1 || tokens.empty() ||
      depth > kMaxStackDepth || *llvm::max_element(tokens) >= std::ssize(shape))
    return false;
  for (auto [dim, size] : llvm::enumerate(shape))
    if (size == 0 || (ShapedType::isDynamic(size) &&
                      !llvm::is_contained(tokens, int64_t(dim))))
      return false;
  Step step = {tokens, matchFilledLookup(value, tokens)};
  if (!step.lookup)
    step.lookup = matchLookup(value, tokens);
  if (!step.lookup && !visitOperands(op, tokens, depth))
    return false;
  steps.insert({value, step});
  return true;
}

/// Whether a gather's fill is NaN, and reaches the final tensor through ops
/// that propagate NaN.
bool GatheredStack::findNaNFill() const {
  static constexpr StringLiteral propagatingOps[] = {
      "add",      "broadcast_in_dim",   "convert", "divide", "multiply",
      "negate",   "real_dynamic_slice", "reshape", "slice",  "subtract",
      "transpose"};
  DenseSet<Value> nans;
  for (const auto &entry : steps) {
    Value value = entry.first;
    const std::optional<Lookup> &lookup = entry.second.lookup;
    auto type = dyn_cast<FloatType>(getElementTypeOrSelf(value));
    if (!type || !APFloat::semanticsHasNaN(type.getFloatSemantics()))
      continue;
    if (lookup
            ? lookup->fill && cast<FloatAttr>(lookup->fill).getValue().isNaN()
            : llvm::any_of(
                  propagatingOps,
                  [&](StringRef name) { return getProducer(value, name); }) &&
                  llvm::any_of(
                      value.getDefiningOp()->getOperands(),
                      [&](Value input) { return nans.contains(input); }))
      nans.insert(value);
  }
  return nans.contains(steps.back().first);
}

std::optional<GatheredStack>
GatheredStack::match(const SourceOp &user, Value tensor, const Dims &tokens) {
  GatheredStack stack(user);
  if (!stack.visit(tensor, tokens, /*depth=*/0) || !stack.ids)
    return std::nullopt;
  stack.isFillNaN = stack.findNaNFill();
  const bool addsExpert = stack.mask && !stack.isFillNaN;
  // One more expert can stand for the fill only if every gather has one.
  if (stack.numExperts + addsExpert > RaggedDotOp::kMaxGroups ||
      (addsExpert && llvm::any_of(stack.steps, [](const auto &entry) {
         return entry.second.lookup && !entry.second.lookup->fill;
       })))
    return std::nullopt;
  return stack;
}

bool GatheredStack::changesWithEachCall(const EarlierOps &earlier) const {
  SetVector<Value> sources;
  for (const Step &step : llvm::make_second_range(steps))
    if (step.lookup)
      sources.insert(step.lookup->stack);
  for (size_t index = 0; index < sources.size(); ++index) {
    Value value = sources[index];
    // A scalar may be the number of a layer, which selects among weights.
    if (auto type = dyn_cast<ShapedType>(value.getType());
        !type || type.getRank() == 0)
      continue;
    if (Operation *op = value.getDefiningOp())
      sources.insert_range(op->getOperands());
    else if (earlier.isInput(cast<BlockArgument>(value)))
      return true;
  }
  return false;
}
