//===- DispatchTuned.cpp - A branch for each tuned range of M -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Branches.h"
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/Backend.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/ModuleTarget.h"

namespace mlir::sl::kernel {
#define GEN_PASS_DEF_DISPATCHTUNED
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"
} // namespace mlir::sl::kernel

using namespace mlir;
using namespace mlir::sl;

namespace {
/// The calls with `least` to `most` rows.
struct TunedRange {
  int64_t least, most;
  const Kernel *kernel;
  DictionaryAttr pins;
};
} // namespace

/// The first choice for each power of two that can read the dot's operands as
/// they are stored. Neighbours with one choice are joined.
static FailureOr<SmallVector<TunedRange>>
findTunedRanges(DotOp dot, ArrayAttr choices, const Target &target) {
  SmallVector<TunedRange> ranges;
  for (auto choice : choices.getAsRange<DictionaryAttr>()) {
    NamedAttrList pins(choice);
    auto rows = dyn_cast_if_present<IntegerAttr>(pins.erase("rows"));
    auto name = choice.getAs<StringAttr>(SLDialect::kKernelAttr);
    const Kernel *kernel = name ? lookupKernel(name, target) : nullptr;
    if (!rows || !kernel)
      return dot.emitError("each choice in 'sl.tuned' needs 'rows', and an "
                           "'sl.kernel' that ")
             << target.name << " has";
    const int64_t bound = rows.getValue().getSExtValue();
    const TunedRange range = {std::max(bound / 2 + 1, getMinExtent(dot)),
                              std::min(bound, getMaxExtent(dot)), kernel,
                              pins.getDictionary(dot.getContext())};
    if (range.least > range.most ||
        (!ranges.empty() && ranges.back().most >= range.least))
      continue;
    std::optional<std::string> fault = kernel->findObstacle(dot, target);
    if (fault || (fault = kernel->findLayoutFault(dot)))
      dot.emitRemark("not using the tuned ")
          << name.getValue() << " for up to " << bound << " rows: " << *fault;
    else if (!ranges.empty() && ranges.back().pins == range.pins &&
             ranges.back().most + 1 == range.least)
      ranges.back().most = range.most;
    else
      ranges.push_back(range);
  }
  return ranges;
}

/// If the tuner chose a library, the user did not ask for it. So the dot loses
/// its pin, and gets a backup for where the library is missing.
static void allowBackup(DotOp dot) {
  if (!getBackend(dot.getBackend().value_or(""), dot.getContext())
           .mayBeUnavailable())
    return;
  dot->removeAttr(SLDialect::kKernelAttr);
  dot.setReplaceable(true);
}

static LogicalResult dispatchTuned(DotOp dot, ArrayAttr choices,
                                   const Target &target) {
  if (!ShapedType::isDynamic(dot.getType().getShape().end()[-2])) {
    allowBackup(dot);
    return success();
  }
  const Kernel *own = lookupKernel(dot, target);
  const FailureOr<SmallVector<TunedRange>> ranges =
      findTunedRanges(dot, choices, target);
  // A conversion reports a dot that is not routed.
  if (failed(ranges) || !own)
    return ranges;
  for (const TunedRange &range : *ranges) {
    if (range.least > getMinExtent(dot))
      kernel::takeCalls(dot, range.least - 1, *own)
          .setReplaceable(dot.getReplaceable());
    DotOp copy = kernel::takeCalls(dot, range.most, *range.kernel);
    for (StringRef pin : SLDialect::kPins)
      if (Attribute value = range.pins.get(pin))
        copy->setAttr(pin, value);
    allowBackup(copy);
  }
  return success();
}

namespace {
struct DispatchTunedPass : kernel::impl::DispatchTunedBase<DispatchTunedPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getModuleTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    for (DotOp dot : collectOps<DotOp>(getOperation()))
      if (auto choices = cast_if_present<ArrayAttr>(
              dot->removeAttr(SLDialect::kTunedAttr));
          choices && failed(dispatchTuned(dot, choices, *target)))
        return signalPassFailure();
  }
};
} // namespace
