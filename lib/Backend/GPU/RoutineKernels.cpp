//===- RoutineKernels.cpp - Loops, quantizers, relayouts and gathers ------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuBackend.h"
#include "Prologues.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::ConfigField;
using kernel::LaunchOp;
using kernel::verifyArity;

static RankedTensorType getMaximaType(MLIRContext *context) {
  return RankedTensorType::get({device::kPartialMaxima},
                               Float32Type::get(context));
}

namespace {
/// A kernel that writes the first level of its result's scales.
struct ScaleKernel : ItemKernel {
  using ItemKernel::ItemKernel;

  /// `lanes` threads take each block, the blocks of padded rows included.
  static Geometry coverBlocks(LaunchOp launch, int64_t lanes) {
    auto type = cast<ScaledType>(launch.getOutputTypes().front());
    const int64_t block =
        type.getFormat().levels[0].getBlockColumns(type.getColumns());
    return coverItems(
        type, double(lanes) / double(block),
        type.getLayout().getPaddedExtent(scaleloom::Axis::Row, 1));
  }
};

struct LoopKernel final : ItemKernel {
  LoopKernel() : ItemKernel("loop") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch, LaunchExtra::Body)) ||
        failed(Config(launch).verify({{"lanes", ConfigField::Count}})))
      return failure();
    func::FuncOp body = kernel::lookupFunction(launch, launch.getBodyAttr());
    if (failed(kernel::verifyLoop(launch, body)))
      return failure();
    if (isa<ScatterOp>(kernel::getLoopRoot(body)))
      return launch.emitOpError("has a scatter as its body; launch 'scatter'");
    const int64_t lanes = Config(launch).getCount("lanes");
    if (lanes != 1 &&
        (lanes != device::kWarpSize ||
         !kernel::findSharedCombiner(kernel::getLoopRoot(body), lanes)))
      return launch.emitOpError("needs 'lanes = 1', or ")
             << device::kWarpSize
             << " for an f32 sum, maximum or minimum along a long row";
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverItems(launch.getOutputTypes().front(),
                      double(Config(launch).getCount("lanes")));
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const int64_t lanes = Config(launch).getCount("lanes");
    Specializer loop(launch, target, "slLoop");
    loop.define("LoopConfig", device::LoopConfig{loop.getOutput(), lanes});
    auto element =
        kernel::ElementFunction::forLoop(launch, launch.getBodyAttr());
    element.lanes = lanes;
    loop.result.element = element;
    return loop.result;
  }
};

struct ScatterKernel final : ItemKernel {
  ScatterKernel() : ItemKernel("scatter") {}

  static Type getDomainType(LaunchOp launch) {
    return kernel::getValueType(kernel::getLoopDomain(launch).getType());
  }

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch, LaunchExtra::Body)) ||
        failed(Config(launch).verify({{"rows", ConfigField::Count}})))
      return failure();
    func::FuncOp body = kernel::lookupFunction(launch, launch.getBodyAttr());
    if (failed(kernel::verifyLoop(launch, body)))
      return failure();
    if (!isa<ScatterOp>(kernel::getLoopRoot(body)))
      return launch.emitOpError("needs a scatter as its body; launch 'loop'");
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverItems(getDomainType(launch),
                      1 / double(Config(launch).getCount("rows")));
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer scatter(launch, target, "slScatter");
    scatter.define("ScatterConfig",
                   device::ScatterConfig{
                       describeMatrix(getDomainType(launch), /*firstBuffer=*/0),
                       Config(launch).getCount("rows")});
    scatter.result.element =
        kernel::ElementFunction::forLoop(launch, launch.getBodyAttr());
    return scatter.result;
  }
};

/// The first of two steps towards a global scale.
struct FindMaximaKernel final : ItemKernel {
  FindMaximaKernel() : ItemKernel("find_maxima") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) || failed(Config(launch).verify({})) ||
        failed(verifyArity(launch, 1, 1, 1, "(floats) -> maxima")))
      return failure();
    auto input = dyn_cast<RankedTensorType>(launch.getInputTypes().front());
    const Type maxima = getMaximaType(launch.getContext());
    if (!input ||
        !isa<Float16Type, BFloat16Type, Float32Type>(input.getElementType()) ||
        launch.getOutputTypes().front() != maxima)
      return launch.emitOpError("takes f16, bf16 or f32, and gives ") << maxima;
    return success();
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return {coverTiles(launch.getContext(), {device::kPartialMaxima}, {1}),
            kThreads, kThreads / device::kWarpSize * int64_t(sizeof(float))};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeTransfer(launch, target, "slFindMaxima");
  }
};

