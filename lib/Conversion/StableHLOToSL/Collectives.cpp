//===- Collectives.cpp - StableHLO's collectives --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"
#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// Builds our collectives, which keep the ranks' parts along the first
/// dimension, from StableHLO's, which may use any. A group of one rank sends
/// nothing.
class CollectiveBuilder {
public:
  static FailureOr<CollectiveBuilder> get(SourceOp &source);

  /// The static dimension that `attribute` names.
  FailureOr<int64_t> readAxis(StringRef attribute, bool isSplit) const {
    FailureOr<SmallVector<int64_t>> dims =
        source->getDimensions(attribute, source->getOperandShape(0).size());
    if (failed(dims))
      return failure();
    if (dims->size() != 1)
      return source->error() << "needs one dimension as '" << attribute << "'";
    const int64_t size = source->getOperandShape(0)[dims->front()];
    if (ShapedType::isDynamic(size))
      return source->refuseAlongDynamic();
    if (isSplit && size % count != 0)
      return source->error() << "cannot split " << size << " elements among "
                             << count << " ranks";
    return dims->front();
  }

  /// From `[a, count * n, b]` to `[count, a, n, b]`, and back.
  Value split(Value tensor, int64_t axis) const {
    SmallVector<int64_t> shape(getShape(tensor.getType()));
    shape[axis] /= count;
    shape.insert(shape.begin() + axis, count);
    auto order = llvm::to_vector(llvm::seq(std::ssize(shape)));
    std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
    return createTranspose(source->builder, source->getLoc(),
                           reshape(tensor, shape), order);
  }
  Value join(Value parts, int64_t axis) const {
    SmallVector<int64_t> shape(getShape(parts.getType()).drop_front());
    shape[axis] *= count;
    auto order = llvm::to_vector(llvm::seq(std::ssize(shape) + 1));
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    return reshape(
        createTranspose(source->builder, source->getLoc(), parts, order),
        shape);
  }

  template <typename Op> Value send(Value tensor) const {
    SmallVector<int64_t> shape(getShape(tensor.getType()));
    if (std::is_same_v<Op, AllGatherOp>)
      shape.insert(shape.begin(), count);
    else if (std::is_same_v<Op, ReduceScatterOp>)
      shape.erase(shape.begin());
    if (count == 1)
      return reshape(tensor, shape);
    return Op::create(source->builder, source->getLoc(),
                      cast<RankedTensorType>(tensor.getType()).clone(shape),
                      tensor, groups);
  }

  /// A plain sum becomes the collective `Sum`. For any other region, `Exchange`
  /// fetches every rank's part, and a loop combines them locally.
  template <typename Sum, typename Exchange>
  LogicalResult reduce(Value tensor) const {
    Combiner combine(*source);
    if (combine.is("add") && isSummable(combine.getPartialType()))
      return finish(combine.toResult(send<Sum>(combine.toPartial(tensor))));
    Value parts = combine.toPartial(send<Exchange>(tensor));
    Value result = createGenerated(
        source->builder, source->getLoc(),
        RankedTensorType::get(getShape(parts.getType()).drop_front(),
                              combine.getPartialType()),
        [&](IndexBuilder &at, ValueRange position) {
          Value partial;
          for (int64_t rank : llvm::seq(count)) {
            SmallVector<Value> index = {at.get(rank)};
            llvm::append_range(index, position);
            Value next = at.extract(parts, index);
            partial = partial ? combine(at.builder, partial, next)[0] : next;
          }
          return partial;
        });
    return failed(combine.getStatus()) ? failure()
                                       : finish(combine.toResult(result));
  }

  LogicalResult finish(Value result) const {
    return source->replaceWith(result,
                               source->expectResult(getShape(result.getType()),
                                                    source->getOperandType(0)));
  }

  SourceOp *source;
  /// Null for all ranks, in order.
  DenseIntElementsAttr groups;
  int64_t count;

private:
  Value reshape(Value tensor, ArrayRef<int64_t> shape) const {
    return createReshape(source->builder, source->getLoc(), tensor, shape);
  }
};
} // namespace

