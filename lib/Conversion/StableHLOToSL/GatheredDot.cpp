//===- GatheredDot.cpp - A dot with each token's experts ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// JAX spells a mixture of experts by gathering each token's matrices from a
// stack, as in `einsum("td,tkdf->tkf", x, w[ids])`. This turns such a dot into
// an `sl.ragged_dot` by ids, which copies no weights. "Tokens" here are the
// dimensions of the gathered weights along which the ids run: `t` and `k`.
//
//===----------------------------------------------------------------------===//

#include "GatheredStack.h"
#include "Producers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// The operand that may be a GatheredStack, before its translation.
struct GatheredWeights {
  Value tensor;
  Extents shape;
  DotDimensions dims;
};

/// A dot, one of whose operands is a GatheredStack. Its rows are the batch, the
/// tokens that it sums over, the activations' free dimensions, and then the
/// slots: the tokens that only the weights have.
class GatheredDot {
public:
  using Dims = GatheredStack::Dims;

  GatheredDot(SourceOp &source, size_t side, const DotDimensions &own,
              const GatheredWeights &gathered, const Dims &tokens);

  /// Whether `sl.ragged_dot` can have these rows.
  bool hasPlainRows() const;
  LogicalResult translate(GatheredStack &stack, const EarlierOps &earlier);

private:
  /// From one element for each token of the weights to one for each row.
  Value spreadOverRows(Value perToken) const;
  Value createIds(const GatheredStack &stack, const EarlierOps &earlier) const;
  FailureOr<Value> arrangeRows(const DotFactor &lhs) const;
  /// From the shape of the rows, and N, to that of the result.
  Value finish(Value sums) const;

  SourceOp &source;
  /// The operand that holds the weights.
  size_t side;
  Extents weightShape;
  /// Only K is left among their contracting dimensions, and only N among the
  /// weights' free ones.
  DotDimensions x, w;
  Dims tokens;

  Extents rows;
  /// The activations' dimension for each row dimension but the slots.
  Dims ownDims;
  /// The row dimension of each of `tokens`.
  Dims tokenTargets;
  /// The result's dimension for each row dimension and then each of N; or -1
  /// for one that is summed over.
  Dims places;
  /// How many row dimensions make the first one of `idShape`.
  size_t numLeading;
  Extents idShape;
};
} // namespace

GatheredDot::GatheredDot(SourceOp &source, size_t side,
                         const DotDimensions &own,
                         const GatheredWeights &gathered, const Dims &tokens)
    : source(source), side(side), weightShape(gathered.shape), tokens(tokens),
      tokenTargets(tokens.size()) {
  const DotDimensions &weights = gathered.dims;
  auto addRow = [&](std::optional<int64_t> ownDim, std::optional<int64_t> dim,
                    size_t place) {
    if (const auto *token = llvm::find(tokens, dim); token != tokens.end())
      tokenTargets[token - tokens.begin()] = std::ssize(rows);
    rows.push_back(ownDim ? source.getOperandExtents(1 - side)[*ownDim]
                          : weightShape[*dim]);
    if (ownDim)
      ownDims.push_back(*ownDim);
    places.push_back(int64_t(place));
  };
  for (auto [place, ownDim, dim] : llvm::enumerate(own.batch, weights.batch))
    addRow(ownDim, dim, place);
  for (auto [ownDim, dim] :
       llvm::zip_equal(own.contracting, weights.contracting)) {
    if (llvm::is_contained(tokens, dim)) {
      addRow(ownDim, dim, -1);
      continue;
    }
    x.contracting.push_back(ownDim);
    w.contracting.push_back(dim);
  }
  const size_t firstOwn = own.batch.size() + (side ? 0 : weights.free.size()),
               firstFree = own.batch.size() + (side ? own.free.size() : 0);
  for (auto [index, ownDim] : llvm::enumerate(own.free))
    addRow(ownDim, std::nullopt, firstOwn + index);
  Dims columnPlaces;
  for (auto [index, dim] : llvm::enumerate(weights.free)) {
    if (llvm::is_contained(tokens, dim)) {
      addRow(std::nullopt, dim, firstFree + index);
      continue;
    }
    w.free.push_back(dim);
    columnPlaces.push_back(int64_t(firstFree + index));
  }
  places.append(columnPlaces);
  w.group = {tokens.front()};
  for (int64_t dim : llvm::seq(std::ssize(weightShape)))
    if (dim != tokens.front() && (llvm::is_contained(tokens, dim) ||
                                  llvm::is_contained(weights.batch, dim)))
      w.batch.push_back(dim);

  // Where it can, one row of the activations serves all of a token's slots.
  const ArrayRef<Extent> all = rows;
  numLeading = ownDims.size();
  if (numLeading == all.size() ||
      !canMergeSizes(source, all.take_front(numLeading)))
    while (numLeading > 1 && all[numLeading - 1].getConstant())
      --numLeading;
  idShape = {getProduct(all.take_front(numLeading))};
  if (const Extent slots = getProduct(all.drop_front(numLeading)); slots != 1)
    idShape.push_back(slots);
}

