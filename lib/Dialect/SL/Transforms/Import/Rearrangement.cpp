//===- Rearrangement.cpp - Ops that only copy elements --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A scale that is broadcast over a block is moved without its repeats, if the
// move keeps the blocks whole. If the move cuts a block, the scales are moved
// at full size. That tensor is never computed: ScaleBlocks reads only one scale
// of each block through it.
//
//===----------------------------------------------------------------------===//

#include "Rearrangement.h"
#include "Dequantization.h"
#include "ElementFormula.h"
#include "Evaluation.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;

/// Repeats each element of `tensor` until that has `shape`.
static TensorView addRepeats(Value tensor, ArrayRef<int64_t> shape) {
  SmallVector<int64_t> split, targets;
  for (auto [size, full] : llvm::zip_equal(getShape(tensor.getType()), shape)) {
    targets.push_back(std::ssize(split));
    split.append({size, full / size});
  }
  TensorView view(tensor);
  view.broadcast(split, targets);
  view.reshape(shape);
  return view;
}

ScatterOp sl::asOverwrite(Operation *op) {
  auto scatter = dyn_cast_or_null<ScatterOp>(op);
  Block *body = scatter ? &scatter.getCombiner().front() : nullptr;
  return body && body->getTerminator()->getOperand(0) == body->getArgument(1)
             ? scatter
             : ScatterOp();
}

/// Converts elements of under 8 bits to the bytes that hold them, or back.
static Value castByteCodes(OpBuilder &builder, Value tensor, Type type) {
  const Type from = getElementTypeOrSelf(tensor);
  if (from == type)
    return tensor;
  return createElementwise(
      builder, tensor.getLoc(), tensor, getShape(tensor.getType()), type,
      [&](OpBuilder &inner, Location location, ValueRange x) {
        IndexBuilder at = {inner, location};
        const Type bits = inner.getIntegerType(std::min(
            from.getIntOrFloatBitWidth(), type.getIntOrFloatBitWidth()));
        return type.isInteger(8)
                   ? at.make<arith::ExtUIOp>(
                         type, at.make<arith::BitcastOp>(bits, x[0]))
                   : at.make<arith::BitcastOp>(
                         type, at.make<arith::TruncIOp>(bits, x[0]));
      });
}

Value sl::createOverwrite(OpBuilder &builder, Value input, Value rows,
                          Value updates) {
  const Location location = rows.getLoc();
  const Type type = getElementTypeOrSelf(input),
             stored =
                 type.getIntOrFloatBitWidth() < 8 ? builder.getI8Type() : type;
  input = castByteCodes(builder, input, stored);
  updates = castByteCodes(builder, updates, stored);
  auto scatter = ScatterOp::create(builder, location, input.getType(), input,
                                   rows, updates);
  OpBuilder inner(builder.getContext());
  Block *body = inner.createBlock(&scatter.getCombiner(), {}, {stored, stored},
                                  {location, location});
  YieldOp::create(inner, location, body->getArgument(1));
  return castByteCodes(builder, scatter, type);
}

tensor::ExtractOp sl::getGatheringRead(Operation *op) {
  auto loop = dyn_cast<linalg::GenericOp>(op);
  if (!loop || loop.getNumDpsInputs() != 0 ||
      !loop.getIndexingMapsArray().back().isIdentity() ||
      !loop.getBody()->getArgument(0).use_empty())
    return {};
  return loop.getBody()
      ->getTerminator()
      ->getOperand(0)
      .getDefiningOp<tensor::ExtractOp>();
}

