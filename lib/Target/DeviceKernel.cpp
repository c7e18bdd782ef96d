//===- DeviceKernel.cpp - A kernel that `kernel.launch` names -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Target/DeviceKernel.h"
#include "abi/Launch.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"
#include "scaleloom/Target/Backend.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

/// The limit on a block's threads, on every GPU that we know.
static constexpr int64_t kMaxThreads = 1024;

DeviceKernel::~DeviceKernel() = default;

std::optional<std::string>
DeviceKernel::findTileFault(LaunchOp launch, ArrayRef<int64_t> tile) const {
  const Tile own = chooseTile(launch, kMaxDynamicExtent);
  if (tile == ArrayRef(own))
    return std::nullopt;
  return "it has only the tile " + llvm::interleaved_array(own).str();
}

static SmallVector<const DeviceKernel *>
getDeviceKernels(const Target &target, MLIRContext *context) {
  SmallVector<const DeviceKernel *> kernels;
  for (StringRef name : target.getBackends())
    llvm::append_range(kernels, getBackend(name, context).getDeviceKernels());
  return kernels;
}

const DeviceKernel *sl::lookupDeviceKernel(LaunchOp launch,
                                           const Target &target) {
  for (const DeviceKernel *kernel :
       getDeviceKernels(target, launch.getContext()))
    if (kernel->getName() == launch.getKernel())
      return kernel;
  return nullptr;
}

static LogicalResult verifyBufferCount(LaunchOp launch) {
  constexpr size_t limit = scaleloom::plan::LaunchArguments::kMaxBuffers;
  if (size_t(kernel::countBuffers(launch)) > limit)
    return launch.emitOpError("uses more than the ")
           << limit << " tensors that a GPU kernel takes";
  return success();
}

static LogicalResult verifyGeometry(LaunchOp launch, const DeviceKernel &kernel,
                                    const Target &target) {
  const ArrayRef<int64_t> tile = *launch.getTile();
  auto error = [&] {
    return launch.emitOpError("@") << kernel.getName() << " with the tile "
                                   << llvm::interleaved_array(tile).str();
  };
  if (std::optional<std::string> fault = kernel.findTileFault(launch, tile))
    return error() << " does not exist: " << *fault;
  const Geometry own = kernel.getGeometry(launch, tile);
  if (target.sharedBytes && own.sharedBytes > target.sharedBytes)
    return error() << " needs " << own.sharedBytes
                   << " bytes of shared memory, and " << target.name << " has "
                   << target.sharedBytes << "; use a smaller tile";
  if (own.threads > kMaxThreads)
    return error() << " needs " << own.threads << " threads, and a block has "
                   << kMaxThreads << " at most; use a smaller tile";
  if (launch.getGrid().value_or(own.grid) != own.grid ||
      int64_t(launch.getThreads().value_or(own.threads)) != own.threads ||
      int64_t(launch.getSharedBytes().value_or(own.sharedBytes)) !=
          own.sharedBytes)
    return error() << " needs grid " << own.grid << " threads " << own.threads
                   << " shared_bytes " << own.sharedBytes
                   << "; write those, or leave them to kernel-choose-tiles";
  return success();
}

LogicalResult sl::verifyLaunch(LaunchOp launch, const Target &target) {
  const DeviceKernel *kernel = lookupDeviceKernel(launch, target);
  if (!kernel) {
    auto names = llvm::map_to_vector(
        getDeviceKernels(target, launch.getContext()),
        [](const DeviceKernel *other) { return other->getName(); });
    return launch.emitOpError("names @")
           << launch.getKernel() << ", but " << target.name << " has "
           << (names.empty() ? "no kernels to launch"
                             : "only " + llvm::join(names, ", "));
  }
  if (launch.getPrologue() && !kernel->readsPrologue())
    return launch.emitOpError("@")
           << launch.getKernel()
           << " cannot read a kernel.prologue; launch @store_rows first";
  if (failed(verifyBufferCount(launch)) ||
      failed(kernel->verify(launch, target)))
    return failure();
  if (launch.getTile())
    return verifyGeometry(launch, *kernel, target);
  if (launch.getGrid() || launch.getThreads() || launch.getSharedBytes())
    return launch.emitOpError(
        "has a grid, threads or shared memory, which "
        "follow from a tile; give it one, or remove them");
  return success();
}

