//===- Sharder.cpp - Building a rank's share of a value -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharder.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Axis;

Value sl::selectOnFirstRank(OpBuilder &builder, Value rank, Value scalar) {
  IndexBuilder at = {builder, scalar.getLoc()};
  auto getZero = [&](Value like) {
    return at.make<arith::ConstantOp>(builder.getZeroAttr(like.getType()));
  };
  Value isFirst =
      at.make<arith::CmpIOp>(arith::CmpIPredicate::eq, rank, getZero(rank));
  return at.make<arith::SelectOp>(isFirst, scalar, getZero(scalar));
}

static std::string getLayerName(Operation *op) {
  if (auto weight = dyn_cast<ParameterOp>(op))
    return "'" + weight.getName().str() + "'";
  auto name = op->getLoc()->findInstanceOf<NameLoc>();
  return "'" +
         (name ? name.getName().getValue() : op->getName().getStringRef())
             .str() +
         "'";
}

void Sharder::refuse(Operation *op, const Twine &reason) {
  if (!std::exchange(hasFailed, true))
    emitError(op->getLoc(), "cannot share ")
        << getLayerName(op) << " among " << ranks << " ranks: " << reason;
}

Share Sharder::choose(int64_t size, const Grain &grain, ParameterOp weight) {
  if (grain.owner) {
    if (grain.heads % ranks == 0)
      return {std::vector<Share::Section>(
          grain.sections,
          {size / grain.sections / ranks, size / grain.sections})};
    refuse(grain.owner, "that cuts a head, as it has " + Twine(grain.heads));
    return {{{size, size}}};
  }
  int64_t part =
      scaleloom::roundUp(scaleloom::divideCeil(size, ranks), grain.unit);
  if (part >= size) {
    refuse(weight,
           "that cuts a block, as " + Twine(size) + " channels make only one");
    return {{{size, size}}};
  }
  if (part * ranks == size)
    return {{{part, size}}};
  // The fast kernels want multiples of 16.
  if (const int64_t wider =
          scaleloom::roundUp(part, std::lcm<int64_t>(grain.unit, 16));
      wider * (ranks - 1) < size)
    part = wider;
  if (padding.empty() && (part * ranks - size) * 100 > size)
    padding = getLayerName(weight) + " has " + std::to_string(size) +
              " channels, which are padded to " + std::to_string(part * ranks) +
              " so that each rank has as many whole blocks";
  return {{{part, size}}};
}

static Type withSize(Type type, int64_t axis, const Share &share) {
  SmallVector<int64_t> shape(getShape(type));
  shape[axis] = share.getSize();
  auto scaled = dyn_cast<ScaledType>(type);
  if (!scaled)
    return cast<RankedTensorType>(type).clone(shape);
  return ScaledType::getUnpacked(
      type.getContext(), shape,
      share.cut(scaled.getFormat(),
                axis + 1 == std::ssize(shape) ? Axis::Column : Axis::Row),
      scaled.getLayout());
}

Value Sharder::cutWeight(ParameterOp weight, int64_t axis, const Share &share) {
  const Axis side = axis + 1 == std::ssize(getShape(weight.getType()))
                        ? Axis::Column
                        : Axis::Row;
  const Format format = getFormat(weight.getType());
  if (std::optional<std::string> fault = share.findFault(format, side))
    refuse(weight, *fault);
  if (side == Axis::Column && !canPadColumns(format) &&
      share.getSize() * ranks != share.getWholeSize())
    refuse(weight, "its columns do not split evenly, and " + format.toString() +
                       " has no zero to pad them with");
  if (hasFailed)
    return weight;
  auto own = cast<ParameterOp>(OpBuilder(weight).clone(*weight));
  own.setName(weight.getName().str() + share.toString(side));
  own.getResult().setType(withSize(weight.getType(), axis, share));
  weights.insert(own);
  return own;
}

/// Copies the rank's part out of the whole. Padding repeats the last element,
/// as it does in a weight's rows.
static Value sliceWhole(Value whole, int64_t axis, const Share &share) {
  OpBuilder builder(whole.getContext());
  builder.setInsertionPointAfterValue(whole);
  Value rank = RankOp::create(builder, whole.getLoc());
  return createGenerated(
      builder, whole.getLoc(),
      cast<RankedTensorType>(withSize(whole.getType(), axis, share)),
      [&](IndexBuilder &at, ValueRange position) {
        Value turn =
            at.divide(at.make<arith::IndexCastOp>(at.builder.getIndexType(),
                                                  at.extract(rank, {})),
                      share.replicas);
        SmallVector<Value> index(position);
        int64_t own = 0, start = 0;
        for (auto [part, size] : share.sections) {
          Value within = at.make<arith::MinUIOp>(
              at.add(at.multiply(turn, part),
                     at.make<arith::SubIOp>(position[axis], at.get(own))),
              at.get(size - 1));
          index[axis] = own == 0 ? within
                                 : at.make<arith::SelectOp>(
                                       at.isBelow(position[axis], own),
                                       index[axis], at.add(within, start));
          own += part;
          start += size;
        }
        return at.extract(whole, index);
      });
}

/// With fewer key heads than ranks, each key head is replicated on the ranks
/// whose query heads use it.
Share Sharder::followKeyHeads(Operation *attention, int64_t heads) {
  if (heads % ranks == 0)
    return {{{heads / ranks, heads}}};
  if (ranks % heads != 0)
    refuse(attention, "that cuts a head's group of queries, as it has " +
                          Twine(heads) + " key heads");
  return {{{1, heads}}, std::max<int64_t>(ranks / heads, 1)};
}

