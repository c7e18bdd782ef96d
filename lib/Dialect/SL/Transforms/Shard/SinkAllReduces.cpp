//===- SinkAllReduces.cpp - Sum over the ranks as late as possible --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Sharder.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mlir::sl {
#define GEN_PASS_DEF_SINKALLREDUCES
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// The all-reduces that only `loop` reads, and that are no smaller than its
/// result, so that sinking them sends no more data.
static SetVector<Value> findOwnSums(linalg::GenericOp loop) {
  SetVector<Value> sums(llvm::from_range, loop.getInputs());
  getUsedValuesDefinedAbove(loop->getRegions(), sums);
  const auto [before, after] = measure(getShape(loop.getType(0)));
  sums.remove_if([&](Value value) {
    auto sum = value.getDefiningOp<AllReduceOp>();
    if (!sum || sum.getGroups() || sum->getBlock() != loop->getBlock())
      return true;
    const auto [sumBefore, sumAfter] = measure(sum.getType().getShape());
    return before > sumBefore || after > sumAfter ||
           !llvm::all_of(value.getUsers(), [&](Operation *user) {
             return loop->isAncestor(user);
           });
  });
  return sums;
}

/// Whether `value` may differ from rank to rank. A collective's result is
/// assumed to, unless it is an all-reduce or all-gather over all ranks.
static bool mayVary(Value value, DenseMap<Value, bool> &known) {
  Operation *op = value.getDefiningOp();
  auto sum = dyn_cast_or_null<AllReduceOp>(op);
  auto all = dyn_cast_or_null<AllGatherOp>(op);
  if (!op || (sum && !sum.getGroups()) || (all && !all.getGroups()))
    return false;
  if (auto found = known.find(value); found != known.end())
    return found->second;
  auto weight = dyn_cast<ParameterOp>(op);
  std::string_view name = weight ? weight.getName() : StringRef();
  const SetVector<Value> used = getEverythingUsed(op);
  bool varies = Share::consume(name) || llvm::any_of(used, [&](Value other) {
                  return mayVary(other, known);
                });
  op->walk([&](Operation *inner) {
    varies |= isa<RankOp, ShardOp>(inner) || isCollective(inner);
  });
  return known[value] = varies;
}

/// The terms that the body adds to what it computes from `sums`, if its result
/// is linear in those but for these terms. Otherwise nothing.
static std::optional<SmallVector<OpOperand *>>
findAddedTerms(linalg::GenericOp loop, const SetVector<Value> &sums) {
  DenseSet<Value> linear(llvm::from_range, sums);
  for (OpOperand *input : loop.getDpsInputOperands())
    if (sums.contains(input->get()))
      linear.insert(loop.getMatchingBlockArgument(input));
  auto isLinear = [&](Value value) { return linear.contains(value); };
  SmallVector<OpOperand *> terms;
  for (Operation &op : loop.getBody()->without_terminator()) {
    const auto count = llvm::count_if(op.getOperands(), isLinear);
    if (op.getNumRegions() > 0)
      return std::nullopt;
    if (count == 0)
      continue;
    if (isa<arith::AddFOp, arith::SubFOp>(op)) {
      if (count == 1)
        terms.push_back(&op.getOpOperand(isLinear(op.getOperand(0)) ? 1 : 0));
    } else if (count > 1 ||
               !(isa<arith::MulFOp, arith::NegFOp, tensor::ExtractOp>(op) ||
                 (isa<arith::DivFOp>(op) && isLinear(op.getOperand(0)))) ||
               !isa<FloatType>(op.getResult(0).getType())) {
      return std::nullopt;
    }
    linear.insert(op.getResult(0));
  }
  if (!isLinear(loop.getBody()->getTerminator()->getOperand(0)))
    return std::nullopt;
  return terms;
}

/// Gives the loop one more input, and returns its element.
static Value addRankInput(linalg::GenericOp loop) {
  OpBuilder builder(loop);
  const auto number = unsigned(loop.getNumDpsInputs());
  SmallVector<AffineMap> maps = loop.getIndexingMapsArray();
  maps.insert(maps.begin() + number,
              AffineMap::get(loop.getNumLoops(), 0, loop.getContext()));
  loop.getInputsMutable().append(
      RankOp::create(builder, loop.getLoc()).getResult());
  loop.setIndexingMapsAttr(builder.getAffineMapArrayAttr(maps));
  return loop.getBody()->insertArgument(number, builder.getI32Type(),
                                        loop.getLoc());
}

static void sinkPast(linalg::GenericOp loop, DenseMap<Value, bool> &known) {
  if (loop.getNumResults() != 1 || loop.getNumReductionLoops() > 0)
    return;
  const SetVector<Value> sums = findOwnSums(loop);
  const std::optional<SmallVector<OpOperand *>> terms =
      findAddedTerms(loop, sums);
  Value result = loop.getResult(0);
  // Factors and terms must be the same on every rank.
  if (!terms || mayVary(result, known))
    return;
  if (!terms->empty()) {
    Value rank = addRankInput(loop);
    for (OpOperand *term : *terms) {
      OpBuilder builder(term->getOwner());
      term->set(selectOnFirstRank(builder, rank, term->get()));
    }
  }
  const Location location = sums.back().getLoc();
  for (Value value : sums) {
    auto sum = value.getDefiningOp<AllReduceOp>();
    sum.replaceAllUsesWith(sum.getInput());
    sum.erase();
  }
  OpBuilder builder(loop->getNextNode());
  auto total = AllReduceOp::create(builder, location, result.getType(), result,
                                   /*groups=*/nullptr);
  result.replaceAllUsesExcept(total, total);
  known[result] = true;
}

namespace {
struct SinkAllReducesPass : sl::impl::SinkAllReducesBase<SinkAllReducesPass> {
  void runOnOperation() override {
    if (getNumRanks(getOperation()) == 1)
      return markAllAnalysesPreserved();
    DenseMap<Value, bool> known;
    for (linalg::GenericOp loop :
         llvm::to_vector(getOperation().getOps<linalg::GenericOp>()))
      sinkPast(loop, known);
  }
};
} // namespace