bool GatheredDot::hasPlainRows() const {
  for (auto [index, size] : llvm::enumerate(rows))
    if (!size.getConstant() && (index >= numLeading || places[index] < 0))
      return false;
  return canMergeSizes(source, ArrayRef(rows).take_front(numLeading));
}

Value GatheredDot::spreadOverRows(Value perToken) const {
  ExtentBuilder builder(source.builder, rows);
  const Extents shape = llvm::map_to_vector<4>(
      tokenTargets, [&](int64_t dim) { return rows[dim]; });
  Value shaped =
      createGeneralReshape(builder, source.getLoc(), perToken, shape);
  return createGeneralReshape(builder, source.getLoc(),
                              createBroadcast(builder, source.getLoc(), shaped,
                                              getStaticShape(rows),
                                              tokenTargets),
                              idShape);
}

Value GatheredDot::createIds(const GatheredStack &stack,
                             const EarlierOps &earlier) const {
  const ElementType type = getElementType(stack.getIds().getType());
  SmallVector<Value> inputs = {spreadOverRows(earlier.lookup(stack.getIds()))};
  if (stack.getMask() && !stack.fillsWithNaN())
    inputs.push_back(spreadOverRows(earlier.lookup(stack.getMask())));
  const Type i32 = source.builder.getI32Type();
  return createElementwise(
      source.builder, source.getLoc(), inputs, getStaticShape(idShape), i32,
      [&](OpBuilder &inner, Location location, ValueRange values) {
        IndexBuilder at = {inner, location};
        auto get = [&](int64_t value) {
          return at.make<arith::ConstantIntOp>(value, 64);
        };
        Value id = convertScalar(inner, location, values[0], type,
                                 ElementType::I64),
              last = get(stack.getNumExperts() - 1);
        id = type == ElementType::U64
                 ? at.make<arith::MinUIOp>(id, last)
                 : at.make<arith::MaxSIOp>(at.make<arith::MinSIOp>(id, last),
                                           get(0));
        if (values.size() > 1)
          id = at.make<arith::SelectOp>(values[1], id,
                                        get(stack.getNumExperts()));
        return at.make<arith::TruncIOp>(i32, id);
      });
}

FailureOr<Value> GatheredDot::arrangeRows(const DotFactor &lhs) const {
  ExtentBuilder builder(source.builder, rows);
  const Location location = source.getLoc();
  Dims order = ownDims;
  order.append(lhs.contracting);
  Value tensor = createTranspose(builder, location, lhs.tensor, order);
  const int64_t k = llvm::product_of(lhs.getSizes(lhs.contracting));
  if (numLeading == ownDims.size())
    return createDotOperand(
        source,
        createGeneralReshape(builder, location, tensor, {idShape.front(), k}),
        lhs.format);
  Dims shape = getStaticShape(rows),
       targets = llvm::to_vector(llvm::seq(std::ssize(ownDims)));
  for (int64_t size : lhs.getSizes(lhs.contracting)) {
    targets.push_back(std::ssize(shape));
    shape.push_back(size);
  }
  Extents flat = idShape;
  flat.push_back(k);
  return createDotOperand(
      source,
      createGeneralReshape(
          builder, location,
          createBroadcast(builder, location, tensor, shape, targets), flat),
      lhs.format);
}

