//===- RecurrenceKernels.cpp - Layers with a state of fixed size ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CacheKernels.h"
#include "GpuBackend.h"
#include "Specializer.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::LaunchOp;

static_assert(device::ConvConfig::kMaxTaps == nn::CausalConvOp::kMaxTaps &&
              device::AttentionShape::kMaxHeadSize >=
                  nn::DeltaRuleOp::kMaxHeadSize);

namespace {
/// Each thread owns a part of the state, and goes through all of the tokens.
struct RecurrenceKernel : ItemKernel {
  using ItemKernel::ItemKernel;

  LogicalResult verify(LaunchOp launch, const Target &) const final {
    return success(succeeded(verifyExtras(launch)) &&
                   succeeded(kernel::verifyRecurrence(launch)) &&
                   succeeded(verifyBeforeAdvance(launch)));
  }

  /// `threads` are for one sequence.
  static Geometry coverThreads(LaunchOp launch, int64_t threads) {
    if (const std::optional<nn::Batch> batch = nn::Batch::get(launch))
      threads *= batch->sequences;
    return coverItems(
        RankedTensorType::get({threads}, Builder(launch).getF32Type()));
  }

  template <typename OwnConfig>
  static Specialization specializeWith(LaunchOp launch, const Target &target,
                                       StringRef entry, StringRef name,
                                       const OwnConfig &config) {
    Specializer kernel(launch, target, entry);
    kernel.define("AttentionShape", attention::describeSequences(launch));
    kernel.define(name, config);
    return kernel.result;
  }
};

struct CausalConvKernel final : RecurrenceKernel {
  CausalConvKernel() : RecurrenceKernel("causal_conv") {}

  static device::ConvConfig describe(LaunchOp launch) {
    const ArrayRef<int64_t> weight = getShape(launch.getInputTypes()[1]);
    return {uint32_t(weight[0]), uint32_t(weight[1])};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverThreads(launch, describe(launch).channels);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeWith(launch, target, "slCausalConv", "ConvConfig",
                          describe(launch));
  }
};

struct DeltaRuleKernel final : RecurrenceKernel {
  DeltaRuleKernel() : RecurrenceKernel("delta_rule") {}

  static device::DeltaRuleConfig describe(LaunchOp launch) {
    const ArrayRef<int64_t> state = getShape(launch.getOutputTypes()[0]),
                            values = getShape(launch.getOutputTypes()[1]);
    return {uint32_t(Config(launch).getCount("key_heads")),
            uint32_t(state.back() / values[2]), uint32_t(values[1]),
            uint32_t(values[2]), Config(launch).has("tiled")};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    const device::DeltaRuleConfig rule = describe(launch);
    return coverThreads(launch,
                        scaleloom::divideCeil(rule.valueSize, rule.kColumns) *
                            rule.valueHeads * device::kWarpSize);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeWith(launch, target, "slDeltaRule", "DeltaRuleConfig",
                          describe(launch));
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getRecurrenceKernels() {
  static const CausalConvKernel conv;
  static const DeltaRuleKernel rule;
  static const DeviceKernel *const kernels[] = {&conv, &rule};
  return kernels;
}
