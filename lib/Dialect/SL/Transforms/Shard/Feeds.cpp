//===- Feeds.cpp - Which operands a cut of a result cuts ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Feeds.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "weights/Share.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Axis;
using Feeds = std::optional<SmallVector<Feed>>;

/// The loop's index along `axis` may only pick from tensors of the same size.
static Feeds findLoopFeeds(linalg::LinalgOp op, int64_t axis) {
  if (op->getNumResults() != 1)
    return std::nullopt;
  const auto loop = dyn_cast<AffineDimExpr>(
      op.getMatchingIndexingMap(op.getDpsInitOperand(0)).getResult(axis));
  if (!loop)
    return std::nullopt;
  SmallVector<Feed> feeds;
  for (OpOperand &operand : op->getOpOperands())
    if (std::optional<unsigned> dim =
            op.getMatchingIndexingMap(&operand).getResultPosition(loop))
      feeds.push_back({&operand, *dim});
  const int64_t size = getShape(op->getResult(0).getType())[axis];
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>()) {
    if (index.getDim() != loop.getPosition())
      continue;
    for (OpOperand &use : index->getUses()) {
      auto read = dyn_cast<tensor::ExtractOp>(use.getOwner());
      const int64_t dim = int64_t(use.getOperandNumber()) - 1;
      if (!read || read.getTensor().getType().getDimSize(dim) != size ||
          llvm::any_of(feeds, [&](const Feed &feed) {
            return feed.use->getOwner() == read;
          }))
        return std::nullopt;
      feeds.push_back({&read.getTensorMutable(), dim});
    }
  }
  return feeds;
}

/// A cut passes through a reshape only if `axis` starts where one of the
/// source's axes does.
static Feeds findReshapeFeeds(Value value, int64_t axis) {
  const ArrayRef<int64_t> to = getShape(value.getType()),
                          from = getShape(getReshapeSource(value).getType());
  for (auto [dim, size] : llvm::enumerate(from))
    if (size > 1 && (size % to[axis] == 0 || to[axis] % size == 0) &&
        measure(from.take_front(dim)) == measure(to.take_front(axis)))
      return {{{&value.getDefiningOp()->getOpOperand(0), int64_t(dim)}}};
  return std::nullopt;
}

ParameterOp sl::getDotWeight(Operation *op) {
  if (!isa_and_nonnull<DotOp, RaggedDotOp>(op) || !op->getRegion(0).empty())
    return nullptr;
  auto weight = op->getOperand(1).getDefiningOp<ParameterOp>();
  auto scaled = dyn_cast<ScaledType>(op->getOperand(1).getType());
  return scaled && scaled.getPacked() ? nullptr : weight;
}

Feeds sl::findFeeds(Value value, int64_t axis) {
  Operation *op = value.getDefiningOp();
  const ArrayRef<int64_t> shape = getShape(value.getType());
  if (!op || ShapedType::isDynamic(shape[axis]))
    return std::nullopt;
  if (getReshapeSource(value))
    return findReshapeFeeds(value, axis);
  const bool isLast = axis + 1 == std::ssize(shape);
  // If `isLocal`, the first operands are the feeds, along `axes`.
  auto feed = [&](bool isLocal, ArrayRef<int64_t> axes) -> Feeds {
    SmallVector<Feed> feeds;
    for (auto [operand, dim] : llvm::zip(op->getOpOperands(), axes))
      feeds.push_back({&operand, dim});
    return isLocal ? Feeds(feeds) : std::nullopt;
  };
  if (getDotWeight(op) && isLast) {
    SmallVector<Feed> feeds = {
        {&op->getOpOperand(1),
         std::ssize(getShape(op->getOperand(1).getType())) - 2}};
    if (auto ragged = dyn_cast<RaggedDotOp>(op); ragged && ragged.getBias())
      feeds.push_back({&ragged.getBiasMutable()[0], 1});
    return feeds;
  }
  return TypeSwitch<Operation *, Feeds>(op)
      .Case([&](linalg::LinalgOp loop) { return findLoopFeeds(loop, axis); })
      .Case([&](tensor::EmptyOp) { return feed(true, {}); })
      .Case([&](QuantizeOp) { return feed(isLast, axis); })
      .Case([&](nn::RMSNormOp) { return feed(!isLast, axis); })
      .Case([&](nn::RopeOp) { return feed(axis == 1, 1); })
      .Case([&](nn::AttentionOp attention) {
        Feeds feeds = feed(axis == 1, {1, 1, 1});
        if (feeds && attention.getSinks())
          feeds->push_back({&attention.getSinksMutable()[0], 0});
        return feeds;
      })
      .Case([&](nn::CausalConvOp) { return feed(axis == 1, {1, 0}); })
      .Case([&](nn::DeltaRuleOp) { return feed(axis == 1, {1, 1, 1}); })
      .Default(std::nullopt);
}

SmallVector<OpOperand *> sl::findPermutedReads(Value value) {
  SmallVector<OpOperand *> reads;
  if (auto loop = value.getDefiningOp<linalg::GenericOp>())
    for (auto read : loop.getBody()->getOps<tensor::ExtractOp>())
      if (!read.getIndices().empty() &&
          read.getIndices().back().getDefiningOp<arith::IndexCastOp>())
        reads.push_back(&read.getTensorMutable());
  return reads;
}

using KnownGrains = DenseMap<std::pair<Value, int64_t>, Grain>;

static Grain traceGrain(Value value, int64_t axis, KnownGrains &known) {
  if (auto found = known.find({value, axis}); found != known.end())
    return found->second;
  Grain grain;
  Operation *op = value.getDefiningOp();
  const ArrayRef<int64_t> shape = getShape(value.getType());
  const Feeds feeds = findFeeds(value, axis);
  if (!feeds)
    return grain;
  for (auto [use, dim] : *feeds) {
    const int64_t size = getShape(use->get().getType())[dim];
    Grain fed = traceGrain(use->get(), dim, known);
    if (getDotWeight(op) && use->getOperandNumber() == 1)
      fed = {.reachesWeight = true,
             .unit = getBlockSize(getFormat(use->get().getType()), Axis::Row,
                                  size)};
    grain.reachesWeight |= fed.reachesWeight;
    grain.unit = std::lcm(
        grain.unit, size <= shape[axis]
                        ? fed.unit * (shape[axis] / size)
                        : fed.unit / std::gcd(fed.unit, size / shape[axis]));
    if (fed.owner)
      std::tie(grain.owner, grain.heads, grain.sections) =
          std::tie(fed.owner, fed.heads, fed.sections);
  }
  for (OpOperand *read : findPermutedReads(value))
    grain.reachesWeight |=
        traceGrain(read->get(), std::ssize(getShape(read->get().getType())) - 1,
                   known)
            .reachesWeight;

  if (isa<QuantizeOp>(op)) {
    grain.unit = std::lcm(grain.unit, getBlockSize(getFormat(value.getType()),
                                                   Axis::Column, shape[axis]));
  } else if (isa<nn::AttentionOp>(op)) {
    grain = {grain.reachesWeight, 1, op, shape[axis]};
  } else if (auto rule = dyn_cast<nn::DeltaRuleOp>(op)) {
    const auto keyHeads = int64_t(rule.getKeyHeads());
    grain = {grain.reachesWeight, 1, op, keyHeads,
             rule.getTiled() ? shape[axis] / keyHeads : 1};
  }
  return known[{value, axis}] = grain;
}

Grain sl::findGrain(Value value, int64_t axis) {
  KnownGrains known;
  return traceGrain(value, axis, known);
}
