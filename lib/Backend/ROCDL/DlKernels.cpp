//===- DlKernels.cpp - AMD's tiled dots -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A DL GEMM is a tiled matmul on the vector units' dot-product instructions,
// for chips with no matrix cores. Its source is device/DlDot.cpp.
//
//===----------------------------------------------------------------------===//

#include "DlKernels.h"
#include "../GPU/DotKernels.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;
using device::DotWord;
using kernel::Config;
using kernel::ConfigField;
using kernel::LaunchOp;

static constexpr StringLiteral kFinisher = "finish_split_dot";

/// The parts of K whose sums the launch gives, on an axis of their own; 0 if it
/// gives whole sums. Until kernel-split-k adds that axis, `splits` is a
/// request.
static int64_t getSplits(LaunchOp launch) {
  const int64_t count = Config(launch).getCount("splits");
  const bool hasAxis = getShape(launch.getOutputTypes().front()).size() >
                       getShape(launch.getInputTypes().front()).size();
  return count > 1 && hasAxis && !launch.getRagged() ? count : 0;
}

static int64_t getK(LaunchOp launch) {
  return getShape(launch.getInputTypes()[1]).back();
}

/// Whether nothing need be scaled until the whole of K has been summed.
static bool sumsWholeK(LaunchOp launch, DotWord word) {
  const SmallVector<Type> inputs = launch.getInputTypes();
  const Format lhs = getFormat(inputs[0]), rhs = getFormat(inputs[1]);
  return lhs.getNumInnerLevels() + rhs.getNumInnerLevels() == 0 &&
         (word != DotWord::Int8 || sumFitsInt32(lhs, rhs, getK(launch)));
}

/// Integer sums stay exact until the last part has been added.
static Type getPartialSumType(LaunchOp launch, DotWord word) {
  Builder builder(launch);
  return word == DotWord::Int8 && sumsWholeK(launch, word)
             ? Type(builder.getI32Type())
             : builder.getF32Type();
}

namespace {
/// The DL GEMM, on one kind of word.
class DlKernel final : public GpuDotKernel {
public:
  DlKernel(StringLiteral name, DotWord word) : GpuDotKernel(name), word(word) {}

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    SmallVector<ConfigField> fields = {kAcc, kSplits};
    if (word == DotWord::Int8)
      fields.push_back(kRhsTransposed);
    if (failed(verifyForm(launch, fields)))
      return failure();
    if (const int64_t most =
            launch.getRagged()
                ? 1
                : scaleloom::divideCeil(getK(launch), device::dl::kTileK);
        Config(launch).getCount(kSplits.name) > most)
      return launch.emitOpError("can split this K ") << most << " ways at most";
    const int64_t splits = getSplits(launch);
    const Type output = launch.getOutputTypes().front();
    if (!splits)
      return verifyDot(launch, target, launch.getInputTypes(), output);

    if (launch.getEpilogue())
      return launch.emitOpError("splits K, so it gives partial sums, and its "
                                "epilogue belongs to @")
             << kFinisher;
    const Type acc = Config(launch).getType(kAcc.name);
    if (failed(verifyDot(
            launch, target, launch.getInputTypes(),
            RankedTensorType::get(getShape(output).drop_front(), acc))))
      return failure();
    SmallVector<int64_t> shape(getShape(output));
    shape.front() = splits;
    if (auto partial =
            RankedTensorType::get(shape, getPartialSumType(launch, word));
        output != partial)
      return launch.emitOpError("needs the result type ") << partial;
    return success();
  }

