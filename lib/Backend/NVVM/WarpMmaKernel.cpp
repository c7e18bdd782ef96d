//===- WarpMmaKernel.cpp - Consumer Blackwell's dot -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockScaledKernel.h"
#include "Kernels.h"
#include "device/MmaConfig.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

namespace {
class WarpMmaKernel final : public BlockScaledKernel {
public:
  WarpMmaKernel() : BlockScaledKernel("warp_mma_dot") {}

  std::optional<std::string>
  findTileFault(LaunchOp, ArrayRef<int64_t> tile) const override {
    if (tile.size() == 2 && llvm::is_contained({16, 32, 64, 128}, tile[0]) &&
        tile[1] >= 32 && tile[1] <= device::kMmaTile &&
        tile[1] % kColumnStep == 0 &&
        tile[0] % (int64_t(16) *
                   device::countWarpsDown(int(tile[0]), int(tile[1]))) ==
            0)
      return std::nullopt;
    return "it takes 16, 32, 64 or 128 rows by 32 to 128 columns; those go in "
           "steps of 16, or of 32 "
           "for 32 rows and of 64 for 16";
  }

  Geometry getGeometry(LaunchOp launch, ArrayRef<int64_t> tile) const override {
    return {
        coverResult(launch, tile), device::warp_mma::kThreads,
        std::max(device::warp_mma::kStages *
                     device::warp_mma::getStageBytes(int(tile[0] + tile[1])),
                 int(tile[0]) * device::kStagedStride * 4)};
  }

  Specialization specialize(LaunchOp launch,
                            const Target &target) const override {
    return specializeDot(launch, target, "slWarpMmaDot").result;
  }

private:
  TileCost getCost(LaunchOp launch, const Target &, int64_t rows,
                   int64_t columns) const override {
    constexpr int rowBytes = device::warp_mma::kRowBytes,
                  threads = device::warp_mma::kThreads;
    // Assumed for an RTX 5090's multiprocessor: clocks in a microsecond, the
    // sums that get a stage's products in a clock, bytes from L2 in a clock,
    // and the clocks that a load from memory takes.
    constexpr double clocks = 2400, sums = 16, l2Bytes = 32, latency = 1500;
    // The barrier and the first ldmatrix of a stage hide behind no MMA.
    constexpr double gap = 100;
    const double mmas = double(rows * columns) / sums + gap,
                 loads =
                     double((rows + columns) *
                            (rowBytes + countScaleBytes(launch, rowBytes))) /
                     l2Bytes;
    return {.blocks = 1,
            .rowBytes = rowBytes,
            .stage = std::max({mmas, loads,
                               latency / (device::warp_mma::kStages - 1)}) /
                     clocks,
            .epilogue = double(rows * columns) / sums / clocks,
            .hidesEpilogue = false,
            .roundTrips = scaleloom::divideCeil(rows, threads / (columns / 8))};
  }
};
} // namespace

const DeviceKernel &sl::getWarpMmaKernel() {
  static const WarpMmaKernel kernel;
  return kernel;
}
