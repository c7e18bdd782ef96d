//===- JoinLaunches.cpp - One launch for dots that share an input ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Motion.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/JointLaunch.h"
#include "scaleloom/Target/Kernels.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_JOINLAUNCHES
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

/// Only these are worth joining: with more rows, the cost of a launch is small
/// beside its work.
static bool isDotOfFewRows(LaunchOp launch, const Target &target) {
  return lookupKernel(launch.getKernel(), target) && launch.getGrid() &&
         launch.getThreads() && launch.getSharedBytes() &&
         launch.getNumResults() > 0 &&
         !isa<kernel::SiblingsOp>(launch->getParentOp()) &&
         kernel::countRows(launch.getInputTypes().front(),
                           getMaxExtent(launch)) <=
             kernel::PrologueOp::kMaxRows;
}

/// The members of a group follow one another in their block. If `launch` can be
/// one more, it moves there.
static LogicalResult addToGroup(SmallVector<LaunchOp> &group, LaunchOp launch,
                                const Target &target) {
  SmallVector<LaunchOp> larger = group;
  larger.push_back(launch);
  if (llvm::Error error =
          kernel::JointLaunch::get(larger, target).takeError()) {
    llvm::consumeError(std::move(error));
    return failure();
  }
  if (llvm::is_contained(
          llvm::map_range(launch->getOperands(),
                          [](Value input) { return input.getDefiningOp(); }),
          group.front().getOperation()) ||
      failed(kernel::prepareToHoist(launch, group.front())))
    return failure();
  launch->moveAfter(group.back());
  group = larger;
  return success();
}

static void wrapInSiblings(ArrayRef<LaunchOp> group) {
  SmallVector<Value> results;
  for (LaunchOp launch : group)
    llvm::copy_if(launch.getResults(), std::back_inserter(results),
                  [](Value result) { return !result.use_empty(); });
  OpBuilder builder(group.front());
  const Location location = group.front()->getLoc();
  auto siblings = kernel::SiblingsOp::create(builder, location,
                                             ValueRange(results).getTypes());
  for (auto [result, replacement] :
       llvm::zip_equal(results, siblings.getResults()))
    result.replaceAllUsesWith(replacement);
  builder.createBlock(&siblings.getBody());
  auto yield = kernel::YieldOp::create(builder, location, results);
  for (LaunchOp launch : group)
    launch->moveBefore(yield);
}

namespace {
struct JoinLaunchesPass : kernel::impl::JoinLaunchesBase<JoinLaunchesPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    using Group = SmallVector<LaunchOp>;
    // By the block and the left operand.
    llvm::MapVector<std::pair<Block *, Value>, SmallVector<Group, 1>> groups;
    for (LaunchOp launch : collectOps<LaunchOp>(getOperation())) {
      if (!isDotOfFewRows(launch, *target))
        continue;
      SmallVector<Group, 1> &open =
          groups[{launch->getBlock(), launch.getInputs().front()}];
      if (llvm::none_of(open, [&](Group &group) {
            return succeeded(addToGroup(group, launch, *target));
          }))
        open.push_back({launch});
    }
    for (ArrayRef<Group> some : llvm::make_second_range(groups))
      for (const Group &group : some)
        if (group.size() > 1)
          wrapInSiblings(group);
  }
};
} // namespace
