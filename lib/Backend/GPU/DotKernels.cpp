//===- DotKernels.cpp - The dot kernels that every GPU has ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotKernels.h"
#include "GpuBackend.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::LaunchOp;

LogicalResult GpuDotKernel::verifyForm(LaunchOp launch,
                                       ArrayRef<kernel::ConfigField> fields) {
  return success(succeeded(verifyExtras(launch, LaunchExtra::Epilogue)) &&
                 succeeded(Config(launch).verify(fields)) &&
                 succeeded(kernel::verifyArity(
                     launch, 2, SIZE_MAX, 1, "(lhs, rhs, extras...) -> sums")));
}

LogicalResult GpuDotKernel::verifyDot(LaunchOp launch, const Target &target,
                                      TypeRange inputs, Type result) {
  kernel::StandIn standIn(launch, inputs);
  FailureOr<DotOp> dot = standIn.verifyAsDot(
      Config(launch).getType(kAcc.name), result,
      kernel::lookupFunction(launch, launch.getEpilogueAttr()));
  if (failed(dot))
    return failure();
  if (dot->getType().getElementTypeBitWidth() == 4)
    return launch.emitOpError("cannot write 4-bit results, as two threads "
                              "would share a byte; narrow them with a loop");
  if (Config(launch).has(kRhsTransposed.name) && rules::checkDot4(*dot, target))
    return launch.emitOpError("reads transposed codes only of the dots that "
                              "dl_dot4 takes; transpose them with a loop");
  const Kernel *kernel = lookupKernel(launch.getKernel(), target);
  return kernel ? kernel->verifyTakes(launch, *dot, target) : success();
}

LogicalResult GpuDotKernel::verify(LaunchOp launch,
                                   const Target &target) const {
  if (failed(verifyForm(launch, kAcc)))
    return failure();
  return verifyDot(launch, target, launch.getInputTypes(),
                   launch.getOutputTypes().front());
}

Specializer GpuDotKernel::specializeDot(LaunchOp launch, const Target &target,
                                        StringRef entry, size_t firstExtra) {
  const Type acc = Config(launch).getType(kAcc.name);
  const ArrayRef<int64_t> tile = launch.getTileAttr();
  Specializer dot(launch, target, entry);
  device::DotConfig config = {
      dot.getInput(0), dot.getInput(1), dot.getOutput(),
      // With no extras that is the output, which the epilogue never reads.
      dot.getInput(firstExtra).firstBuffer, int32_t(tile[0]), int32_t(tile[1]),
      /*sumsIntegers=*/!acc.isF32()};
  config.rhs.isTransposed = Config(launch).has(kRhsTransposed.name);
  dot.define("DotConfig", config);
  dot.result.element = kernel::ElementFunction::forEpilogue(
      launch, launch.getEpilogueAttr(), acc, firstExtra);
  return dot;
}

namespace {
struct SmallMKernel final : GpuDotKernel {
  static constexpr int64_t kMaxRows = device::small_m::kMaxRows,
                           kColumns = int64_t(device::small_m::kWarps) *
                                      device::small_m::kColumnsPerWarp;

  SmallMKernel() : GpuDotKernel("small_m_dot") {}

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    if (failed(verifyForm(launch, {kAcc, kRhsTransposed})))
      return failure();
    return verifyDot(launch, target, launch.getInputTypes(),
                     launch.getOutputTypes().front());
  }

  Tile chooseTile(LaunchOp launch, int64_t maxExtent) const override {
    const int64_t rows = getShape(launch.getOutputTypes().front()).end()[-2];
    if (!ShapedType::isDynamic(rows))
      return {std::min(rows, kMaxRows), kColumns};
    // A call with few rows most often has one, when a model generates.
    return {maxExtent <= rules::kSmallM ? 1 : kMaxRows, kColumns};
  }

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    if (tile.size() == 2 && tile[0] >= 1 && tile[0] <= kMaxRows &&
        tile[1] == kColumns)
      return std::nullopt;
    return "it takes from 1 to " + std::to_string(kMaxRows) + " rows, and " +
           std::to_string(kColumns) + " columns";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile),
            int64_t(device::small_m::kWarps) * device::kWarpSize,
            /*sharedBytes=*/0};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slSmallMDot").result;
  }
};

/// A thread for each sum.
struct NaiveKernel final : GpuDotKernel {
  NaiveKernel() : GpuDotKernel("naive_dot") {}

  Tile chooseTile(LaunchOp, int64_t) const override {
    return {8, device::kWarpSize};
  }

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    auto isSize = [](int64_t size) { return size >= 1 && size <= kMaxExtent; };
    if (tile.size() == 2 && llvm::all_of(tile, isSize) &&
        tile[0] * tile[1] % device::kWarpSize == 0)
      return std::nullopt;
    return "it takes rows and columns whose product is a multiple of " +
           std::to_string(device::kWarpSize);
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), tile[0] * tile[1], /*sharedBytes=*/0};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slNaiveDot").result;
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getSharedDotKernels() {
  static const SmallMKernel smallM;
  static const NaiveKernel naive;
  static const DeviceKernel *const kernels[] = {&smallM, &naive};
  return kernels;
}
