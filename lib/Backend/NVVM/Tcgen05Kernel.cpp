//===- Tcgen05Kernel.cpp - Datacenter Blackwell's dot ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockScaledKernel.h"
#include "Kernels.h"
#include "device/Tcgen05Config.h"
#include "scaleloom/Target/ModuleTarget.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

namespace {
class Tcgen05Kernel final : public BlockScaledKernel {
public:
  Tcgen05Kernel() : BlockScaledKernel("tcgen05_dot") {}

  bool readsSortedRows() const override { return true; }

  std::optional<std::string>
  findTileFault(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    if (launch.getRagged() && !tile.empty() && tile[0] > kLanes)
      return "a ragged dot pads each group's scales to 128 rows, and so takes "
             "no more";
    if (tile.size() == 2 && tile[1] >= 32 && tile[1] % kColumnStep == 0 &&
        (llvm::is_contained({16, 32, 64}, tile[0])
             ? tile[1] <= kLanes
             : (tile[0] == kLanes ||
                (tile[0] == 2 * kLanes && tile[1] % 32 == 0)) &&
                   (tile[1] <= 224 || tile[1] == 256)))
      return std::nullopt;
    return "it takes 16, 32 or 64 rows by 32 to 128 columns, and 128 or 256 "
           "rows by 32 to 224 or 256 "
           "columns; those go in steps of 16, or of 32 for 256 rows";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    const Target target = *getModuleTarget(launch);
    const device::Tcgen05Config config =
        layOut(launch, tile[0], tile[1], target.sharedBytes);
    const kernel::GridAttr tiles = coverResult(launch, tile, config.blocks);
    return {
        kernel::GridAttr::get(
            launch.getContext(), tiles.getShape(), tiles.getTile(),
            int64_t(target.multiprocessors / config.blocks) * config.blocks),
        device::tcgen05::kThreads,
        config.control + device::tcgen05::getControlBytes(config.stages)};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    const ArrayRef<int64_t> tile = launch.getTileAttr();
    device::Tcgen05Config config =
        layOut(launch, tile[0], tile[1], target.sharedBytes);
    config.namesBlocks = target.ptxVersion >= 88;
    Specializer dot = specializeDot(launch, target, "slTcgen05Dot");
    dot.define("Tcgen05Config", config);
    dot.result.cluster = config.blocks;
    for (auto [input, rows] :
         {std::pair(config.isSwapped, config.a.rows),
          std::pair(1 - config.isSwapped, config.b.rows)}) {
      const Type type = launch.getInputTypes()[input];
      SmallVector<int64_t> bytes(getShape(type));
      bytes.back() = bytes.back() * getMmaBits(launch) / 8;
      dot.result.tensorMaps.push_back(
          {dot.getInput(input).firstBuffer, bytes, rows,
           getBitWidth(getFormat(type).element) * 8 / getMmaBits(launch)});
    }
    return dot.result;
  }

private:
  static constexpr int kLanes = device::tcgen05::kLanes,
                       kRowBytes = device::tcgen05::kRowBytes;

  /// Swizzled scales come in groups of 128 rows. A tile may start within a
  /// group, so its scales can span one more.
  static device::Tcgen05Config::Side describeSide(int rows, int scaleRows) {
    const int lastOffset = kLanes - std::gcd(scaleRows, kLanes);
    return {rows, scaleRows,
            int(scaleloom::divideCeil(lastOffset + scaleRows, kLanes)), 0, 0};
  }

  /// Lays out shared memory, with as many stages as fit in `sharedBytes`.
  static device::Tcgen05Config layOut(LaunchOp launch, int64_t rows,
                                      int64_t columns, int64_t sharedBytes) {
    namespace tcgen05 = device::tcgen05;
    device::Tcgen05Config config = {};
    config.isSwapped = rows < kLanes;
    config.blocks = rows > kLanes ? 2 : 1;
    const int height = config.isSwapped ? int(columns) : kLanes,
              width = int(config.isSwapped ? rows : columns),
              groupBytes = kLanes * int(countScaleBytes(launch, kRowBytes));
    config.a = describeSide(height, height);
    config.b = describeSide(width / config.blocks, width);
    config.b.codes = kLanes * kRowBytes;
    config.a.scales = config.b.codes + config.b.rows * kRowBytes;
    config.b.scales = config.a.scales + config.a.scaleGroups * groupBytes;
    // The swizzle repeats after eight rows.
    config.stageBytes = int(
        scaleloom::roundUp(config.b.scales + config.b.scaleGroups * groupBytes,
                           int64_t(8) * kRowBytes));

    const int stagedBytes =
        config.isSwapped ? width * tcgen05::kStagedStride * 4 : 0;
    config.stages = tcgen05::kMaxStages;
    while (config.stages > 1 &&
           config.stages * config.stageBytes + stagedBytes +
                   tcgen05::getControlBytes(config.stages) >
               sharedBytes)
      --config.stages;
    config.stagedSums = config.stages * config.stageBytes;
    config.control = config.stagedSums + stagedBytes;
    return config;
  }

  TileCost getCost(LaunchOp launch, const Target &target, int64_t rows,
                   int64_t columns) const override {
    // Assumed for a B200's multiprocessor: clocks in a microsecond, bytes from
    // L2 in a clock, and the clocks that a load from memory takes.
    constexpr double clocks = 1900, l2Bytes = 64, latency = 1500;
    constexpr int wantedStages = 5;
    const device::Tcgen05Config config =
        layOut(launch, rows, columns, target.sharedBytes);
    // Each step takes a clock for two columns of the sums.
    const double mmas = device::tcgen05::kSteps * config.b.scaleRows / 2.0;
    const int64_t codeBytes =
                      int64_t(config.a.rows + config.b.rows) * kRowBytes,
                  groupBytes = kLanes * countScaleBytes(launch, kRowBytes),
                  scaleBytes =
                      config.a.scaleGroups * groupBytes +
                      config.b.scaleGroups * groupBytes / config.blocks;
    const double loads = double(codeBytes + scaleBytes) / l2Bytes;
    // A thread takes about 6 clocks for a result, or 12 through shared memory.
    return {
        .blocks = config.blocks,
        .rowBytes = kRowBytes,
        .stage =
            std::max({mmas, loads, latency / (config.stages - 1)}) / clocks,
        .epilogue = (config.isSwapped ? 12 : 6) * config.b.scaleRows / clocks,
        .hidesEpilogue = true,
        .roundTrips = config.isSwapped
                          ? scaleloom::divideCeil(rows, kLanes / (columns / 8))
                          : columns / (columns % 32 == 0 ? 32 : 16),
        .isShallow = config.stages < wantedStages};
  }
};
} // namespace

const DeviceKernel &sl::getTcgen05Kernel() {
  static const Tcgen05Kernel kernel;
  return kernel;
}
