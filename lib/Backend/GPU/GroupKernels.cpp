//===- GroupKernels.cpp - The kernels in front of a ragged dot ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuBackend.h"
#include "Groups.h"
#include "Prologues.h"
#include "device/PrologueConfig.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/NN/IR/NNOps.h"

using namespace mlir;
using namespace mlir::sl;
using device::GroupsConfig;
using kernel::Config;
using kernel::LaunchOp;

static_assert(device::ChoiceConfig::kMaxExperts ==
                  nn::ChooseExpertsOp::kMaxExperts &&
              GroupsConfig::kThreads == ItemKernel::kThreads);

/// Describes the table of groups in the last two outputs of `launch`.
static device::GroupRowsConfig
describeTable(LaunchOp launch, const Specializer &kernel, bool byId) {
  const SmallVector<Type> outputs = launch.getOutputTypes();
  return {{int32_t(countGroups(outputs.end()[-2])),
           kernel.getOutput(outputs.size() - 2).firstBuffer},
          multiplySizes(getShape(outputs.back())),
          byId};
}

namespace {
/// One block writes the table, from sizes or with `by_id` from ids.
struct GroupRowsKernel final : DeviceKernel {
  GroupRowsKernel() : DeviceKernel("group_rows") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) ||
        failed(Config(launch).verify(
            {{"by_id", kernel::ConfigField::Flag, /*isOptional=*/true}})) ||
        failed(kernel::verifyArity(launch, 1, 1, 2,
                                   "(sizes or ids) -> runs, order")))
      return failure();
    const int64_t groups = countGroups(launch.getOutputTypes()[0]);
    auto order = dyn_cast<RankedTensorType>(launch.getOutputTypes()[1]);
    if (groups == 0 || !order || !order.getElementType().isInteger(32) ||
        launch.getInputTypes()[0] !=
            (Config(launch).has("by_id") ? order : order.clone({groups})))
      return launch.emitOpError(
          "needs i32 sizes for each group, or ids of the order's type; "
          "and runs of 2 * groups + 4 elements");
    if (multiplySizes(order.getShape()).get(getMaxExtent(launch)) > kMaxExtent)
      return launch.emitOpError("takes up to ") << kMaxExtent << " rows";
    return success();
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {1}; }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverTiles(launch.getContext(), tile, tile), GroupsConfig::kThreads,
            GroupsConfig::kSharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer kernel(launch, target, "slGroupRows");
    const device::GroupRowsConfig config =
        describeTable(launch, kernel, Config(launch).has("by_id"));
    kernel.define("GroupRowsConfig", config);
    kernel.result.fault = config.byId
                              ? "the id {} names no group of a ragged dot, "
                                "whose groups run from 0 to " +
                                    std::to_string(config.groups.count - 1)
                              : "the group sizes of a ragged dot are negative "
                                "or do not fit its rows: see group {}";
    return kernel.result;
  }
};

/// Picks each token's experts. It may also write the table of groups for those
/// ids, which saves a launch of `group_rows`.
struct ChooseExpertsKernel final : ItemKernel {
  ChooseExpertsKernel() : ItemKernel("choose_experts") {}

  static bool hasTable(LaunchOp launch) {
    return launch.getOutputTypes().size() > 2;
  }

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) ||
        failed(kernel::verifyArity(
            launch, 1, 2, hasTable(launch) ? 4 : 2,
            "(logits[, bias]) -> ids, weights[, runs, order]")) ||
        failed(kernel::verifyChooseExperts(launch)))
      return failure();
    const SmallVector<Type> outputs = launch.getOutputTypes();
    if (hasTable(launch) &&
        (countGroups(outputs[2]) != getShape(launch.getInputTypes()[0])[1] ||
         outputs[3] != outputs[0]))
      return launch.emitOpError(
          "needs the table that @group_rows would write for its ids");
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    auto ids = cast<RankedTensorType>(launch.getOutputTypes()[0]);
    Geometry geometry =
        coverItems(ids.clone(ids.getShape().take_front()), device::kWarpSize);
    geometry.sharedBytes = GroupsConfig::kSharedBytes;
    return geometry;
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const Config config(launch);
    const ArrayRef<int64_t> logits = getShape(launch.getInputTypes()[0]);
    auto getCount = [&](StringRef name) {
      return int32_t(std::max<int64_t>(config.getCount(name), 1));
    };
    Specializer choice(launch, target, "slChooseExperts");
    choice.define("ChoiceConfig",
                  device::ChoiceConfig{
                      multiplySizes(logits[0]), int32_t(logits[1]),
                      int32_t(getShape(launch.getOutputTypes()[0])[1]),
                      getCount("groups"), getCount("top_groups"),
                      /*hasBias=*/launch.getInputs().size() > 1,
                      config.has("sigmoid"), config.has("normalize"),
                      config.has("scale") ? config.getFloat("scale") : 1});
    choice.define("GroupRowsConfig",
                  hasTable(launch)
                      ? describeTable(launch, choice, /*byId=*/true)
                      : device::GroupRowsConfig{});
    choice.result.counts = hasTable(launch);
    return choice.result;
  }
};

/// A block copies one row: its codes alone, or with its scales, which it
/// swizzles.
class SortRowsKernel final : public DeviceKernel {
public:
  SortRowsKernel(StringLiteral name, bool hasScales)
      : DeviceKernel(name), hasScales(hasScales) {}

  bool readsPrologue() const override { return hasScales; }

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifySortForm(launch)))
      return failure();
    const SmallVector<Type> inputs = launch.getInputTypes();
    if (!hasScales)
      return verifySortedResult(
          launch, getSortedType(launch, inputs[2], getCodesType(inputs[0])));
    const Format format = getFormat(inputs[0]);
    if (!format.variesAlongK() ||
        !llvm::all_of(llvm::drop_begin(format.levels),
                      std::mem_fn(&ScaleLevel::isGlobal)))
      return launch.emitOpError(
          "needs rows with block scales, and otherwise only global ones");
    if (launch.getPrologue() && launch.getPrologue().findsGlobal() &&
        failed(verifyDotPrologue(launch)))
      return failure();
    return verifySortedResult(launch, getSortedType(launch, inputs[2],
                                                    cast<ScaledType>(inputs[0]),
                                                    countGroups(inputs[1])));
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {1}; }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    const SmallVector<Type> inputs = launch.getInputTypes();
    const int64_t warps = scaleloom::divideCeil(
        getShape(inputs[0]).back(), device::PrologueConfig::kSegment);
    return {coverTiles(launch.getContext(), getShape(inputs[2]), tile),
            std::min(warps * device::kWarpSize, ItemKernel::kThreads),
            getPrologueBytes(launch)};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer sort =
        specializeSort(launch, target, "slSortRows", device::Grouping::None);
    definePrologue(sort, launch);
    return sort.result;
  }

private:
  bool hasScales;
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getGroupKernels() {
  static const GroupRowsKernel groupRows;
  static const ChooseExpertsKernel chooseExperts;
  static const SortRowsKernel sortRows("sort_rows", /*hasScales=*/true),
      sortCodes("sort_codes", /*hasScales=*/false);
  static const DeviceKernel *const kernels[] = {&groupRows, &chooseExperts,
                                                &sortRows, &sortCodes};
  return kernels;
}
