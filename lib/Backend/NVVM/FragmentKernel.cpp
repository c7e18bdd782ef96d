//===- FragmentKernel.cpp - Ranks the variants of fragment dots -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The cost model's rates are counted from the machine code, published or
// assumed. None has been fitted to a chip.
//
//===----------------------------------------------------------------------===//

#include "FragmentKernel.h"
#include "../GPU/Prologues.h"
#include "scaleloom/Backend/GPU/Rules.h"
#include "scaleloom/Target/ModuleTarget.h"

using namespace mlir;
using namespace mlir::sl;
using kernel::Config;
using kernel::LaunchOp;
using scaleloom::divideCeil;
using scaleloom::FragmentLayout;

static_assert(FragmentLayout::kRows == device::kStripRows &&
              FragmentLayout::kColumns == device::kRecordColumns);

static constexpr double kFragmentCyclesPerMicrosecond = 1900;

FragmentProblem::FragmentProblem(LaunchOp launch, int64_t maxExtent)
    : lhs(getFormat(launch.getInputTypes()[0])),
      rhs(getFormat(launch.getInputTypes()[1])),
      mma(cast<ScaledType>(launch.getInputTypes()[1])
              .getFragments()
              .value_or(scaleloom::MmaType::BF16)),
      layout(rhs, mma),
      records(divideCeil(getShape(launch.getInputTypes()[1]).back(),
                         FragmentLayout::kColumns)),
      pieces(multipliesIntegers() ? 1 : rules::countBf16Pieces(lhs)),
      prologueBytes(getPrologueBytes(launch)) {
  SmallVector<int64_t> shape = getLargestSums(launch, maxExtent);
  columns = shape.pop_back_val();
  rows = shape.pop_back_val();
  batch = llvm::product_of(shape);
}

double FragmentProblem::countInstructions(int64_t tileRows) const {
  // For each of a record's 16 steps of a tile, and each eight rows.
  constexpr double steps = 16, perLevel = 2;
  const double decode = (multipliesIntegers() ? 4 : 14) +
                        perLevel * double(rhs.getNumInnerLevels()),
               multiply = multipliesIntegers() ? 0.6 : 1.25 * double(pieces),
               scale = !scalesBlocks()        ? 0
                       : multipliesIntegers() ? 4
                                              : 2;
  return steps *
         (decode + double(divideCeil(tileRows, 8)) *
                       (multiply + scale * (rhs.hasOffset() ? 1.5 : 1)));
}

double FragmentKernel::getCyclesPerByte(const Target &target) {
  return kFragmentCyclesPerMicrosecond * target.multiprocessors /
         target.bytesPerMicrosecond;
}

FragmentKernel::Footprint
FragmentKernel::getFootprint(LaunchOp launch, ArrayRef<int64_t> tile) const {
  return getFootprint(FragmentProblem(launch, 1), tile,
                      *getModuleTarget(launch));
}

LogicalResult FragmentKernel::verifyFragmentDot(LaunchOp launch,
                                                const Target &target,
                                                TypeRange inputs) {
  if (failed(
          verifyDot(launch, target, inputs, launch.getOutputTypes().front())))
    return failure();
  const int64_t records = FragmentProblem(launch, 1).records;
  if (Config(launch).getCount(kSplits.name) > records)
    return launch.emitOpError("can split this K ")
           << records << " ways at most";
  return success();
}

SmallVector<Variant> FragmentKernel::getVariants(LaunchOp launch,
                                                 const Target &target,
                                                 int64_t maxExtent) const {
  constexpr int64_t maxSplits = 32, maxWaves = 4;
  // In microseconds: a launch, the first loads of a block, and synchronizing
  // with the other blocks of a split tile.
  constexpr double perLaunch = 1.5, perBlock = 0.5, perMeeting = 1;
  // Storing and loading one partial sum, at 32 bytes a cycle.
  constexpr double cyclesPerPartial = 4.0 / 32;
  // The estimates are rough, so a variant that fills less of the chip than this
  // has its work counted twice. It then wins only where fixed costs dominate.
  constexpr double leastFill = 0.85;

  const FragmentProblem problem(launch, maxExtent);
  const int64_t pinned = Config(launch).getCount(kSplits.name),
                chip = target.multiprocessors;
  SmallVector<Tile> tiles = listTiles(problem);
  if (launch.getTile() && !llvm::is_contained(tiles, Tile(*launch.getTile())))
    tiles.emplace_back(*launch.getTile());

  SmallVector<std::pair<double, Variant>> ranked;
  for (const Tile &tile : tiles) {
    if (getFootprint(problem, tile, target).sharedBytes > target.sharedBytes)
      continue;
    const int64_t count = problem.batch * divideCeil(problem.rows, tile[0]) *
                          divideCeil(problem.columns, tile[1]);
    for (int64_t splits = 1; splits <= std::max(maxSplits, pinned); ++splits) {
      if (splits != 1 && splits != pinned &&
          (problem.records < splits || count > maxWaves * chip))
        continue;
      const int64_t waves = divideCeil(count * splits, chip);
      const double partials =
                       splits == 1
                           ? 0
                           : double(tile[0] * tile[1] * (waves + splits)),
                   cycles =
                       double(waves) *
                           estimateCycles(problem, tile,
                                          divideCeil(problem.records, splits),
                                          target) +
                       partials * cyclesPerPartial,
                   fill = double(count * splits) / double(waves * chip);
      const double microseconds = perLaunch + perBlock * double(waves) +
                                  (splits > 1 ? perMeeting : 0) +
                                  cycles / kFragmentCyclesPerMicrosecond;
      ranked.push_back(
          {microseconds +
               (fill < leastFill ? cycles / kFragmentCyclesPerMicrosecond : 0),
           {tile, splits, microseconds}});
    }
  }
  llvm::sort(ranked, [](const auto &a, const auto &b) {
    return std::tie(a.first, a.second.splits, a.second.tile) <
           std::tie(b.first, b.second.splits, b.second.tile);
  });
  return llvm::to_vector(llvm::make_second_range(ranked));
}
