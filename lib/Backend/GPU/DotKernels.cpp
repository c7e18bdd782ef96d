//===- DotKernels.cpp - The dot kernels that every GPU has ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotKernels.h"
#include "GpuBackend.h"
#include "Groups.h"
#include "abi/Launch.h"
#include "scaleloom/Backend/GPU/Rules.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::LaunchOp;

SmallVector<int64_t> sl::getLargestSums(LaunchOp launch, int64_t maxExtent) {
  const Type result = launch.getOutputTypes().front();
  SmallVector<int64_t> shape(getShape(result));
  llvm::replace(shape, ShapedType::kDynamic, maxExtent);
  if (!launch.getRagged())
    return shape;
  const GroupSpread spread(result, launch.getInputTypes()[1]);
  return {spread.countBusyGroups(maxExtent), spread.getRowsPerGroup(maxExtent),
          shape.back()};
}

LogicalResult sl::verifyLeftOperand(LaunchOp launch) {
  const Type input = launch.getInputTypes().front();
  const Format format = getFormat(input);
  auto scaled = dyn_cast<ScaledType>(input);
  auto isUneven = [](const ScaleLevel &level) {
    return level.columns % 16 != 0;
  };
  if ((scaled ? scaled.getPacked()
              : !isa<Float16Type, BFloat16Type, Float32Type>(
                    getElementTypeOrSelf(input))) ||
      getShape(input).size() < 2 ||
      ShapedType::isDynamic(getShape(input).back()) ||
      getShape(input).back() % 16 != 0 || llvm::any_of(format.levels, isUneven))
    return launch.emitOpError("needs the left operand of a dot, whose K and "
                              "blocks are multiples of 16");
  return success();
}

static LogicalResult verifyPartialSums(LaunchOp launch, int64_t splits) {
  constexpr int64_t counters = scaleloom::plan::DeviceStatus::kCounters;
  if (!launch.getTile() || launch.getTile()->size() != 2 ||
      llvm::any_of(
          *launch.getTile(),
          [](int64_t size) { return size < 1 || size > kMaxExtent; }) ||
      !isa<RankedTensorType>(launch.getOutputTypes().front()) ||
      getShape(launch.getOutputTypes().front()).size() < 2)
    return launch.emitOpError(
        "has partial sums, so it needs a tile of its result");
  const RankedTensorType wanted = getPartialSumsType(launch, splits);
  if (launch.getOutputTypes().back() != wanted)
    return launch.emitOpError("needs partial sums of type ") << wanted;
  if (wanted.getDimSize(0) > counters)
    return launch.emitOpError("can split the K of at most ")
           << counters << " tiles, and has " << wanted.getDimSize(0);
  return success();
}

LogicalResult GpuDotKernel::verifyForm(LaunchOp launch,
                                       ArrayRef<kernel::ConfigField> fields) {
  if (failed(verifyExtras(launch, LaunchExtra::Epilogue)) ||
      failed(Config(launch).verify(fields)))
    return failure();
  if (launch.getRagged()) {
    if (Config(launch).getCount(kSplits.name) > 1 ||
        Config(launch).has(kRhsTransposed.name))
      return launch.emitOpError(
          "is ragged, so it keeps K whole and reads no transposed codes");
    return kernel::verifyArity(
        launch, kernel::countDotOperands(launch), SIZE_MAX, 1,
        "(lhs, rhs, runs, order[, bias], extras...) -> sums");
  }
  const int64_t splits = countSplits(launch);
  return success(
      succeeded(kernel::verifyArity(launch, 2, SIZE_MAX, splits > 1 ? 2 : 1,
                                    "(lhs, rhs, extras...) -> sums")) &&
      (splits == 1 || succeeded(verifyPartialSums(launch, splits))));
}

int64_t GpuDotKernel::countSplits(LaunchOp launch) {
  return launch.getOutputTypes().size() == 2
             ? std::max<int64_t>(Config(launch).getCount(kSplits.name), 1)
             : 1;
}

