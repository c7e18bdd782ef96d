//===- TiledFragmentKernel.cpp - Many rows, by fragments ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "../GPU/Groups.h"
#include "FragmentKernel.h"
#include "Kernels.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;
using scaleloom::divideCeil;

/// The operations of a multiprocessor's mma.sync in a cycle, on bf16 or on
/// int8.
static double getWarpMmaRate(const Target &target, bool isInteger) {
  // Consumer chips halve their rate for sums in f32.
  if (target.has(feature::kBlockScaledWarpMma))
    return isInteger ? 2048 : 512;
  return isInteger ? 5000 : 2500;
}

namespace {
/// A dot of many rows by weights in fragments. If the activations must be split
/// into bf16 pieces, those are one more input, before the epilogue's operands.
/// A ragged dot always has that input: the pieces or the codes, sorted by
/// group.
class TiledFragmentKernel final : public FragmentKernel {
public:
  TiledFragmentKernel(StringLiteral name, bool usesWarpGroups)
      : FragmentKernel(name), usesWarpGroups(usesWarpGroups) {}

  LogicalResult verify(LaunchOp launch, const Target &target) const override {
    if (failed(verifyForm(launch, {kAcc, kSplits})))
      return failure();
    SmallVector<Type> inputs = launch.getInputTypes();
    const size_t own = kernel::countDotOperands(launch);
    const Type copy = inputs.size() > own ? inputs[own] : Type();
    if (RankedTensorType wanted = getCopyType(launch)) {
      if (launch.getRagged() ? !holdsSortedRows(copy, wanted) : copy != wanted)
        return launch.emitOpError("needs, as its ")
               << (launch.getRagged() ? "input after the groups and any bias"
                                      : "third input")
               << ", the " << wanted << " that @"
               << (launch.getRagged() ? "sort_to_bf16 or @sort_codes"
                                      : "split_to_bf16")
               << " makes of its first";
      inputs.erase(inputs.begin() + own);
    }
    return verifyFragmentDot(launch, target, inputs);
  }

  void prepareInputs(OpBuilder &builder, DotOp dot,
                     SmallVectorImpl<Value> &inputs) const override {
    if (getPiecesType(inputs[0].getType(), inputs[1].getType()))
      inputs.insert(inputs.begin() + 2, splitToBf16(builder, dot));
  }

  Value prepareRaggedInput(OpBuilder &builder, RaggedDotOp dot,
                           ValueRange table) const override {
    const Type lhs = dot.getLhs().getType(),
               pieces = getPiecesType(lhs, dot.getRhs().getType());
    return launchSort(builder, dot, table,
                      pieces ? "sort_to_bf16" : "sort_codes",
                      getSortedType(dot, table[1].getType(),
                                    pieces ? pieces : getCodesType(lhs)));
  }

  ArrayRef<int64_t> getRowSteps() const override {
    static constexpr int64_t steps[] = {64, 512};
    return steps;
  }

  Tile chooseTile(LaunchOp, int64_t) const override { return {32, 128}; }

  std::optional<std::string>
  findTileFault(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    const ArrayRef<int64_t> heights = getHeights(FragmentProblem(launch, 1));
    if (tile.size() == 2 && llvm::is_contained(heights, tile[0]) &&
        llvm::is_contained(kWidths, tile[1]))
      return std::nullopt;
    return "it takes a power of two from " + std::to_string(heights.back()) +
           " to " + std::to_string(heights.front()) +
           " rows of this dot, and 128 or 256 columns";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {coverResult(launch, tile),
            tile[1] / device::kStripRows * device::kWarpSize +
                device::fragment_dot::kLoadThreads,
            getFootprint(launch, tile).sharedBytes};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const SmallVector<Type> inputs = launch.getInputTypes();
    const size_t left =
        getCopyType(launch) ? kernel::countDotOperands(launch) : 0;
    const ArrayRef<int64_t> tile = launch.getTileAttr();
    Specializer dot = specializeDot(launch, target, "slFragmentDot",
                                    /*ownInputs=*/left ? 1 : 0);
    dot.define("FragmentDotConfig", getFootprint(launch, tile).config);
    SmallVector<int64_t> bytes(getShape(inputs[left]));
    bytes.back() =
        getDeviceBytes(getFormat(inputs[left]).element, bytes.back());
    dot.result.tensorMaps.push_back(
        {dot.getInput(left).firstBuffer, bytes, int(tile[0])});
    dot.result.waitsItself = !launch.getRagged();
    return dot.result;
  }

private:
  static constexpr int64_t kHeights[] = {128, 64, 32, 16},
                           kWidths[] = {256, 128};

  using FragmentKernel::getFootprint;

