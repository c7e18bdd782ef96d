//===- ShardModel.cpp - Tensor parallelism --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharder.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "mlir/IR/Iterators.h"
#include "llvm/ADT/StringSet.h"

#include <numeric>

namespace mlir::sl {
#define GEN_PASS_DEF_SHARDMODEL
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;
using scaleloom::Axis;

static Value keepOnFirstRank(OpBuilder &builder, Value floats) {
  const Location location = floats.getLoc();
  return createElementwise(
      builder, location, {floats, RankOp::create(builder, location)},
      getShape(floats.getType()), getElementTypeOrSelf(floats),
      [](OpBuilder &inner, Location at, ValueRange x) {
        return selectOnFirstRank(inner, x[1], x[0]);
      });
}

/// Each rank sums over its own part of K.
static void shareDot(Operation *dot, Sharder &sharder) {
  ParameterOp weight = getDotWeight(dot);
  Value lhs = dot->getOperand(0), sums = dot->getResult(0);
  const ArrayRef<int64_t> shape = getShape(lhs.getType());
  const int64_t axis = std::ssize(shape) - 1;
  Grain grain = findGrain(lhs, axis);
  if (!weight || !grain.reachesWeight)
    return;
  grain.unit = std::lcm(grain.unit, getBlockSize(getFormat(weight.getType()),
                                                 Axis::Column, shape.back()));
  const Share share = sharder.choose(shape.back(), grain, weight);
  Value columns = sharder.cutWeight(
      weight, std::ssize(getShape(weight.getType())) - 1, share);
  Value input = sharder.getShare(lhs, axis, share);
  if (failed(sharder.getStatus()))
    return;
  dot->setOperand(0, input);
  dot->setOperand(1, columns);
  OpBuilder builder(dot);
  if (auto ragged = dyn_cast<RaggedDotOp>(dot); ragged && ragged.getBias())
    ragged.getBiasMutable().assign(keepOnFirstRank(builder, ragged.getBias()));
  builder.setInsertionPointAfter(dot);
  auto total = AllReduceOp::create(builder, dot->getLoc(), sums.getType(), sums,
                                   /*groups=*/nullptr);
  sums.replaceAllUsesExcept(total, total);
}

/// For each index, 1 if this rank has its row and otherwise 0. It is a gather
/// with the whole table's height, so every rank refuses a bad index alike.
static Value findOwnRows(OpBuilder &builder, GatherOp gather, int64_t part) {
  const Location location = gather.getLoc();
  MLIRContext *context = builder.getContext();
  const Format format = {ElementType::BF16};
  const SmallVector<int64_t> all = {gather.getTable().getType().getRows(), 1},
                             some = {gather.getType().getRows(), 1};
  Value rank = RankOp::create(builder, location);
  Value flags = createGenerated(
      builder, location, RankedTensorType::get(all, builder.getBF16Type()),
      [&](IndexBuilder &at, ValueRange position) {
        Value isOwn = at.make<arith::CmpIOp>(
            arith::CmpIPredicate::eq, at.divide(position[0], part),
            at.make<arith::IndexCastOp>(builder.getIndexType(),
                                        at.extract(rank, {})));
        return at.make<arith::UIToFPOp>(builder.getBF16Type(), isOwn);
      });
  Value table = AssembleOp::create(
      builder, location, ScaledType::getUnpacked(context, all, format), flags);
  Value found = GatherOp::create(
      builder, location, ScaledType::getUnpacked(context, some, format), table,
      gather.getIndices(), gather.getIndexName());
  return DequantizeOp::create(builder, location,
                              RankedTensorType::get(some, builder.getF32Type()),
                              found);
}

/// Each rank looks up the rows that it has, and gives zeros for the others.
static void shareTable(DequantizeOp rows, Sharder &sharder) {
  auto gather = rows.getInput().getDefiningOp<GatherOp>();
  if (!gather || !gather->hasOneUse() || rows.getType().getRank() != 2 ||
      !rows.getType().getElementType().isF32())
    return;
  auto plain = gather.getTable().getDefiningOp<AssembleOp>();
  auto weight = (plain && plain.getParts().size() == 1 ? plain.getParts()[0]
                                                       : gather.getTable())
                    .getDefiningOp<ParameterOp>();
  const ScaledType type = gather.getTable().getType();
  const int64_t unit =
      getBlockSize(type.getFormat(), Axis::Row, type.getRows());
  if (!weight || type.getPacked() || type.getRows() <= unit)
    return;
  const Share share = sharder.choose(type.getRows(), {.unit = unit}, weight);
  Value table = sharder.cutWeight(weight, 0, share);
  if (failed(sharder.getStatus()))
    return;

  OpBuilder builder(gather);
  const Location location = gather.getLoc();
  if (plain)
    table = AssembleOp::create(
        builder, location,
        ScaledType::getUnpacked(builder.getContext(), getShape(table.getType()),
                                type.getFormat()),
        table);
  Value isOwn = findOwnRows(builder, gather, share.getSize());
  const RankedTensorType indices = gather.getIndices().getType();
  gather.getTableMutable().assign(table);
  gather.getIndicesMutable().assign(createElementwise(
      builder, location, gather.getIndices(), indices.getShape(),
      indices.getElementType(), [&](OpBuilder &inner, Location, ValueRange x) {
        return arith::RemUIOp::create(
            inner, location, x[0],
            arith::ConstantIntOp::create(inner, location, x[0].getType(),
                                         share.getSize()));
      }));

  builder.setInsertionPointAfter(rows);
  Value found = builder.clone(*rows)->getResult(0);
  Value kept = createGenerated(
      builder, location, rows.getType(),
      [&](IndexBuilder &at, ValueRange position) {
        Value zero = at.make<arith::ConstantOp>(builder.getF32FloatAttr(0));
        return at.make<arith::SelectOp>(
            at.make<arith::CmpFOp>(arith::CmpFPredicate::OEQ,
                                   at.extract(isOwn, {position[0], at.get(0)}),
                                   zero),
            zero, at.extract(found, position));
      });
  rows.replaceAllUsesWith(AllReduceOp::create(builder, location, kept.getType(),
                                              kept, /*groups=*/nullptr)
                              .getResult());
}

static int64_t getWeightBytes(ParameterOp weight) {
  const ArrayRef<int64_t> shape = getShape(weight.getType());
  return getFormat(weight.getType())
      .getStoredBytes(llvm::product_of(shape.drop_back()), shape.back());
}

/// Remarks if much of the model is not shared out. Some matrices, such as
/// routers, are always whole on every rank, but are usually small.
static LogicalResult reportWholeWeights(func::FuncOp entry,
                                        const Sharder &sharder) {
  int64_t shared = 0, whole = 0;
  ParameterOp largest;
  llvm::StringSet<> seen;
  entry.walk([&](ParameterOp weight) {
    if (getShape(weight.getType()).size() < 2 ||
        !seen.insert(weight.getName()).second)
      return;
    (sharder.isShare(weight) ? shared : whole) += getWeightBytes(weight);
    if (!sharder.isShare(weight) &&
        (!largest || getWeightBytes(weight) > getWeightBytes(largest)))
      largest = weight;
  });
  if (shared == 0)
    return emitError(entry.getLoc(),
                     "--tp found no sl.parameter to share out; it is for "
                     "language models, and a JAX program uses shard_map");
  if (whole * 10 > shared)
    emitRemark(largest.getLoc(), "every rank keeps ")
        << whole << " bytes of matrices whole, beside its share of " << shared
        << "; the largest is '" << largest.getName() << "'";
  if (!sharder.padding.empty())
    emitRemark(entry.getLoc(), sharder.padding);
  return success();
}

static LogicalResult shardEntry(func::FuncOp entry, int64_t ranks) {
  Sharder sharder(ranks);
  for (Operation *op :
       llvm::to_vector(llvm::make_pointer_range(entry.front()))) {
    if (isa<DotOp, RaggedDotOp>(op))
      shareDot(op, sharder);
    else if (auto rows = dyn_cast<DequantizeOp>(op))
      shareTable(rows, sharder);
    else if (isa<func::ReturnOp>(op))
      for (OpOperand &result : op->getOpOperands())
        result.set(sharder.gatherShares(result.get()));
    if (failed(sharder.getStatus()))
      return failure();
  }
  entry.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (!isa<func::FuncOp>(op) && isOpTriviallyDead(op))
      op->erase();
  });
  return reportWholeWeights(entry, sharder);
}

namespace {
struct ShardModelPass : sl::impl::ShardModelBase<ShardModelPass> {
  using Base::Base;

  LogicalResult run(ModuleOp module) {
    const int64_t own = getNumRanks(module), asked = ranks;
    if (asked == 0 || asked == own)
      return success();
    if (asked < 0 || asked > kMaxRanks)
      return emitError(module.getLoc(), "--tp must be from 1 to ")
             << kMaxRanks << ", not " << asked;
    if (own > 1)
      return emitError(module.getLoc(), "the program is written for ")
             << own << " ranks, so it cannot take --tp=" << asked;
    FailureOr<func::FuncOp> entry = findEntry(module);
    if (failed(entry) || failed(checkEntry(*entry)))
      return failure();
    if (namesExtents(*entry))
      return emitError(module.getLoc(),
                       "--tp takes a function with at most one extent");
    module->setAttr(SLDialect::kRanksAttr,
                    Builder(module).getI64IntegerAttr(asked));
    return shardEntry(*entry, asked);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
