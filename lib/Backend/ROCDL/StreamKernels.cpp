//===- StreamKernels.cpp - AMD's dots of a few rows -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "StreamKernels.h"
#include "../GPU/DotKernels.h"
#include "../GPU/GpuBackend.h"
#include "../GPU/Prologues.h"
#include "device/StreamConfig.h"
#include "scaleloom/Backend/GPU/Rules.h"

using namespace mlir;
using namespace mlir::sl;
using device::DotWord;
using device::StreamConfig;
using kernel::Config;
using kernel::LaunchOp;

namespace {
class StreamKernel final : public GpuDotKernel {
public:
  StreamKernel(StringLiteral name, DotWord word)
      : GpuDotKernel(name), word(word) {}

  bool readsPrologue() const override { return true; }

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    return success(succeeded(verifyForm(launch, {kAcc, kRhsTransposed})) &&
                   succeeded(verifyDot(launch, target, launch.getInputTypes(),
                                       launch.getOutputTypes().front())) &&
                   succeeded(verifyDotPrologue(launch)));
  }

  ArrayRef<int64_t> getRowSteps() const override {
    static constexpr int64_t steps[] = {1, 4, StreamConfig::kMaxRows};
    return steps;
  }

  SmallVector<Variant> getVariants(LaunchOp launch, const Target &target,
                                   int64_t maxExtent) const override {
    const int64_t rows = std::min<int64_t>(
        getLargestSums(launch, maxExtent).end()[-2], StreamConfig::kMaxRows);
    SmallVector<Variant> variants;
    for (int64_t columns = countMaxColumns(launch, rows); columns > 0;
         --columns) {
      const Tile tile = {rows, columns * StreamConfig::kWaves};
      variants.push_back(
          {tile, /*splits=*/1, estimate(launch, target, tile, maxExtent)});
    }
    llvm::sort(variants, [](const Variant &a, const Variant &b) {
      return std::tie(a.microseconds, a.tile) <
             std::tie(b.microseconds, b.tile);
    });
    return variants;
  }

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    if (tile.size() == 2 && tile[0] >= 1 && tile[0] <= StreamConfig::kMaxRows &&
        tile[1] >= 1 && tile[1] % StreamConfig::kWaves == 0 &&
        tile[1] <= StreamConfig::kWaves * StreamConfig::kMaxColumnsPerWave)
      return std::nullopt;
    return "it takes from 1 to 8 rows, and a multiple of 8 columns up to 48";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), StreamConfig::kThreads,
            configure(launch, tile[0]).getStageBytes(int(tile[0])) +
                getPrologueBytes(launch)};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer dot = specializeDot(launch, target, "slStreamDot");
    dot.define("StreamConfig", configure(launch, launch.getTile()->front()));
    definePrologue(dot, launch);
    return dot.result;
  }

private:
  /// Two workgroups share a compute unit, with 64 registers for each lane and
  /// half of the LDS.
  static constexpr int64_t kResident = 2, kStageBytes = 29 * 1024;
  static constexpr int64_t kPart = 16;

  static int64_t getK(LaunchOp launch) {
    return getShape(launch.getInputTypes()[1]).back();
  }

  StreamConfig configure(LaunchOp launch, int64_t rows) const {
    // Two parts of 4-bit codes make a load of 16 bytes.
    StreamConfig config = {word, StreamConfig::kMaxParts, /*tripsPerStage=*/1};
    if (getBitWidth(getFormat(launch.getInputTypes()[1]).element) != 4 ||
        getK(launch) % (config.partsPerTrip * kPart) != 0 ||
        Config(launch).has(kRhsTransposed.name) ||
        config.getStageBytes(int(rows)) > kStageBytes)
      config.partsPerTrip = 1;
    const int64_t trips = scaleloom::divideCeil(getK(launch),
                                                config.getStageParts() * kPart),
                  fitting = std::max<int64_t>(
                      kStageBytes / config.getStageBytes(int(rows)), 1);
    config.tripsPerStage = int32_t(
        scaleloom::divideCeil(trips, scaleloom::divideCeil(trips, fitting)));
    return config;
  }

  /// The most columns for a wave that leave it within 64 registers.
  int64_t countMaxColumns(LaunchOp launch, int64_t rows) const {
    const int64_t free = word == DotWord::Float ? 44 : 50, unpacked = 4;
    const Format rhs = getFormat(launch.getInputTypes()[1]);
    // Rounding each weight needs many more registers, and so does a table of
    // floats.
    if (rhs.rounding || (isTable(rhs.element) && word != DotWord::Int8))
      return 1;
    const int64_t run = configure(launch, rows).partsPerTrip * kPart;
    int64_t registers = getDeviceBytes(rhs.element, run) / 4 + 2 * rows +
                        (rows > 1 ? unpacked : 0);
    // FP8 codes stay in registers, to be checked for NaN. FP6 codes need
    // registers to be spread out in.
    if (isFloat(rhs.element) && rhs.element != ElementType::E5M2 &&
        llvm::is_contained({6, 8}, getBitWidth(rhs.element)))
      registers += 2;
    for (const ScaleLevel &level :
         ArrayRef(rhs.levels).take_front(rhs.getNumInnerLevels()))
      registers += level.columns % run == 0 ? 1 : StreamConfig::kMaxParts;
    return std::clamp<int64_t>(free / registers, 1,
                               StreamConfig::kMaxColumnsPerWave);
  }

  /// The workgroups run in rounds, at an equal share of the bandwidth. Staging
  /// a row of activations costs about as much as four bytes for each element.
  static double estimate(LaunchOp launch, const Target &target,
                         ArrayRef<int64_t> tile, int64_t maxExtent) {
    constexpr int64_t stagingBytes = 4;
    const int64_t slots = kResident * std::max(target.multiprocessors, 1),
                  rounds = scaleloom::divideCeil(
                      coverResult(launch, tile).countBlocks(maxExtent), slots),
                  bytes = getDeviceBytes(
                              getFormat(launch.getInputTypes()[1]).element,
                              tile[1] * getK(launch)) +
                          stagingBytes * tile[0] * getK(launch);
    return double(rounds) * double(slots) * double(bytes) /
           std::max(target.bytesPerMicrosecond, 1);
  }

  DotWord word;
};
} // namespace

const DeviceKernel &sl::getStreamKernel(DotWord word) {
  static const StreamKernel kernels[] = {{"small_m_dot4", DotWord::Int8},
                                         {"small_m_dot2", DotWord::Half},
                                         {"small_m_fma", DotWord::Float}};
  return kernels[int(word)];
}

Kernel sl::describeStream(DotWord word) {
  static constexpr StringRef hasDot4 = feature::kDot4, hasDot2 = feature::kDot2;
  Kernel kernel = describeSmallM("rocdl", OperandStorage::RowMajor);
  kernel.launch = getStreamKernel(word).getName();
  if (word == DotWord::Int8) {
    kernel.features = hasDot4;
    kernel.check = [](DotOp dot, const Target &target) {
      std::optional<std::string> obstacle = rules::checkRuns(dot, target);
      return obstacle ? obstacle : rules::checkDot4(dot, target);
    };
  } else if (word == DotWord::Half) {
    kernel.features = hasDot2;
    kernel.check = rules::checkDot2;
  } else {
    kernel.check = rules::checkRuns;
  }
  return kernel;
}
