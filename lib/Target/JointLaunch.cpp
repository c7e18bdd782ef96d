//===- JointLaunch.cpp - Launches that run as one -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/JointLaunch.h"
#include "abi/Launch.h"
#include "scaleloom/Target/Kernels.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::JointLaunch;
using kernel::LaunchOp;

/// The tile's size along each dynamic dimension of the grid.
static SmallVector<int64_t> getDynamicSteps(kernel::GridAttr grid) {
  SmallVector<int64_t> steps;
  for (auto [size, step] : llvm::zip_equal(grid.getShape(), grid.getTile()))
    if (ShapedType::isDynamic(size))
      steps.push_back(step);
  return steps;
}

/// Why `launch` cannot share a kernel with `first`. Empty if it can.
static StringRef findJoinFault(LaunchOp launch, const Specialization &code,
                               LaunchOp first, const Target &target) {
  const Kernel *dot = lookupKernel(launch.getKernel(), target);
  if (!dot || !isOwnBackend(dot->backend))
    return "one is not a dot of our own back ends";
  if (launch.getGridAttr().getMaxBlocks() || code.cluster > 1 ||
      !code.tensorMaps.empty())
    return "one has persistent blocks, clusters or tensor maps";
  if (launch.getThreads() != first.getThreads())
    return "their numbers of threads differ";
  if (const SmallVector<int64_t> steps = getDynamicSteps(launch.getGridAttr());
      steps.size() > 1 || steps != getDynamicSteps(first.getGridAttr()))
    return "their tiles differ along the dynamic extent";
  return {};
}

llvm::Expected<JointLaunch> JointLaunch::get(ArrayRef<LaunchOp> launches,
                                             const Target &target) {
  LaunchOp first = launches.front();
  JointLaunch joint = {{},
                       {first.getGridAttr(), int64_t(*first.getThreads()), 0}};
  int64_t blocks = 0, buffers = 0, counters = 0;
  for (LaunchOp launch : launches) {
    const Member &member = joint.members.emplace_back(Member{
        lookupDeviceKernel(launch, target)->specialize(launch, target),
        launch.getGridAttr().countBlocks(/*extent=*/1), buffers, counters});
    if (const StringRef fault =
            findJoinFault(launch, member.code, first, target);
        launches.size() > 1 && !fault.empty())
      return llvm::createStringError(fault);
    blocks += member.blocks;
    buffers += countBuffers(launch);
    if (member.code.counts)
      counters += launch.getGridAttr().countBlocks(getMaxExtent(launch));
    joint.geometry.sharedBytes =
        std::max(joint.geometry.sharedBytes, int64_t(*launch.getSharedBytes()));
  }
  if (buffers > scaleloom::plan::LaunchArguments::kMaxBuffers)
    return llvm::createStringError(
        "there are more tensors than a GPU kernel takes");
  if (launches.size() == 1)
    return joint;
  if (counters > scaleloom::plan::DeviceStatus::kCounters)
    return llvm::createStringError("too many of their blocks share sums");

  const SmallVector<int64_t> steps = getDynamicSteps(first.getGridAttr());
  joint.rowsPerBlock = steps.empty() ? 0 : steps.front();
  joint.geometry.grid = GridAttr::get(
      first.getContext(), {steps.empty() ? 1 : ShapedType::kDynamic, blocks},
      {std::max<int64_t>(joint.rowsPerBlock, 1), 1}, /*maxBlocks=*/0);
  return joint;
}
