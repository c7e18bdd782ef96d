//===- SmallMMmaKernel.cpp - Up to 16 rows, on tensor cores ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../GPU/Prologues.h"
#include "FragmentKernel.h"
#include "Kernels.h"
#include "scaleloom/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;
using scaleloom::divideCeil;

/// Whether a buffer of plan IR was written when the model was loaded.
static bool isInWeightsSpace(Value buffer) {
  auto view = buffer.getDefiningOp<plan::ViewOp>();
  return view && llvm::all_of(view.getMemories(), [](Value memory) {
           auto alloc =
               plan::getWholeMemory(memory).getDefiningOp<plan::AllocOp>();
           return alloc && alloc.getSpace() == plan::Space::Weights;
         });
}

namespace {
/// On weights in fragments, or on NVFP4 as block-scaled MMAs read it.
class SmallMMmaKernel final : public FragmentKernel {
public:
  SmallMMmaKernel(StringLiteral name, StringLiteral entry, int64_t minColumns)
      : FragmentKernel(name), entry(entry), minColumns(minColumns) {}

  bool readsPrologue() const override { return true; }

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    return success(
        succeeded(verifyForm(launch, {kAcc, kSplits})) &&
        succeeded(verifyDotPrologue(launch)) &&
        succeeded(verifyFragmentDot(launch, target, launch.getInputTypes())));
  }

  /// Calls of up to two rows get their own variant: generation has one row, and
  /// the bf16 pieces of two rows still fit one MMA. The NVFP4 kernel has no
  /// pieces, and so no such step.
  ArrayRef<int64_t> getRowSteps() const override {
    static constexpr int64_t steps[] = {2};
    return ArrayRef(steps).drop_back(minColumns > device::kStripRows);
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {1, kWidths[0]}; }

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    if (tile.size() == 2 && tile[0] >= 1 && tile[0] <= kMaxRows &&
        llvm::is_contained(kWidths, tile[1]) && tile[1] >= minColumns)
      return std::nullopt;
    return "it takes from 1 to 16 rows, and a power of two from " +
           std::to_string(minColumns) + " to 256 columns";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile), kWarps * device::kWarpSize,
            getFootprint(launch, tile).sharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    Specializer dot = specializeDot(launch, target, entry);
    Footprint footprint = getFootprint(launch, launch.getTileAttr());
    footprint.config.hasFixedWeights = isInWeightsSpace(launch.getInputs()[1]);
    dot.define("FragmentDotConfig", footprint.config);
    definePrologue(dot, launch);
    // A ragged dot cannot know its weights any sooner.
    dot.result.waitsItself = !launch.getRagged();
    dot.result.residentBlocks =
        footprint.sharedBytes <= getHalfOfShared(target) ? 2 : 1;
    return dot.result;
  }

