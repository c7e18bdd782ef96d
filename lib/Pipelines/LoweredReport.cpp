//===- LoweredReport.cpp - What a report reads off lowered IR -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/Plan/IR/PlanOps.h"
#include "scaleloom/Dialect/SL/Utils/ScaleRelayouts.h"
#include "scaleloom/Pipelines/Report.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/Kernels.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// The dynamic extents of the calls in which an op runs.
struct CallExtents {
  explicit CallExtents(Operation *op)
      : min(getMinExtent(op)), max(getMaxExtent(op)) {
    for (; op->getParentOp(); op = op->getParentOp())
      if (isa<kernel::DispatchOp, plan::IfExtentOp>(op->getParentOp())) {
        isConditional = true;
        isForFew |= op->getParentRegion()->getRegionNumber() == 0;
      }
  }

  int64_t min, max;
  /// Whether the op is in a branch on the extent, and whether it is on the side
  /// for few rows.
  bool isConditional = false, isForFew = false;
};
} // namespace

static bool isInBackup(Operation *op) {
  for (; op->getParentOp(); op = op->getParentOp())
    if (isa<kernel::TryOp, plan::TryOp>(op->getParentOp()) &&
        op->getParentRegion()->getRegionNumber() == 1)
      return true;
  return false;
}

void Report::readLoweredDots(ModuleOp module) {
  module.walk([&](kernel::StepOpInterface step) {
    auto name = step->getAttrOfType<StringAttr>("kernel");
    const Kernel *kernel =
        name && !CallExtents(step).isForFew && !isInBackup(step)
            ? lookupKernel(name, target)
            : nullptr;
    if (!kernel)
      return;
    const bool isFallback = step->hasAttr("fallback"),
               isRagged = step->hasAttr("ragged");
    const SmallVector<Type> inputs = step.getInputTypes();
    if (isFallback || isRagged || getFormat(inputs[0]).isQuantized() ||
        getFormat(inputs[1]).isQuantized())
      loweredDots.push_back({kernel, isFallback, isRagged});
  });
}

/// After lowering, a loop that moves scales looks like any other loop, so
/// lowering records the counts in an attribute. The IR may have been edited
/// since, so we report at least the relayouts that we can still recognise.
void Report::readLoweredRelayouts(ModuleOp module) {
  module.walk([&](Operation *op) {
    if (isInBackup(op))
      return;
    auto step = dyn_cast<kernel::StepOpInterface>(op);
    auto relayout = dyn_cast<RelayoutOp>(op);
    if ((step && step.writesOnlyScales()) ||
        (relayout && relayout.getType().getLayoutAttr()))
      ++(isPerCall(op) && !op->getParentOfType<plan::LoadOp>()
             ? perCallRelayouts
             : loadTimeRelayouts);
  });
  auto recorded = module->getAttrOfType<DictionaryAttr>(
      kernel::KernelDialect::kRelayoutsAttr);
  for (auto [name, count] : {std::pair("per_call", &perCallRelayouts),
                             std::pair("load_time", &loadTimeRelayouts)})
    if (recorded)
      *count = std::max(
          *count, recorded.getAs<IntegerAttr>(name).getValue().getSExtValue());
}

void Report::addLaunches(ModuleOp lowered) {
  launches.emplace();
  lowered.walk([&](kernel::LaunchOp op) {
    if (!op.getGrid() || !op.getThreads() || !op.getSharedBytes())
      return;
    const CallExtents extents(op);
    Launch launch = {op.getKernel().str(),
                     op.getLabel().value_or("").str(),
                     SmallVector<int64_t>(ArrayRef<int64_t>(op.getTileAttr())),
                     op.getGridAttr().countBlocks(extents.max),
                     int64_t(*op.getThreads()),
                     int64_t(*op.getSharedBytes()),
                     std::nullopt,
                     isInBackup(op)};
    if (extents.isConditional)
      launch.extents = {extents.min, extents.max};
    launches->push_back(launch);
  });
}

llvm::json::Object Report::Launch::toObject() const {
  llvm::json::Object object{{"kernel", kernel},
                            {"label", llvm::json::fixUTF8(label)},
                            {"tile", llvm::json::Array(tile)},
                            {"grid", blocks},
                            {"threads", threads},
                            {"shared_bytes", sharedBytes}};
  if (extents)
    object["extents"] = llvm::json::Array{extents->first, extents->second};
  if (isBackup)
    object["backup"] = true;
  return object;
}

std::string Report::explainLaunches() const {
  std::string text;
  llvm::raw_string_ostream os(text);
  for (const Launch &launch : launches.value_or(std::vector<Launch>())) {
    os << "launch " << launch.kernel;
    if (!launch.label.empty())
      os << " for " << launch.label;
    if (launch.extents) {
      const auto [least, most] = *launch.extents;
      os << ", when the dynamic extent is ";
      if (least != most)
        os << "from " << least << " to ";
      os << most;
    }
    if (launch.isBackup)
      os << ", as a backup";
    os << "\n  tile " << llvm::interleaved_array(launch.tile) << ", grid of "
       << launch.blocks << ", " << launch.threads << " threads, "
       << launch.sharedBytes << " bytes of shared memory\n";
  }
  return text;
}
