//===- MergeDispatches.cpp - One choice for dots that share an input ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Motion.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_MERGEDISPATCHES
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;
using kernel::DispatchOp;

/// The first inputs of its steps that come from outside it.
static SetVector<Value> getLeftOperands(DispatchOp dispatch) {
  SetVector<Value> operands;
  dispatch.walk([&](kernel::StepOpInterface step) {
    if (!step.getInputs().empty() &&
        !dispatch->isAncestor(
            step.getInputs().front().getParentBlock()->getParentOp()))
      operands.insert(step.getInputs().front());
  });
  return operands;
}

/// Whether a launch in it has a grid. A grid suits one range of extents, so
/// that range must not change.
static bool hasGrids(DispatchOp dispatch) {
  return dispatch
      .walk([](kernel::LaunchOp launch) {
        return launch.getGrid() ? WalkResult::interrupt()
                                : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Puts `dispatch` inside one that branches at `limit`, which is lower.
static DispatchOp branchEarlier(DispatchOp dispatch, int64_t limit) {
  OpBuilder builder(dispatch);
  auto outer = DispatchOp::create(builder, dispatch.getLoc(),
                                  dispatch.getResultTypes(), limit);
  dispatch->replaceAllUsesWith(outer.getResults());
  IRMapping mapping;
  dispatch.getFew().cloneInto(&outer.getFew(), mapping);
  builder.createBlock(&outer.getMany());
  dispatch->moveBefore(kernel::YieldOp::create(builder, dispatch.getLoc(),
                                               dispatch.getResults()));
  return outer;
}

/// Whether two launches give equal results.
static bool areEqual(kernel::LaunchOp a, kernel::LaunchOp b) {
  auto getAttributes = [](kernel::LaunchOp launch) {
    NamedAttrList attributes(launch->getAttrDictionary());
    attributes.erase(launch.getLabelAttrName());
    return attributes;
  };
  return llvm::equal(a->getOperands(), b->getOperands()) &&
         a.getResultTypes() == b.getResultTypes() &&
         getAttributes(a) == getAttributes(b);
}

/// Each dot may have had its own copy of a launch that prepares its operand.
static void eraseRepeats(Block &block) {
  SmallVector<kernel::LaunchOp> kept;
  for (kernel::LaunchOp launch :
       llvm::make_early_inc_range(block.getOps<kernel::LaunchOp>())) {
    auto *equal = llvm::find_if(
        kept, [&](kernel::LaunchOp other) { return areEqual(launch, other); });
    if (equal == kept.end()) {
      kept.push_back(launch);
      continue;
    }
    launch.replaceAllUsesWith(equal->getResults());
    launch.erase();
  }
}

/// `second` may use the results of `first`. Those that nothing else uses stay
/// inside the branches.
static DispatchOp mergeDispatches(DispatchOp first, DispatchOp second) {
  if (first.getAtMost() > second.getAtMost())
    first = branchEarlier(first, int64_t(second.getAtMost()));
  else if (second.getAtMost() > first.getAtMost())
    second = branchEarlier(second, int64_t(first.getAtMost()));
  auto getYielded = [](OpResult result, unsigned region) {
    return result.getOwner()
        ->getRegion(region)
        .front()
        .getTerminator()
        ->getOperand(result.getResultNumber());
  };
  for (OpResult result : first.getResults())
    for (unsigned region : {0, 1})
      replaceAllUsesInRegionWith(result, getYielded(result, region),
                                 second->getRegion(region));
  SmallVector<Value> results;
  for (DispatchOp part : {first, second})
    llvm::copy_if(part.getResults(), std::back_inserter(results),
                  [](Value result) { return !result.use_empty(); });

  OpBuilder builder(first);
  auto merged =
      DispatchOp::create(builder, first.getLoc(),
                         ValueRange(results).getTypes(), first.getAtMost());
  for (unsigned region : {0, 1}) {
    const auto yielded = llvm::map_to_vector(results, [&](Value result) {
      return getYielded(cast<OpResult>(result), region);
    });
    Block *block = builder.createBlock(&merged->getRegion(region));
    for (DispatchOp part : {first, second}) {
      Block &from = part->getRegion(region).front();
      block->getOperations().splice(block->end(), from.getOperations(),
                                    from.begin(), std::prev(from.end()));
    }
    kernel::YieldOp::create(builder, first.getLoc(), yielded);
    eraseRepeats(*block);
  }
  for (auto [result, replacement] :
       llvm::zip_equal(results, merged.getResults()))
    result.replaceAllUsesWith(replacement);
  second.erase();
  first.erase();
  return merged;
}

/// The branches, of dispatches in the block of `op`, that hold its users. None
/// if it has any other user.
static SetVector<Block *> findBranches(Operation *op) {
  SetVector<Block *> branches;
  for (Operation *user : op->getUsers()) {
    Block *block = user->getBlock();
    while (block && block->getParentOp()->getBlock() != op->getBlock())
      block = block->getParentOp()->getBlock();
    if (!block || !isa<DispatchOp>(block->getParentOp()))
      return {};
    branches.insert(block);
  }
  return branches;
}

/// Moves `op` into the branches that use it. It is copied into several only if
/// a call with one row, where launches cost most, then does not run it.
static void sink(Operation *op, ArrayRef<Block *> branches) {
  if (branches.size() > 1 && (getMinExtent(op) > 1 ||
                              llvm::any_of(op->getUsers(), [](Operation *user) {
                                return getMinExtent(user) == 1;
                              })))
    return;
  for (Block *branch : branches.drop_front()) {
    Operation *copy = OpBuilder::atBlockBegin(branch).clone(*op);
    for (auto [result, own] : llvm::zip(op->getResults(), copy->getResults()))
      replaceAllUsesInRegionWith(result, own, *branch->getParent());
  }
  op->moveBefore(&branches.front()->front());
}

static void sinkIntoBranches(Block &block) {
  // The first op after the current one that no step may pass.
  Operation *barrier = nullptr;
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (kernel::usesState(&op)) {
      barrier = &op;
      continue;
    }
    const bool canSink =
        isa<kernel::LaunchOp>(op) ||
        (isPure(&op) && op.getNumRegions() == 0 && op.getNumOperands() > 0);
    const SetVector<Block *> branches =
        canSink ? findBranches(&op) : SetVector<Block *>();
    if (!branches.empty() && llvm::none_of(branches, [&](Block *branch) {
          return barrier && barrier->isBeforeInBlock(branch->getParentOp());
        }))
      sink(&op, branches.getArrayRef());
  }
}

static void mergeDispatchesIn(Block &block) {
  // The latest dispatch to read each left operand.
  DenseMap<Value, DispatchOp> readers;
  for (DispatchOp dispatch : llvm::to_vector(block.getOps<DispatchOp>())) {
    DispatchOp earlier;
    for (Value operand : getLeftOperands(dispatch))
      earlier = earlier ? earlier : readers.lookup(operand);
    if (earlier &&
        (earlier.getAtMost() == dispatch.getAtMost() ||
         (!hasGrids(earlier) && !hasGrids(dispatch))) &&
        succeeded(kernel::prepareToHoist(dispatch, earlier))) {
      for (Value operand : getLeftOperands(earlier))
        readers.erase(operand);
      for (Value result :
           llvm::concat<Value>(earlier.getResults(), dispatch.getResults()))
        readers.erase(result);
      dispatch = mergeDispatches(earlier, dispatch);
    }
    for (Value operand : getLeftOperands(dispatch))
      readers[operand] = dispatch;
  }
  sinkIntoBranches(block);
  for (Operation &op : block)
    if (isa<DispatchOp, scf::IfOp, scf::WhileOp>(op))
      for (Region &region : op.getRegions())
        for (Block &inner : region)
          mergeDispatchesIn(inner);
}

namespace {
struct MergeDispatchesPass
    : kernel::impl::MergeDispatchesBase<MergeDispatchesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      for (Block &block : function)
        mergeDispatchesIn(block);
  }
};
} // namespace