kernel::GridAttr GpuDotKernel::coverResult(LaunchOp launch,
                                           ArrayRef<int64_t> tile,
                                           int64_t blocks) {
  SmallVector<int64_t> shape(getShape(launch.getOutputTypes().front()));
  // Tiles of one row need no padding.
  if (launch.getRagged() && tile[0] > 1)
    return coverTiles(
        launch.getContext(),
        {countGroupTiles(launch, launch.getInputTypes()[3],
                         getShape(launch.getInputTypes()[1]).front(), tile[0]),
         shape.back()},
        tile.back());
  if (blocks *= countSplits(launch); blocks > 1)
    shape.insert(shape.begin(), blocks);
  return coverTiles(launch.getContext(), shape, tile);
}

/// `DotConfig::tilesDown`: as many tiles of the left operand as fill a quarter
/// of L2. We use only a quarter because the weights stream through the cache
/// too, and on the large chips each half of it keeps its own copy.
static int32_t countTilesDown(Type lhs, int64_t tileRows,
                              const Target &target) {
  constexpr int64_t most = 64;
  const Format format = getFormat(lhs);
  const int64_t bytes =
      getDeviceBytes(format.element, tileRows * getShape(lhs).back());
  return int32_t(std::clamp<int64_t>(target.cacheBytes / 4 / bytes, 1, most));
}

LogicalResult GpuDotKernel::verifyDot(LaunchOp launch, const Target &target,
                                      TypeRange inputs, Type result) {
  SmallVector<Type> operands(inputs);
  const auto *own =
      static_cast<const GpuDotKernel *>(lookupDeviceKernel(launch, target));
  if (launch.getRagged() &&
      failed(restoreRaggedOperands(launch, own->readsSortedRows(), operands)))
    return failure();
  kernel::StandIn standIn(launch, operands);
  const Type acc = Config(launch).getType(kAcc.name);
  func::FuncOp epilogue =
      kernel::lookupFunction(launch, launch.getEpilogueAttr());
  FailureOr<DotOp> dot =
      launch.getRagged()
          ? standIn.verifyAsRaggedDot(/*byId=*/true, acc, result, epilogue)
          : standIn.verifyAsDot(acc, result, epilogue);
  if (failed(dot))
    return failure();
  if (sharesBytes(dot->getType()))
    return launch.emitOpError(
        "cannot write 4-bit or FP6 results, as two threads "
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
                                        StringRef entry, size_t ownInputs) {
  const size_t firstExtra = kernel::countDotOperands(launch) + ownInputs;
  const Type acc = Config(launch).getType(kAcc.name);
  const ArrayRef<int64_t> tile = launch.getTileAttr();
  Specializer dot(launch, target, entry);
  device::DotConfig config = {
      dot.getInput(0), dot.getInput(1), dot.getOutput(),
      // With no extras that is the output, which the epilogue never reads.
      dot.getInput(firstExtra).firstBuffer, int32_t(tile[0]), int32_t(tile[1]),
      /*sumsIntegers=*/!acc.isF32(), int32_t(countSplits(launch)),
      dot.getOutput().firstBuffer + 1,
      countTilesDown(launch.getInputTypes()[0], tile[0], target),
      /*biasBuffer=*/0, /*groups=*/{}};
  if (launch.getRagged()) {
    const SmallVector<Type> inputs = launch.getInputTypes();
    config.groups = {int32_t(getShape(inputs[1]).front()),
                     dot.getInput(2).firstBuffer};
    config.biasBuffer = launch.getBiased() ? dot.getInput(4).firstBuffer : 0;
    config.lhs = describeGrouped(inputs[0], inputs[3],
                                 launch.getRagged() == "sorted"
                                     ? device::Grouping::Sorted
                                     : device::Grouping::Gathered);
  }
  dot.result.counts = config.splits > 1;
  config.rhs.isTransposed = Config(launch).has(kRhsTransposed.name);
  dot.define("DotConfig", config);
  dot.result.element = kernel::ElementFunction::forEpilogue(
      launch, launch.getEpilogueAttr(), acc, firstExtra);
  return dot;
}

namespace {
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
  static const NaiveKernel naive;
  static const DeviceKernel *const kernels[] = {&getSmallMKernel(), &naive};
  return kernels;
}