FailureOr<CollectiveBuilder> CollectiveBuilder::get(SourceOp &source) {
  if (failed(source.expectCounts(1)))
    return failure();
  if (source.getType() != source.getOperandType(0))
    return source.error() << "cannot change the element type";
  if (source.getDistinctExtents().size() > 1 ||
      llvm::count_if(source.getOperandShape(0), ShapedType::isDynamic) > 1 ||
      std::ssize(source.getOperandShape(0)) >= kMaxRank)
    return source.error()
           << "is supported with one dynamic dimension, and fewer than "
           << kMaxRank << " in all";
  const int64_t ranks = getNumRanks(source.op);
  const auto all = llvm::to_vector(llvm::seq(ranks));
  auto table = dyn_cast_or_null<DenseIntElementsAttr>(
      getSourceAttr(source.op, "replica_groups"));
  if (!table || !table.getElementType().isSignlessInteger(64) ||
      table.getType().getRank() != 2 || table.size() != ranks ||
      !std::ranges::is_permutation(llvm::to_vector(table.getValues<int64_t>()),
                                   all))
    return source.error() << "needs 'replica_groups' to be a matrix with each "
                             "of the "
                          << ranks << " devices once";
  const int64_t count = table.getType().getDimSize(1);
  const bool isPlain =
      count == ranks && (source.name == "all_reduce" ||
                         llvm::equal(table.getValues<int64_t>(), all));
  return CollectiveBuilder{&source, isPlain ? nullptr : table, count};
}

static LogicalResult translateAllReduce(SourceOp &source) {
  const FailureOr<CollectiveBuilder> ranks = CollectiveBuilder::get(source);
  if (failed(ranks))
    return failure();
  return ranks->reduce<AllReduceOp, AllGatherOp>(source.operands[0]);
}

static LogicalResult translateReduceScatter(SourceOp &source) {
  const FailureOr<CollectiveBuilder> ranks = CollectiveBuilder::get(source);
  FailureOr<int64_t> axis;
  if (failed(ranks) ||
      failed(axis = ranks->readAxis("scatter_dimension", /*isSplit=*/true)))
    return failure();
  return ranks->reduce<ReduceScatterOp, AllToAllOp>(
      ranks->split(source.operands[0], *axis));
}

static LogicalResult translateAllGather(SourceOp &source) {
  const FailureOr<CollectiveBuilder> ranks = CollectiveBuilder::get(source);
  FailureOr<int64_t> axis;
  if (failed(ranks) ||
      failed(axis = ranks->readAxis("all_gather_dim", /*isSplit=*/false)))
    return failure();
  return ranks->finish(
      ranks->join(ranks->send<AllGatherOp>(source.operands[0]), *axis));
}

static LogicalResult translateAllToAll(SourceOp &source) {
  const FailureOr<CollectiveBuilder> ranks = CollectiveBuilder::get(source);
  FailureOr<int64_t> from, to;
  if (failed(ranks) ||
      failed(from = ranks->readAxis("split_dimension", /*isSplit=*/true)) ||
      failed(to = ranks->readAxis("concat_dimension", /*isSplit=*/false)))
    return failure();
  return ranks->finish(ranks->join(
      ranks->send<AllToAllOp>(ranks->split(source.operands[0], *from)), *to));
}

static LogicalResult translateOwnPart(SourceOp &source) {
  const FailureOr<CollectiveBuilder> ranks = CollectiveBuilder::get(source);
  FailureOr<int64_t> axis;
  if (failed(ranks) ||
      failed(axis = ranks->readAxis("all_gather_dim", /*isSplit=*/true)))
    return failure();
  return source.replaceWith(
      ShardOp::create(source.builder, source.getLoc(), source.getResultType(),
                      source.operands[0], ranks->groups, uint64_t(*axis)));
}

static LogicalResult translatePartitionId(SourceOp &source) {
  if (failed(source.expectCounts(0)) ||
      failed(source.expectResult({}, ElementType::U32)))
    return failure();
  if (getNumRanks(source.op) == 1)
    return source.replaceWith(createSplat(source.builder, source.getLoc(), {},
                                          source.builder.getI32IntegerAttr(0)));
  return source.replaceWith(RankOp::create(source.builder, source.getLoc()));
}

Translation sl::lookupCollective(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Case("all_gather", translateAllGather)
      .Case("all_reduce", translateAllReduce)
      .Case("all_to_all", translateAllToAll)
      .Case("own_part", translateOwnPart)
      .Case("partition_id", translatePartitionId)
      .Case("reduce_scatter", translateReduceScatter)
      .Default(nullptr);
}