  /// Two waves must fit a SIMD's registers, and two workgroups a compute unit's
  /// LDS.
  Tile chooseTile(LaunchOp launch, int64_t maxExtent) const override {
    auto fit = [](int64_t size, int64_t least, int64_t most) {
      return std::clamp(int64_t(llvm::PowerOf2Ceil(size)), least, most);
    };
    const SmallVector<int64_t> shape = getLargestSums(launch, maxExtent);
    const bool hasBytes = word == DotWord::Int8;
    return {fit(shape.end()[-2], kMinRows,
                hasBytes && sumsWholeK(launch, word) ? kMaxSide : 64),
            fit(shape.back(), kMinColumns, hasBytes ? kMaxSide : 64)};
  }

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    auto fits = [](int64_t size, int64_t least) {
      return size >= least && size <= kMaxSide && llvm::isPowerOf2_64(size);
    };
    if (tile.size() == 2 && fits(tile[0], kMinRows) &&
        fits(tile[1], kMinColumns))
      return std::nullopt;
    return "it takes 16, 32, 64 or 128 rows, and 64 or 128 columns";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    constexpr int64_t stages = 2;
    return {coverResult(launch, tile), device::dl::kThreads,
            stages * (device::dl::getOperandBytes(word, int(tile[0])) +
                      device::dl::getOperandBytes(word, int(tile[1])))};
  }

  /// Aims at two workgroups for each of gfx906's 60 compute units.
  std::optional<KSplit> chooseSplit(LaunchOp launch,
                                    int64_t maxExtent) const override {
    constexpr int64_t wantedBlocks = 120, minSplitK = 512, maxSplits = 16;
    const int64_t count =
        Config(launch).has(kSplits.name)
            ? Config(launch).getCount(kSplits.name)
            : std::min(
                  {wantedBlocks / launch.getGridAttr().countBlocks(maxExtent),
                   getK(launch) / minSplitK, maxSplits});
    if (count < 2 || launch.getRagged() || getSplits(launch))
      return std::nullopt;
    return KSplit{count, getPartialSumType(launch, word), kFinisher};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const int64_t splits = getSplits(launch);
    Specializer dot = specializeDot(launch, target, "slDlDot");
    dot.define("DlDotConfig",
               device::DlDotConfig{word, sumsWholeK(launch, word),
                                   int32_t(splits),
                                   dot.getOutput().firstBuffer});
    if (splits)
      dot.result.element.reset();
    return dot.result;
  }

private:
  static constexpr int64_t kMinRows = device::dl::kSide, kMinColumns = 64,
                           kMaxSide = kMinRows * device::dl::kMaxPerThread;

  DotWord word;
};

/// Adds the partial sums of a DL GEMM, which are its third input. It needs the
/// factors for their scales that are constant along K.
struct FinishSplitKernel final : GpuDotKernel {
  FinishSplitKernel() : GpuDotKernel(kFinisher) {}

  /// Only dl_dot4 leaves integers.
  static DotWord getWord(LaunchOp launch) {
    return getElementTypeOrSelf(launch.getInputTypes()[2]).isInteger()
               ? DotWord::Int8
               : DotWord::Float;
  }

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    if (launch.getRagged())
      return launch.emitOpError(
          "cannot be ragged, as such a dot keeps K whole");
    if (failed(kernel::verifyArity(
            launch, 3, SIZE_MAX, 1,
            "(lhs, rhs, partial sums, extras...) -> sums")) ||
        failed(verifyForm(launch, {kAcc, kRhsTransposed})))
      return failure();
    SmallVector<Type> inputs = launch.getInputTypes();
    const Type partial = inputs[2], result = launch.getOutputTypes().front();
    inputs.erase(inputs.begin() + 2);
    if (failed(verifyDot(launch, target, inputs, result)))
      return failure();
    const bool isExact = !Config(launch).getType(kAcc.name).isF32();
    const DotWord word = isExact ? DotWord::Int8 : getWord(launch);
    ArrayRef<int64_t> shape = getShape(partial);
    if (!isa<RankedTensorType>(partial) || shape.empty() ||
        ShapedType::isDynamic(shape.front()) ||
        shape.drop_front() != getShape(result) ||
        getElementTypeOrSelf(partial) != getPartialSumType(launch, word))
      return launch.emitOpError("needs the partial sums that a DL GEMM gives "
                                "for these factors, not ")
             << partial;
    return success();
  }

  Tile chooseTile(LaunchOp, int64_t) const override {
    constexpr int64_t waveSize = 64;
    return {device::dl::kThreads / waveSize, waveSize};
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), device::dl::kThreads, /*sharedBytes=*/0};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const DotWord word = getWord(launch);
    Specializer finish =
        specializeDot(launch, target, "slFinishSplitDot", /*ownInputs=*/1);
    finish.define("DlDotConfig",
                  device::DlDotConfig{
                      word, sumsWholeK(launch, word),
                      int32_t(getShape(launch.getInputTypes()[2]).front()),
                      finish.getInput(2).firstBuffer});
    return finish.result;
  }
};
} // namespace

const DeviceKernel &sl::getDlKernel(DotWord word) {
  static const DlKernel kernels[] = {{"dl_dot4", DotWord::Int8},
                                     {"dl_dot2", DotWord::Half},
                                     {"dl_fma", DotWord::Float}};
  return kernels[int(word)];
}

const DeviceKernel &sl::getFinishSplitKernel() {
  static const FinishSplitKernel kernel;
  return kernel;
}
