//===- FragmentDot.cpp - Many rows, by weights in fragments ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One warp group feeds a ring of stages: the activations by TMA, and a record
// of each strip of weights by a bulk copy. Each of the other warps decodes one
// strip in its registers, and multiplies it by all of the tile's rows. So a
// weight is decoded once for each tile, and never passes through shared memory
// decoded.
//
// A stage has boxes of 128 bytes of each row of activations, then the records,
// and then any scales of int8 activations. Its barrier `full` completes when it
// has been written, and `empty` when each warp has read it.
//
//===----------------------------------------------------------------------===//

#include "Async.h"
#include "WarpGroupMultiplier.h"
#include "WarpMultiplier.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::fragment_dot;

static constexpr uint32_t kBoxRowBytes = 128, kMultiplyBarrier = 1;

static uint32_t countMultiplyWarps() { return dot.tileColumns / kStripRows; }
static uint32_t getBoxBytes() { return dot.tileRows * kBoxRowBytes; }
static uint32_t countLeftScales() {
  return getLeftBlock() ? kRecordColumns / getLeftBlock() : 0;
}

namespace {
struct Stage {
  explicit Stage(uint32_t index)
      : start(getSharedBase() + index * fragmentDot.stageBytes),
        full(getSharedBase() + fragmentDot.barriersStart +
             2 * index * kBarrierBytes),
        empty(full + kBarrierBytes) {}

  uint32_t locateRecord(uint32_t strip) const {
    return start + fragmentDot.leftBytes +
           strip * dot.rhs.fragments.recordBytes;
  }
  uint32_t locateRowScales(uint32_t row) const {
    return locateRecord(countMultiplyWarps()) + row * countLeftScales() * 4;
  }

  // For a WarpMultiplier. TMA's swizzle moves each 16 bytes of a row by an XOR
  // with the row's number.
  uint32_t locateChunk(int group, int piece, int chunk) const {
    const uint32_t row = getLane() % kGroupRows,
                   unit = chunk % 2 * 4 + getLane() / kGroupRows;
    return makeOpaque(start + row * kBoxRowBytes + (unit ^ row) * 16) +
           (2 * piece + chunk / 2) * getBoxBytes() +
           group * kGroupRows * kBoxRowBytes;
  }
  uint32_t locateScales(int group, int row) const {
    return makeOpaque(locateRowScales(getLane() % 4 * 2)) +
           (group * kGroupRows + row) * countLeftScales() * 4;
  }

  // For a WarpGroupMultiplier.
  uint32_t locateStep(int piece, int step) const {
    return start + (2 * piece + step / 4) * getBoxBytes() + step % 4 * 32;
  }

  uint32_t start, full, empty;
};
} // namespace

static void copyStage(const DotTile &tile, const Stage &stage,
                      uint32_t record) {
  const uint32_t boxes = fragmentDot.leftBytes / getBoxBytes(),
                 bytes = dot.rhs.fragments.recordBytes;
  // TMA cannot gather, so a ragged dot has a copy of its rows in order.
  const uint32_t first =
      tile.firstRow + (isRagged() ? tile.lhs.group.first : 0);
  arriveExpecting(stage.full,
                  fragmentDot.leftBytes + countMultiplyWarps() * bytes);
  SL_UNROLL
  for (uint32_t box = 0; box < boxes; ++box)
    copyBox(stage.start + box * getBoxBytes(), tile.arguments.tensorMaps[0],
            (record * boxes + box) * kBoxRowBytes, first,
            isRagged() ? 0 : tile.matrix, stage.full);
  SL_NO_UNROLL
  for (uint32_t strip = 0; strip < countMultiplyWarps(); ++strip)
    copyBytes(
        stage.locateRecord(strip),
        getStrip(tile, strip).getRecord(uint64_t(record) * kRecordColumns),
        bytes, stage.full);
}