/// Adds up the dimensions of `terms` whose `places` are negative.
static Value sumOverTokens(OpBuilder &outer, Location location, Value terms,
                           ArrayRef<int64_t> places) {
  SmallVector<utils::IteratorType> iterators;
  SmallVector<unsigned> kept;
  Extents shape;
  for (auto [dim, place, size] : llvm::enumerate(places, getExtents(terms))) {
    iterators.push_back(place < 0 ? utils::IteratorType::reduction
                                  : utils::IteratorType::parallel);
    if (place >= 0) {
      kept.push_back(dim);
      shape.push_back(size);
    }
  }
  ExtentBuilder builder(outer, shape);
  const Type type = getElementTypeOrSelf(terms);
  Value zeros = createSplat(builder, location, getStaticShape(shape),
                            builder.getZeroAttr(type));
  const AffineMap loops = builder.getMultiDimIdentityMap(places.size());
  return linalg::GenericOp::create(
             builder, location, zeros.getType(), terms, zeros,
             {loops, loops.getSubMap(kept)}, iterators,
             [&](OpBuilder &inner, Location, ValueRange values) {
               IndexBuilder at = {inner, location};
               linalg::YieldOp::create(
                   inner, location,
                   type.isInteger()
                       ? at.add(values[1], values[0])
                       : at.make<arith::AddFOp>(values[1], values[0]));
             })
      .getResult(0);
}

Value GatheredDot::finish(Value sums) const {
  OpBuilder &builder = source.builder;
  const Location location = source.getLoc();
  const bool isSummed = llvm::is_contained(places, -1);
  const ElementType type =
      isSummed ? widen(source.getType(), ElementType::F32) : source.getType();
  sums = convertTensor(builder, location, sums, getElementType(sums.getType()),
                       type);
  Extents shape = rows;
  for (int64_t dim : w.free)
    shape.push_back(weightShape[dim]);
  sums = createGeneralReshape(builder, location, sums, shape);
  if (isSummed)
    sums = convertTensor(builder, location,
                         sumOverTokens(builder, location, sums, places), type,
                         source.getType());
  Dims kept = places;
  llvm::erase(kept, -1);
  return createGeneralReshape(
      builder, location,
      createTranspose(builder, location, sums, invertPermutationVector(kept)),
      source.getExtents());
}

/// `sums`, but NaN in each row for which `mask` is false.
static Value poisonRows(OpBuilder &builder, Location location, Value sums,
                        Value mask) {
  const ArrayRef<int64_t> shape = getShape(sums.getType());
  mask = createBroadcast(builder, location, mask, shape,
                         llvm::to_vector(llvm::seq(std::ssize(shape) - 1)));
  return createElementwise(
      builder, location, {sums, mask}, shape, builder.getF32Type(),
      [](OpBuilder &inner, Location at, ValueRange values) -> Value {
        Value nan =
            arith::ConstantOp::create(inner, at, inner.getF32FloatAttr(NAN));
        return arith::SelectOp::create(inner, at, values[1], values[0], nan);
      });
}

LogicalResult GatheredDot::translate(GatheredStack &stack,
                                     const EarlierOps &earlier) {
  FailureOr<Value> matrices, left, sums;
  FailureOr<DotFactor> lhs, rhs;
  if (failed(matrices = stack.build(earlier)) ||
      failed(lhs = DotFactor::create(source, 1 - side, x,
                                     source.operands[1 - side])) ||
      failed(rhs = DotFactor::create(source, side, w, *matrices)))
    return failure();
  if (!prepareForKernel(source, *lhs, *rhs))
    return success();
  if (failed(left = arrangeRows(*lhs)) ||
      failed(sums = createRaggedSums(source, *left, *lhs, *rhs,
                                     createIds(stack, earlier), /*byId=*/true)))
    return failure();
  if (stack.fillsWithNaN())
    sums = poisonRows(source.builder, source.getLoc(), *sums,
                      spreadOverRows(earlier.lookup(stack.getMask())));
  return source.replaceWith(finish(*sums));
}

