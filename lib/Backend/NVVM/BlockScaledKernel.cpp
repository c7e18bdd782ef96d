//===- BlockScaledKernel.cpp - A dot on block-scaled MMAs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockScaledKernel.h"
#include "abi/Launch.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::LaunchOp;

static constexpr int64_t kMaxBlockScaledSplits = 16;

int BlockScaledKernel::getMmaBits(LaunchOp launch) {
  auto isFp4 = [&](int input) {
    return getFormat(launch.getInputTypes()[input]).element ==
           ElementType::E2M1;
  };
  return isFp4(0) && isFp4(1) ? 4 : 8;
}

int64_t BlockScaledKernel::countScaleBytes(LaunchOp launch, int64_t bytes) {
  const Format format = getFormat(launch.getInputTypes().front());
  return bytes * 8 / getMmaBits(launch) / format.levels[0].columns;
}

ArrayRef<int64_t> BlockScaledKernel::getRowSteps() const {
  static constexpr int64_t steps[] = {32, 64, 128, 256, 512};
  return steps;
}

LogicalResult BlockScaledKernel::verify(LaunchOp launch,
                                        const Target &target) const {
  if (failed(verifyForm(launch, {kAcc, kSplits})) ||
      failed(verifyDot(launch, target, launch.getInputTypes(),
                       launch.getOutputTypes().front())))
    return failure();
  const int64_t splits = kernel::Config(launch).getCount(kSplits.name);
  if (splits <= 1 || chooseVariant(launch, target) ||
      (launch.getTile() && findTileFault(launch, *launch.getTile())))
    return success();
  return launch.emitOpError("cannot split K ")
         << splits << " ways: it takes up to " << kMaxBlockScaledSplits
         << " parts of at least one stage, for up to "
         << scaleloom::plan::DeviceStatus::kCounters
         << " tiles of up to 128 rows";
}

namespace {
/// A dot's sizes, for the cost model.
struct BlockScaledProblem {
  /// A call with no bound on its rows is taken to have this many.
  static constexpr int64_t kTypicalRows = 4096;

  BlockScaledProblem(LaunchOp launch, int64_t maxExtent, int mmaBits) {
    const Type lhs = launch.getInputTypes()[0],
               result = launch.getOutputTypes()[0];
    SmallVector<int64_t> shape = getLargestSums(launch, maxExtent);
    columns = shape.pop_back_val();
    maxRows = shape.pop_back_val();
    batch = llvm::product_of(shape);
    rows = ShapedType::isDynamic(getShape(result).end()[-2])
               ? std::min(maxRows, kTypicalRows)
               : maxRows;
    rowBytes = getShape(lhs).back() * mmaBits / 8;
    resultBytes = getDeviceBytes(getFormat(result).element, 1);
  }

  double countTiles(int64_t height, ArrayRef<int64_t> tile) const {
    return double(batch) * double(scaleloom::divideCeil(height, tile[0])) *
           double(scaleloom::divideCeil(columns, tile[1]));
  }

  /// The right operand is read again for each band of rows that fits a quarter
  /// of L2, unless it stays there too.
  double countMemoryBytes(int64_t bytesPerRow, const Target &target) const {
    const double left = double(rows) * double(bytesPerRow),
                 right = double(columns) * double(bytesPerRow),
                 bands = right < target.cacheBytes / 2.0
                             ? 1
                             : std::ceil(left / (target.cacheBytes / 4.0));
    return double(batch) * (left + right * bands +
                            double(rows) * double(columns * resultBytes));
  }

  int64_t batch, rows, maxRows, columns, rowBytes, resultBytes;
};
} // namespace

/// In microseconds. `waves` is the number of rounds in which the blocks run,
/// `stages` is the number of pipeline stages in all of K, and `memory` is the
/// time that the memory traffic alone would take.
static double estimateTime(const BlockScaledKernel::TileCost &cost,
                           double waves, int64_t stages, int64_t splits,
                           double memory) {
  // Assumed, in microseconds: starting a block and filling its stages, an
  // atomic with its fences, and a load from L2.
  constexpr double startup = 2, handoff = 1, roundTrip = 0.35;
  // Memory traffic and computation overlap, except for this fraction of the
  // shorter one.
  constexpr double exposed = 0.25;
  const double loop =
                   double(scaleloom::divideCeil(stages, splits)) * cost.stage,
               finish = cost.epilogue + (splits > 1 ? handoff : 0),
               laterWave = cost.hidesEpilogue ? std::max(loop, finish)
                                              : startup / 2 + loop + finish,
               busy = loop + (waves - 1) * laterWave,
               adding = cost.epilogue +
                        roundTrip * double(cost.roundTrips *
                                           scaleloom::divideCeil(splits, 4));
  return startup + std::max(busy, memory) + exposed * std::min(busy, memory) +
         finish + (splits > 1 ? adding : 0);
}

SmallVector<Variant> BlockScaledKernel::getVariants(LaunchOp launch,
                                                    const Target &target,
                                                    int64_t maxExtent) const {
  // The model's rates are assumed. So a variant that leaves much of the chip
  // idle, pads the rows to twice their number or has too few stages must win by
  // this factor.
  constexpr double doubt = 1.35, minFill = 0.85;
  constexpr int64_t maxSize = 256;

  const BlockScaledProblem problem(launch, maxExtent, getMmaBits(launch));
  const double memory =
      problem.countMemoryBytes(problem.rowBytes +
                                   countScaleBytes(launch, problem.rowBytes),
                               target) /
      target.bytesPerMicrosecond;
  SmallVector<std::pair<double, Variant>, 0> ranked;
  auto addVariants = [&](int64_t rows, int64_t columns) {
    const TileCost cost = getCost(launch, target, rows, columns);
    const int64_t stages =
        scaleloom::divideCeil(problem.rowBytes, cost.rowBytes);
    const bool canSplit =
        cost.blocks == 1 &&
        problem.countTiles(problem.maxRows, {rows, columns}) <=
            scaleloom::plan::DeviceStatus::kCounters;
    const int64_t maxSplits =
        std::clamp<int64_t>(stages, 1, canSplit ? kMaxBlockScaledSplits : 1);
    for (int64_t splits = 1; splits <= maxSplits; ++splits) {
      const double load = problem.countTiles(problem.rows, {rows, columns}) *
                          double(splits * cost.blocks) / target.multiprocessors,
                   time = estimateTime(cost, std::ceil(load), stages, splits,
                                       memory),
                   idle = load < minFill * std::ceil(load) ? doubt : 1,
                   wasteful =
                       rows >= 2 * problem.rows || cost.isShallow ? doubt : 1;
      ranked.push_back(
          {time * idle * wasteful, {{rows, columns}, splits, time}});
    }
  };
  for (int64_t rows = kColumnStep; rows <= maxSize; rows *= 2)
    for (int64_t columns = kColumnStep; columns <= maxSize;
         columns += kColumnStep)
      if (!findTileFault(launch, {rows, columns}))
        addVariants(rows, columns);
  // Among equals, the fewest splits and then the largest tile.
  llvm::sort(ranked, [](const auto &a, const auto &b) {
    return std::tie(a.first, a.second.splits, b.second.tile) <
           std::tie(b.first, b.second.splits, a.second.tile);
  });
  return llvm::to_vector_of<Variant>(llvm::make_second_range(ranked));
}