static bool hasSeveralExtents(Operation *op) {
  auto program = op->getParentOfType<plan::ProgramOp>();
  return program ? program.namesExtents() : namesExtents(op);
}

/// The extent that a step's kernel takes, or that a branch is on.
static std::optional<Extent> findOwnExtent(Operation *op) {
  if (auto branch = dyn_cast<plan::IfExtentOp>(op))
    return Extent::parse(branch.getExtent());
  const Extents extents = getDistinctExtents(op);
  return extents.empty() ? std::nullopt : std::optional(extents.front());
}

/// Calls `visit` with the `at_most` of each enclosing branch that tests the
/// extent of `op`, and has `op` in its region `number`. Region 0 runs up to
/// that limit, and region 1 above it.
static void forEachBranchLimit(Operation *op, unsigned number,
                               function_ref<void(int64_t)> visit) {
  const std::optional<Extent> own = findOwnExtent(op);
  // `branch` is not declared in the condition: g++ 12 would end its life before
  // the increment reads it.
  for (Operation *branch = op->getParentOp(); branch;
       op = branch, branch = op->getParentOp())
    if (isa<kernel::DispatchOp, plan::IfExtentOp>(branch) &&
        op->getParentRegion()->getRegionNumber() == number &&
        (!own || !hasSeveralExtents(branch) || own == findOwnExtent(branch)))
      visit(std::min(kMaxDynamicExtent,
                     branch->getAttrOfType<IntegerAttr>("at_most").getInt()));
}

int64_t sl::getMinExtent(Operation *op) {
  int64_t bound = 1;
  forEachBranchLimit(
      op, 1, [&](int64_t limit) { bound = std::max(bound, limit + 1); });
  return bound;
}

int64_t sl::getMaxExtent(Operation *op) {
  const Extent own = findOwnExtent(op).value_or(Extent::get(kOnlyExtent.str()));
  auto program = op->getParentOfType<plan::ProgramOp>();
  int64_t bound = !program                 ? getBound(op, own)
                  : program.namesExtents() ? program.getBound(own.toString())
                  : program.getAllExtents().empty()
                      ? 0
                      : program.getBound(program.getAllExtents()[0].getName());
  if (bound == 0)
    bound = kMaxDynamicExtent;
  forEachBranchLimit(op, 0,
                     [&](int64_t limit) { bound = std::min(bound, limit); });
  return bound;
}

std::optional<Variant> sl::chooseVariant(LaunchOp launch,
                                         const Target &target) {
  const int64_t splits =
      launch.getRagged() ? 1 : kernel::Config(launch).getCount("splits");
  for (const Variant &variant :
       lookupDeviceKernel(launch, target)
           ->getVariants(launch, target, getMaxExtent(launch)))
    if ((!splits || variant.splits == splits) &&
        (!launch.getTile() || *launch.getTile() == ArrayRef(variant.tile)))
      return variant;
  return std::nullopt;
}

RankedTensorType sl::getPartialSumsType(LaunchOp launch, int64_t splits) {
  SmallVector<int64_t> shape(getShape(launch.getOutputTypes().front()));
  llvm::replace(shape, ShapedType::kDynamic, getMaxExtent(launch));
  const ArrayRef<int64_t> tile = launch.getTileAttr();
  for (auto [size, step] :
       llvm::zip_equal(MutableArrayRef(shape).take_back(2), tile))
    size = scaleloom::divideCeil(size, step);
  return RankedTensorType::get(
      {llvm::product_of(shape), splits, tile[0], tile[1]},
      kernel::Config(launch).getType("acc"));
}

void sl::completeGeometry(LaunchOp launch, const Target &target) {
  const DeviceKernel &kernel = *lookupDeviceKernel(launch, target);
  if (!launch.getTile()) {
    const std::optional<Variant> best = chooseVariant(launch, target);
    launch.setTile(ArrayRef(
        best ? best->tile : kernel.chooseTile(launch, getMaxExtent(launch))));
  }
  const Geometry geometry = kernel.getGeometry(launch, *launch.getTile());
  launch.setGridAttr(geometry.grid);
  launch.setThreads(geometry.threads);
  launch.setSharedBytes(geometry.sharedBytes);
}