/// For a format with a global scale, its second input is that scale, or the
/// result of `find_maxima`.
struct QuantizeKernel final : ScaleKernel {
  QuantizeKernel() : ScaleKernel("quantize") {}

  static bool takesMaxima(LaunchOp launch) {
    return launch.getInputs().size() == 2 &&
           launch.getInputTypes()[1] == getMaximaType(launch.getContext());
  }

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    constexpr StringLiteral signature =
        "(floats) -> scaled, and for a format with a global scale (floats, "
        "global or maxima) -> scaled";
    const Config config(launch);
    if (failed(verifyExtras(launch)) ||
        failed(verifyArity(launch, 1, 2, 1, signature)) ||
        failed(config.verify(
            {{"lanes", ConfigField::Count}, {"rule", ConfigField::String}})) ||
        failed(kernel::verifyQuantize(
            launch,
            ArrayRef(launch.getInputTypes()).drop_back(takesMaxima(launch)))))
      return failure();
    const Format format = getFormat(launch.getOutputTypes()[0]);
    if (const int64_t block = format.levels[0].getBlockColumns(
            getShape(launch.getOutputTypes()[0]).back());
        block * getDeviceBits(format.element) % 8 != 0)
      return launch.emitOpError("cannot write blocks of ")
             << block << " " << StringRef(scaleloom::getName(format.element))
             << " codes, as two would share a byte; use a multiple of 4";
    const size_t inputs = format.levels.size();
    if (const int64_t lanes = config.getCount("lanes");
        !llvm::isPowerOf2_64(lanes) || lanes > device::kWarpSize)
      return launch.emitOpError("needs 'lanes' to be a power of two up to ")
             << device::kWarpSize;
    return verifyArity(launch, inputs, inputs, 1, signature);
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverBlocks(launch, Config(launch).getCount("lanes"));
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer quantize(launch, target, "slQuantize");
    quantize.define(
        "QuantizeConfig",
        device::QuantizeConfig{
            quantize.getInput(0), quantize.getOutput(),
            int32_t(kernel::getQuantizeRule(launch)),
            int32_t(Config(launch).getCount("lanes")), /*globalBuffer=*/1,
            launch.getInputs().size() == 2 && !takesMaxima(launch)});
    return quantize.result;
  }
};

struct DequantizeKernel final : ItemKernel {
  DequantizeKernel() : ItemKernel("dequantize") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    return success(succeeded(verifyExtras(launch)) &&
                   succeeded(kernel::verifyDequantize(launch)));
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeTransfer(launch, target, "slDequantize");
  }
};

struct RelayoutKernel final : ScaleKernel {
  RelayoutKernel() : ScaleKernel("relayout") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    return success(succeeded(verifyExtras(launch, LaunchExtra::ScalesOnly)) &&
                   succeeded(kernel::verifyRelayout(launch)));
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t>) const override {
    return coverBlocks(launch, /*lanes=*/1);
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeTransfer(launch, target, "slRelayout");
  }
};

struct GatherKernel final : ItemKernel {
  GatherKernel() : ItemKernel("gather") {}

  LogicalResult verify(LaunchOp launch, const Target &) const override {
    if (failed(verifyExtras(launch)) || failed(kernel::verifyGather(launch)))
      return failure();
    if (cast<ScaledType>(launch.getInputTypes().front()).isInPanels())
      return launch.emitOpError("reads panels, which only a CPU does; give it "
                                "the unpacked table");
    return success();
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer gather(launch, target, "slGather");
    gather.define("GatherConfig",
                  device::GatherConfig{gather.getInput(0), gather.getInput(1),
                                       gather.getOutput()});
    const StringRef index = Config(launch).getString("index_name");
    gather.result.fault = llvm::formatv(
        "the {0} {{} is outside the {1}, which runs from 0 to {2}", index,
        index == "token" ? "vocabulary" : "table",
        gather.getInput(0).rows.factor - 1);
    return gather.result;
  }
};
} // namespace

ArrayRef<const DeviceKernel *> sl::getRoutineKernels() {
  static const LoopKernel loop;
  static const ScatterKernel scatter;
  static const FindMaximaKernel findMaxima;
  static const QuantizeKernel quantize;
  static const DequantizeKernel dequantize;
  static const RelayoutKernel relayout;
  static const GatherKernel gather;
  static const DeviceKernel *const kernels[] = {
      &loop,       &scatter,  &findMaxima, &quantize,
      &dequantize, &relayout, &gather,     &getStoreRowsKernel()};
  return kernels;
}