static std::optional<Share> rescale(Share share, int64_t times, int64_t over) {
  for (auto &[part, size] : share.sections) {
    if (part * times % over != 0 || size * times % over != 0)
      return std::nullopt;
    part = part * times / over;
    size = size * times / over;
  }
  return share;
}

std::optional<Share> Sharder::follow(Value value, int64_t axis,
                                     const Share &share, const Feed &feed) {
  Operation *op = value.getDefiningOp();
  const int64_t size = getShape(value.getType())[axis],
                fed = getShape(feed.use->get().getType())[feed.axis];
  if (!isa<nn::AttentionOp, nn::DeltaRuleOp>(op))
    return rescale(share, fed, size);
  if (const Grain grain = findGrain(value, axis);
      grain.heads % ranks != 0 || share != choose(size, grain, nullptr))
    return std::nullopt;

  const unsigned number = feed.use->getOperandNumber();
  auto rule = dyn_cast<nn::DeltaRuleOp>(op);
  if (!rule)
    return number == 1 || number == 2 ? followKeyHeads(op, fed) : share;
  if (number != 0)
    return share;
  Share channels = *rescale(share, rule.getType().getDimSize(2), 1);
  const int64_t keys = int64_t(rule.getKeyHeads()) * rule.getKeySize();
  channels.sections.insert(channels.sections.begin(), 2, {keys / ranks, keys});
  return channels;
}

/// Null if the op cannot compute that share alone.
Value Sharder::cutOp(Value value, int64_t axis, const Share &share) {
  const std::optional<SmallVector<Feed>> feeds = findFeeds(value, axis);
  if (!feeds)
    return {};
  SmallVector<Share> shares;
  for (const Feed &feed : *feeds) {
    std::optional<Share> fed = follow(value, axis, share, feed);
    if (!fed)
      return {};
    shares.push_back(*fed);
  }
  Operation *op = value.getDefiningOp();
  if (isa<QuantizeOp>(op))
    if (std::optional<std::string> fault =
            share.findFault(getFormat(value.getType()), Axis::Column))
      refuse(op, "in its activations, " + *fault);
  SmallVector<Value> parts;
  for (auto [feed, fed] : llvm::zip_equal(*feeds, shares)) {
    auto weight = feed.use->get().getDefiningOp<ParameterOp>();
    parts.push_back(weight && weight == getDotWeight(op) &&
                            fed.getSize() != fed.getWholeSize()
                        ? cutWeight(weight, feed.axis, fed)
                        : getShare(feed.use->get(), feed.axis, fed));
  }
  if (hasFailed)
    return value;

  OpBuilder builder(op);
  const Type type = withSize(value.getType(), axis, share);
  if (getReshapeSource(value))
    return createReshape(builder, op->getLoc(), parts.front(), getShape(type));
  Operation *copy = builder.clone(*op);
  Value result = copy->getResult(0);
  const SmallVector<Feed> ownFeeds = *findFeeds(result, axis);
  for (auto [feed, part] : llvm::zip_equal(ownFeeds, parts))
    feed.use->set(part);
  for (OpOperand *read : findPermutedReads(result))
    read->set(gatherShares(read->get()));
  if (auto rule = dyn_cast<nn::DeltaRuleOp>(copy))
    rule.setKeyHeads(rule.getKeyHeads() / ranks);
  result.setType(type);
  return result;
}

Value Sharder::getShare(Value value, int64_t axis, const Share &share) {
  if (hasFailed || share.getSize() == share.getWholeSize())
    return value;
  if (Value known = built[{value, axis}][share])
    return known;
  Value result = cutOp(value, axis, share);
  if (!result)
    result = sliceWhole(value, axis, share);
  return built[{value, axis}][share] = result;
}

/// The first weight that feeds `value`.
static ParameterOp findFeedingWeight(Value value, int64_t axis) {
  if (ParameterOp weight = getDotWeight(value.getDefiningOp()))
    return weight;
  for (auto [use, dim] : findFeeds(value, axis).value_or(SmallVector<Feed>()))
    if (findGrain(use->get(), dim).reachesWeight)
      return findFeedingWeight(use->get(), dim);
  return nullptr;
}

Value Sharder::gatherShares(Value value) {
  const auto type = cast<RankedTensorType>(value.getType());
  const int64_t axis = type.getRank() - 1;
  if (axis < 0)
    return value;
  const Grain grain = findGrain(value, axis);
  const int64_t size = type.getDimSize(axis);
  ParameterOp weight = findFeedingWeight(value, axis);
  if (!weight || !grain.reachesWeight || grain.sections > 1 ||
      size <= grain.unit)
    return value;
  const Share share = choose(size, grain, weight);
  Value own = getShare(value, axis, share);
  if (hasFailed)
    return value;
  OpBuilder builder(value.getContext());
  builder.setInsertionPointAfterValue(value);
  SmallVector<int64_t> shape(getShape(own.getType()));
  shape.insert(shape.begin(), ranks);
  Value all = AllGatherOp::create(builder, value.getLoc(), type.clone(shape),
                                  own, /*groups=*/nullptr);
  return createGenerated(builder, value.getLoc(), type,
                         [&](IndexBuilder &at, ValueRange position) {
                           SmallVector<Value> index = {
                               at.divide(position.back(), share.getSize())};
                           llvm::append_range(index, position.drop_back());
                           index.push_back(
                               at.remainder(position.back(), share.getSize()));
                           return at.extract(all, index);
                         });
}