/// A row's scales are too few and too far apart for TMA, so each thread carries
/// those of one row.
static void loadStages(const DotTile &tile, uint32_t thread) {
  const RecordRange range(tile);
  RingCursor cursor;
  SL_NO_UNROLL
  for (uint32_t record = range.begin; record < range.end; ++record) {
    const Stage stage(cursor.stage);
    float scales[kMaxLeftScales];
    SL_UNROLL
    for (uint32_t at = 0; at < countLeftScales(); ++at) {
      const uint64_t k =
          uint64_t(record) * kRecordColumns + uint64_t(at) * getLeftBlock();
      scales[at] = int(thread) < dot.tileRows && tile.contains(thread, 0) &&
                           k < tile.lhs.columns
                       ? tile.lhs.getScale(0, tile.getLeft(thread), k)
                       : 0;
    }
    waitForPhase(stage.empty, cursor.parity ^ 1);
    if (thread < kWarpSize && electOne())
      copyStage(tile, stage, record);
    SL_UNROLL
    for (uint32_t at = 0; at < countLeftScales(); ++at)
      if (int(thread) < dot.tileRows)
        atShared<float>(stage.locateRowScales(thread) + at * 4) = scales[at];
    if (countLeftScales())
      arrive(stage.full);
    cursor.advance(fragmentDot.stages);
  }
}

static void multiplyStages(const RecordRange &range, uint32_t strip,
                           WarpMultiplier<16> &multiplier) {
  RingCursor cursor;
  SL_NO_UNROLL
  for (uint32_t record = range.begin; record < range.end; ++record) {
    const Stage stage(cursor.stage);
    waitForPhase(stage.full, cursor.parity);
    multiplier.multiply(stage.locateRecord(strip), stage);
    finishReading();
    arriveOnce(stage.empty);
    cursor.advance(fragmentDot.stages);
  }
}

/// A stage is released during the next one, when its last wgmma has finished.
/// Every load from the stage fed a wgmma, so no `finishReading` is needed.
static void multiplyStages(const RecordRange &range, uint32_t strip,
                           WarpGroupMultiplier &multiplier) {
  RingCursor cursor;
  uint32_t previous = 0, record = range.begin;
  // If the loop could be skipped, ptxas would run its wgmmas one by one.
  SL_NO_UNROLL
  do {
    const Stage stage(cursor.stage);
    waitForPhase(stage.full, cursor.parity);
    multiplier.multiply(stage.locateRecord(strip), stage,
                        [&] { arriveOnce(previous, record > range.begin); });
    previous = stage.empty;
    cursor.advance(fragmentDot.stages);
  } while (++record < range.end);
  multiplier.wait();
}

template <typename Multiplier>
static void computeTile(const DotTile &tile, uint32_t strip) {
  const uint32_t threads = countMultiplyWarps() * kWarpSize;
  auto syncOr = [=](bool vote) {
    return syncSomeOr(kMultiplyBarrier, threads, vote);
  };
  Multiplier multiplier;
  multiplyStages(RecordRange(tile), strip, multiplier);
  syncOr(false);
  multiplier.stageStrip(tile, strip, /*way=*/0);
  syncOr(false);
  finishTile(
      tile, getThread(), threads, syncOr,
      [](uint32_t row, uint32_t column) {
        return loadStagedRun(/*ways=*/1, row, column);
      },
      tile.lhs);
}

extern "C" void slFragmentDot(const Arguments &arguments) {
  const DotTile tile(arguments);
  if (tile.isIdle())
    return;
  if (getThread() == 0) {
    SL_UNROLL
    for (int index = 0; index < fragmentDot.stages; ++index) {
      initBarrier(Stage(index).full, countLeftScales() ? 1 + kLoadThreads : 1);
      initBarrier(Stage(index).empty, countMultiplyWarps());
    }
    publishBarriers();
  }
  syncThreads();
  waitForEarlierLaunches();

  // Three warp groups start with 168 registers for each thread, too few for 128
  // sums and their operands. So the loading group hands registers to the other
  // two (PTX ISA, "setmaxnreg").
  const bool sharesRegisters = countMultiplyWarps() == 8;
  if (const uint32_t warp = getUniformWarp(); warp >= countMultiplyWarps()) {
    if (sharesRegisters)
      asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (warp == countMultiplyWarps() || countLeftScales())
      loadStages(tile, getThread() % kLoadThreads);
  } else {
    if (sharesRegisters)
      asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    if (fragmentDot.usesWarpGroups)
      computeTile<WarpGroupMultiplier>(tile, warp);
    else
      computeTile<WarpMultiplier<16>>(tile, warp);
  }
}