bool Rearrangement::matchChoice(linalg::LinalgOp choice) {
  auto select = choice.getBlock()
                    ->getTerminator()
                    ->getOperand(0)
                    .getDefiningOp<arith::SelectOp>();
  if (!select)
    return false;
  SmallVector<TensorView> views;
  for (Value operand : select.getOperands()) {
    if (TypedAttr constant; matchPattern(operand, m_Constant(&constant))) {
      views.emplace_back(createSplat(builder, location, shape, constant));
    } else if (auto argument = dyn_cast<BlockArgument>(operand)) {
      OpOperand *input = choice.getMatchingOpOperand(argument);
      views.push_back(TensorView::trace(input->get()));
      views.back().applyIndexing(*input);
    } else {
      return false;
    }
  }
  // A condition that differs for each element would break up the blocks.
  if (!views[0].hasBroadcast())
    return false;
  condition = views[0];
  // jnp.take selects NaN where an index is out of bounds. With constant indices
  // that are all in bounds, that side is never taken.
  if (std::optional<BitPatterns> fixed = evaluateTensor(condition->source);
      fixed && !llvm::is_contained(*fixed, 0))
    views[2] = views[1];
  for (const TensorView &view : llvm::drop_begin(views))
    sources.push_back(view.materialize(builder, location));
  return true;
}

std::optional<Rearrangement> Rearrangement::match(OpBuilder &builder,
                                                  Value tensor) {
  ScatterOp scatter = asOverwrite(tensor.getDefiningOp());
  if (!(scatter ? scatter.getUpdates().getType().hasStaticShape() &&
                      scatter.getType().getShape().back() > 1
                : ElementFormula::canInline(tensor)) ||
      ShapedType::isDynamicShape(getShape(tensor.getType())))
    return std::nullopt;
  Rearrangement move(builder, tensor);
  if (scatter)
    move.sources = {scatter.getInput(), scatter.getUpdates()};
  else if (isa<tensor::ConcatOp, tensor::ExtractSliceOp, tensor::PadOp>(
               move.op))
    move.sources = move.op->getOperands();
  else if (tensor::ExtractOp read = getGatheringRead(move.op);
           read && read.getTensor().getType().hasStaticShape())
    move.sources = {read.getTensor()};
  else if (linalg::LinalgOp choice = asPointwise(move.op);
           !choice || !move.matchChoice(choice))
    return std::nullopt;
  return move;
}

bool Rearrangement::dependsOnData() const {
  tensor::ExtractOp read = getGatheringRead(op);
  return read && llvm::any_of(read->getBlock()->getOps<tensor::ExtractOp>(),
                              [&](tensor::ExtractOp other) {
                                return other != read && !isCompileTimeConstant(
                                                            other.getTensor());
                              });
}

std::optional<size_t> Rearrangement::getGatheredDim(size_t dim) const {
  tensor::ExtractOp read = getGatheringRead(op);
  auto index = read.getIndices()[dim].getDefiningOp<linalg::IndexOp>();
  if (!index || !index->hasOneUse() ||
      shape[index.getDim()] != getShape(sources[0].getType())[dim])
    return std::nullopt;
  for (auto other : read->getBlock()->getOps<linalg::IndexOp>())
    if (other != index && other.getDim() == index.getDim() &&
        !other.use_empty())
      return std::nullopt;
  return index.getDim();
}

int64_t Rearrangement::getGranule(size_t dim) const {
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    return slice.getStaticStride(dim) == 1
               ? std::gcd(slice.getStaticOffset(dim), shape[dim])
               : 1;
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return std::gcd(pad.getStaticLow()[dim], shape[dim]);
  return getGatheringRead(op) && !getGatheredDim(dim) ? 1 : 0;
}

Value Rearrangement::applyGather(Value source,
                                 ArrayRef<int64_t> factors) const {
  tensor::ExtractOp read = getGatheringRead(op);
  SmallVector<int64_t> sizes(shape);
  for (auto [dim, factor] : llvm::enumerate(factors))
    if (std::optional<size_t> target = getGatheredDim(dim))
      sizes[*target] /= factor;
  return createGenerated(
      builder, location, cast<RankedTensorType>(source.getType()).clone(sizes),
      [&](IndexBuilder &at, ValueRange position) {
        IRMapping mapping;
        for (Operation &step : read->getBlock()->without_terminator())
          if (auto index = dyn_cast<linalg::IndexOp>(step))
            mapping.map(index.getResult(), position[index.getDim()]);
          else if (&step != read && !step.use_empty() &&
                   step.isBeforeInBlock(read))
            at.builder.clone(step, mapping);
        return at.extract(
            source, llvm::map_to_vector(read.getIndices(), [&](Value index) {
              return mapping.lookupOrDefault(index);
            }));
      });
}