/// Each choice of dimensions along which ids could run: the batch, and any
/// others that leave an N and a K.
static SmallVector<GatheredStack::Dims>
listTokenDims(ArrayRef<int64_t> shape, const DotDimensions &dims) {
  SmallVector<GatheredStack::Dims> choices = {{}};
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (size == 1)
      continue;
    const size_t count = choices.size();
    if (!llvm::is_contained(dims.batch, int64_t(dim)))
      choices.append(SmallVector<GatheredStack::Dims>(choices));
    for (GatheredStack::Dims &choice :
         MutableArrayRef(choices).take_back(count))
      choice.push_back(int64_t(dim));
  }
  llvm::erase_if(choices, [&](const GatheredStack::Dims &tokens) {
    auto isLeft = [&](int64_t dim) {
      return shape[dim] != 1 && !llvm::is_contained(tokens, dim);
    };
    return tokens.empty() || llvm::none_of(dims.free, isLeft) ||
           llvm::none_of(dims.contracting, isLeft);
  });
  return choices;
}

/// `weights` before the reshapes that merged their free dimensions, as an
/// einsum does that is spelled as a batch of matmuls. A batch dimension of size
/// 1 becomes -1.
static std::optional<GatheredWeights>
splitFreeDims(const GatheredWeights &weights, const EarlierOps &earlier) {
  GatheredWeights split = {weights.tensor, {}, weights.dims};
  while (Operation *reshape = getProducer(split.tensor, "reshape"))
    split.tensor = reshape->getOperand(0);
  if (split.tensor == weights.tensor)
    return std::nullopt;
  split.shape = getExtents(earlier.lookup(split.tensor));
  const ArrayRef<Extent> from = split.shape, to = weights.shape;
  auto findAlone = [&](int64_t dim) -> int64_t {
    for (size_t own : llvm::seq(from.size()))
      if (to[dim] != 1 && from[own] == to[dim] &&
          getProduct(from.take_front(own)) == getProduct(to.take_front(dim)))
        return int64_t(own);
    return -1;
  };
  for (int64_t &dim : split.dims.batch)
    if (const bool isUnit = to[dim] == 1; (dim = findAlone(dim)) < 0 && !isUnit)
      return std::nullopt;
  for (int64_t &dim : split.dims.contracting)
    if ((dim = findAlone(dim)) < 0)
      return std::nullopt;
  split.dims.free =
      llvm::filter_to_vector(llvm::seq(std::ssize(from)), [&](int64_t dim) {
        return !llvm::is_contained(split.dims.batch, dim) &&
               !llvm::is_contained(split.dims.contracting, dim);
      });
  return split;
}

static LogicalResult raiseOnWeights(SourceOp &source, size_t side,
                                    ArrayRef<DotDimensions> dims,
                                    const GatheredWeights &weights,
                                    const EarlierOps &earlier) {
  // The choices double with each dimension.
  constexpr size_t maxRank = 8;
  if (weights.shape.size() > maxRank)
    return success();
  for (const GatheredStack::Dims &tokens :
       listTokenDims(getStaticShape(weights.shape), weights.dims)) {
    std::optional<GatheredStack> stack =
        GatheredStack::match(source, weights.tensor, tokens);
    if (!stack)
      continue;
    // Packing a stack costs more than gathering a few of its matrices.
    const std::optional<int64_t> count =
        getProduct(getExtents(earlier.lookup(stack->getIds()))).getConstant();
    if (count && *count < stack->getNumExperts() &&
        stack->changesWithEachCall(earlier))
      return success();
    if (failed(checkFactors(source, {dims[0], source.operands[0], {}},
                            {dims[1], source.operands[1], {}})))
      return failure();
    if (GatheredDot dot(source, side, dims[1 - side], weights, tokens);
        dot.hasPlainRows())
      return dot.translate(*stack, earlier);
  }
  return success();
}

LogicalResult sl::raiseGatheredDot(SourceOp &source,
                                   const EarlierOps &earlier) {
  FailureOr<DotDimensions> lhs, rhs;
  if (failed(lhs = DotDimensions::read(source, 0)) ||
      failed(rhs = DotDimensions::read(source, 1)))
    return failure();
  const DotDimensions dims[] = {*lhs, *rhs};
  for (size_t side : {1, 0}) {
    const GatheredWeights whole = {source.op->getOperand(side),
                                   source.getOperandExtents(side), dims[side]};
    for (const std::optional<GatheredWeights> &weights :
         {std::optional(whole), splitFreeDims(whole, earlier)})
      if (weights && source.results.empty() &&
          failed(raiseOnWeights(source, side, dims, *weights, earlier)))
        return failure();
  }
  return success();
}