private:
  static constexpr int64_t kWarps = device::small_m_mma::kWarps,
                           kMaxRows = device::small_m_mma::kMaxRows,
                           kWidths[] = {256, 128, 64, 32};
  static constexpr int64_t kBarriersBytes = 256;

  using FragmentKernel::getFootprint;

  /// With two blocks on a multiprocessor, one streams while the other starts or
  /// finishes. The driver keeps 1 KB for each.
  static int64_t getHalfOfShared(const Target &target) {
    return (target.sharedBytes - 1024) / 2;
  }
  /// The warps that share each strip of weights.
  static int64_t countWays(ArrayRef<int64_t> tile) {
    return kWarps * device::kStripRows / tile[1];
  }

  SmallVector<Tile> listTiles(const FragmentProblem &problem) const override {
    SmallVector<Tile> tiles;
    for (int64_t columns : kWidths)
      if (columns >= minColumns)
        tiles.push_back({std::min(problem.rows, kMaxRows), columns});
    // Wide elements may leave no room for so many rows.
    if (problem.rows > kMaxRows / 2 && problem.layout.getCodeBits() > 8)
      tiles.push_back({kMaxRows / 2, kWidths[0]});
    return tiles;
  }

  Footprint getFootprint(const FragmentProblem &problem, ArrayRef<int64_t> tile,
                         const Target &target) const override {
    // The bytes to keep in flight: the bandwidth, times twice the latency.
    constexpr double flightMicroseconds = 1.4;
    constexpr int64_t maxStages = kBarriersBytes / kWarps / 8;
    // Scaling a block's sums costs as much again for each eight rows.
    const int64_t stacked =
        tile[0] * problem.pieces <=
                (problem.scalesBlocks() ? kMaxRows / 2 : kMaxRows)
            ? problem.pieces
            : 1;
    const int64_t record = problem.layout.getRecordBytes(),
                  perRecord =
                      problem.multipliesIntegers()
                          ? device::kRecordColumns + device::kMaxLeftScales * 4
                          : device::small_m_mma::getPiecesBytes(
                                int(tile[0]), int(problem.pieces), stacked > 1);
    auto getLeftBytes = [&](int64_t records) {
      return tile[0] * (records * perRecord + device::small_m_mma::kRowPadding);
    };
    auto getRingBytes = [&](int64_t stages) {
      return kWarps * stages * record;
    };
    auto getTotal = [&](int64_t stages, int64_t records) {
      return getRingBytes(stages) + getLeftBytes(records) + kBarriersBytes +
             problem.prologueBytes;
    };

    // A warp reads one stage while the others are in flight.
    const int64_t ways = countWays(tile),
                  wanted =
                      int64_t(flightMicroseconds * target.bytesPerMicrosecond) /
                      target.multiprocessors;
    int64_t stages = std::clamp<int64_t>(
        1 + divideCeil(wanted, getRingBytes(1)), 2, maxStages);
    const int64_t room =
        getTotal(2, std::max<int64_t>(ways, 4)) <= getHalfOfShared(target)
            ? getHalfOfShared(target)
            : target.sharedBytes;
    while (stages > 1 && getTotal(stages, ways) > room)
      --stages;
    int64_t records = ways;
    while (records < problem.records &&
           getTotal(stages, records + ways) <= room)
      records += ways;

    const int64_t end = std::max(getRingBytes(stages) + getLeftBytes(records),
                                 ways * stacked * tile[0] *
                                     device::getSumsStride(int(tile[1])) * 4);
    return {{int32_t(stages), int32_t(record), int32_t(getLeftBytes(records)),
             int32_t(end), int32_t(end + kBarriersBytes),
             /*hasFixedWeights=*/false, /*usesWarpGroups=*/false,
             int32_t(stacked)},
            end + kBarriersBytes + problem.prologueBytes};
  }

  double estimateCycles(const FragmentProblem &problem, ArrayRef<int64_t> tile,
                        int64_t records, const Target &target) const override {
    // A multiprocessor's four schedulers, which do not issue on every cycle.
    constexpr double instructionsPerCycle = 2.8;
    // A warp's instructions to convert 512 activations, for each piece.
    constexpr double perConversion = 50;
    const int64_t strips = tile[1] / device::kStripRows;
    const double instructions =
        double(strips * scaleloom::roundUp(records, countWays(tile))) *
            problem.countInstructions(tile[0]) +
        double(tile[0] * divideCeil(records, 4) * problem.pieces) *
            perConversion;
    // Activations come from L2, which is about twice as fast as the memory.
    const int64_t left =
        tile[0] * getDeviceBytes(problem.lhs.element, device::kRecordColumns);
    const double bytes =
        double(records) *
        (double(strips * problem.layout.getRecordBytes()) + double(left) / 2);
    return std::max(instructions / instructionsPerCycle,
                    bytes * getCyclesPerByte(target));
  }

  StringLiteral entry;
  int64_t minColumns;
};
} // namespace

const DeviceKernel &sl::getSmallMMmaKernel() {
  static const SmallMMmaKernel kernel("small_m_mma_dot", "slSmallMMmaDot",
                                      device::kStripRows);
  return kernel;
}

const DeviceKernel &sl::getSmallMFp4Kernel() {
  static const SmallMMmaKernel kernel("small_m_fp4_dot", "slSmallMFp4Dot",
                                      /*minColumns=*/128);
  return kernel;
}