Value Rearrangement::applyTo(ValueRange parts, ArrayRef<int64_t> factors,
                             TypedAttr fill) const {
  if (getGatheringRead(op))
    return applyGather(parts[0], factors);
  if (auto concat = dyn_cast<tensor::ConcatOp>(op))
    return tensor::ConcatOp::create(builder, location, int64_t(concat.getDim()),
                                    parts);
  auto shrink = [&](ArrayRef<int64_t> sizes) {
    SmallVector<int64_t> fewer;
    for (auto [size, factor] : llvm::zip_equal(sizes, factors))
      fewer.push_back(size / factor);
    return fewer;
  };
  if (auto pad = dyn_cast<tensor::PadOp>(op))
    return createPad(builder, location, parts[0], shrink(pad.getStaticLow()),
                     shrink(shape), fill);
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    SmallVector<int64_t> starts = shrink(slice.getStaticOffsets()),
                         sizes = shrink(shape);
    // Any slice of one repeated element is that element.
    for (int64_t &size : sizes)
      size = std::max<int64_t>(size, 1);
    return createSlice(builder, location, parts[0], starts, sizes,
                       slice.getStaticStrides());
  }
  return createElementwise(
      builder, location, parts, shrink(shape), getElementTypeOrSelf(parts[0]),
      [&](OpBuilder &inner, Location, ValueRange x) -> Value {
        return arith::SelectOp::create(inner, location, x[2], x[0], x[1]);
      });
}

TensorView Rearrangement::applyScatter(ArrayRef<TensorView> pieces) const {
  int64_t repeat = 0;
  for (const TensorView &piece : pieces)
    repeat = std::gcd(repeat, piece.getRepeat(piece.getShape().size() - 1));
  auto parts = llvm::map_to_vector(pieces, [&](const TensorView &piece) {
    SmallVector<int64_t> factors(piece.getShape().size(), 1);
    factors.back() = repeat;
    return dropRepeats(piece, factors).materialize(builder, location);
  });
  return addRepeats(createOverwrite(builder, parts[0],
                                    cast<ScatterOp>(op).getRows(), parts[1]),
                    shape);
}

TensorView Rearrangement::apply(ArrayRef<TensorView> pieces,
                                TypedAttr fill) const {
  if (isa<ScatterOp>(op))
    return applyScatter(pieces);
  Value first = pieces[0].source;
  if (pieces.size() == 1 && !isa<tensor::PadOp>(op) &&
      canReshape(getShape(first.getType()), {})) {
    TensorView scalar(first);
    scalar.reshape({});
    scalar.broadcast(shape, {});
    return scalar;
  }
  SmallVector<TensorView> views(pieces);
  if (condition)
    views.push_back(*condition);
  SmallVector<int64_t> factors;
  for (auto [dim, size] : llvm::enumerate(views[0].getShape())) {
    const bool isConstant =
        isa<tensor::ExtractSliceOp>(op) && views[0].getRepeat(dim) == size;
    int64_t factor = isConstant ? 0 : getGranule(dim);
    for (const TensorView &view : views)
      factor = std::gcd(factor, view.getRepeat(dim));
    factors.push_back(factor);
  }
  auto parts = llvm::map_to_vector(views, [&](const TensorView &view) {
    return dropRepeats(view, factors).materialize(builder, location);
  });
  return addRepeats(applyTo(parts, factors, fill), shape);
}