  /// What TMA reads in the place of the left operand. Null if it reads that.
  static RankedTensorType getCopyType(LaunchOp launch) {
    const SmallVector<Type> inputs = launch.getInputTypes();
    const RankedTensorType pieces = getPiecesType(inputs[0], inputs[1]);
    if (!launch.getRagged() || getShape(inputs[0]).empty())
      return pieces;
    return getSortedType(launch, inputs[3],
                         pieces ? pieces : getCodesType(inputs[0]));
  }

  /// The tile heights that this dot can use. Scaling each block's sums takes
  /// registers, which rules out 128 rows, and also 64 if there are several
  /// pieces. wgmma has no tile of 16 rows.
  ArrayRef<int64_t> getHeights(const FragmentProblem &problem) const {
    return ArrayRef(kHeights)
        .drop_front(problem.scalesBlocks() ? 1 + (problem.pieces > 1) : 0)
        .drop_back(usesWarpGroups);
  }

  SmallVector<Tile> listTiles(const FragmentProblem &problem) const override {
    SmallVector<Tile> tiles;
    for (int64_t rows : getHeights(problem))
      if (rows < 2 * problem.rows || rows == getHeights(problem).back())
        for (int64_t columns : kWidths)
          tiles.push_back({rows, columns});
    return tiles;
  }

  Footprint getFootprint(const FragmentProblem &problem, ArrayRef<int64_t> tile,
                         const Target &target) const override {
    // TMA's swizzle repeats every 1,024 bytes, so a stage starts at a multiple.
    constexpr int64_t alignment = 1024, minStages = 2, maxStages = 8,
                      barriersBytes = 2 * maxStages * 8;
    const bool isInteger = problem.multipliesIntegers();
    const int64_t left = tile[0] * device::kRecordColumns *
                         (isInteger ? 1 : 2 * problem.pieces),
                  scales = isInteger && problem.lhs.variesAlongK()
                               ? tile[0] * device::kMaxLeftScales * 4
                               : 0,
                  stage = scaleloom::roundUp(
                      left + scales +
                          tile[1] / device::kStripRows *
                              problem.layout.getRecordBytes(),
                      alignment),
                  stages = std::clamp(
                      std::min((target.sharedBytes - barriersBytes) / stage,
                               problem.records),
                      minStages, maxStages),
                  end = std::max(stages * stage,
                                 tile[0] * device::getSumsStride(int(tile[1])) *
                                     4);
    return {{int32_t(stages), int32_t(stage), int32_t(left), int32_t(end),
             /*prologueStart=*/0, /*hasFixedWeights=*/false, usesWarpGroups,
             /*stackedPieces=*/1},
            end + barriersBytes};
  }

  double estimateCycles(const FragmentProblem &problem, ArrayRef<int64_t> tile,
                        int64_t records, const Target &target) const override {
    constexpr double warpGroupRate = 4096, cacheBytesPerCycle = 40,
                     cyclesPerResult = 0.08;
    const device::FragmentDotConfig config =
        getFootprint(problem, tile, target).config;
    const int64_t strips = tile[1] / device::kStripRows;
    const double operations =
        double(2 * tile[0] * tile[1] * device::kRecordColumns * problem.pieces);
    // A scheduler with one warp idles on its latencies.
    const double instructionsPerCycle = strips > 4 ? 3 : 2;
    const double perRecord = std::max(
        {operations /
             (usesWarpGroups
                  ? warpGroupRate
                  : getWarpMmaRate(target, problem.multipliesIntegers())),
         double(strips) *
             problem.countInstructions(usesWarpGroups ? 0 : tile[0]) /
             instructionsPerCycle,
         config.stageBytes / cacheBytesPerCycle,
         // The tiles down a column share their weights through L2.
         double(strips * problem.layout.getRecordBytes()) *
             getCyclesPerByte(target) /
             double(divideCeil(problem.rows, tile[0]))});
    // With few stages, loads are not wholly hidden.
    const double stalls = config.stages >= 4   ? 1
                          : config.stages == 3 ? 1.05
                                               : 1.3;
    return double(records) * perRecord * stalls +
           double(tile[0] * tile[1]) * cyclesPerResult;
  }

  bool usesWarpGroups;
};
} // namespace

const DeviceKernel &sl::getWgmmaFragmentKernel() {
  static const TiledFragmentKernel kernel("wgmma_fragment_dot",
                                          /*usesWarpGroups=*/true);
  return kernel;
}

const DeviceKernel &sl::getMmaFragmentKernel() {
  static const TiledFragmentKernel kernel("mma_fragment_dot",
                                          /*usesWarpGroups=*/false);
  return kernel;
}
