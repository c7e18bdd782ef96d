//===- Tcgen05Dot.cpp - TMA and tcgen05.mma -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For sm_100 and sm_103. A block stays for many tiles, and its warps have
// roles:
//
// - One loads codes and swizzled scales into a ring of stages. TMA fills in
//   zeros past the last row and column, where the scales' padding is zero too.
// - One checks each stage's scales for a sign, moves them if the tile does not
//   start a group of 128 rows, and passes the stage on.
// - One copies the scales to tensor memory and issues the MMAs.
// - Four finish a tile while the MMAs of the next one run.
//
// Two blocks share a tile of 256 rows. Each has 128 rows of A and of the sums,
// half of the rows of B, and all of B's scales.
//
//===----------------------------------------------------------------------===//

#include "Tcgen05Epilogue.h"
#include "TileScheduler.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::tcgen05;

using Side = Tcgen05Config::Side;

static constexpr uint32_t kEpilogueWarps = kLanes / kWarpSize,
                          kLoadWarp = kEpilogueWarps, kMmaWarp = kLoadWarp + 1,
                          kScaleWarp = kMmaWarp + 1;
static constexpr uint32_t kMaxScaleTiles = 4, kMaxScaleGroups = 3;

// Addresses in shared memory. A stage has three barriers: `landed` completes
// when its copies have arrived, `ready` when each block has prepared its
// scales, and `empty` when the MMAs have read it. An accumulator has two:
// `summed` completes when its MMAs are done, and `free` when the next tile's
// MMAs may start.

static uint32_t getStage(uint32_t stage) {
  return getSharedBase() + stage * config.stageBytes;
}
static uint32_t getControl(uint32_t index) {
  return getSharedBase() + config.control + index * kBarrierBytes;
}
static uint32_t getLanded(uint32_t stage) { return getControl(stage); }
static uint32_t getReady(uint32_t stage) {
  return getControl(config.stages + stage);
}
static uint32_t getEmpty(uint32_t stage) {
  return getControl(2 * config.stages + stage);
}
static uint32_t getSummed(uint32_t turn) {
  return getControl(3 * config.stages + turn % 2);
}
static uint32_t getFree(uint32_t turn) {
  return getSummed(turn) + 2 * kBarrierBytes;
}
static uint32_t getTensorSlot() { return getControl(3 * config.stages + 4); }
/// A byte that says whether a tile has a negative scale.
static uint32_t getDoubt(uint32_t turn) {
  return getTensorSlot() + kBarrierBytes + turn % kMaxTilesInFlight;
}

/// In shared memory, with any padding.
static uint32_t getRowBytes() {
  return uint32_t(dot.lhs.columns.factor * getMmaBits() / 8);
}
/// The MMAs of the `index`th stage along K. The last stage may have fewer than
/// the others.
static uint32_t countSteps(uint32_t index) {
  const auto steps = uint32_t(divideCeil(getRowBytes(), kStepBytes));
  return steps % kSteps == 0 ? kSteps
                             : min<uint32_t>(kSteps, steps - index * kSteps);
}
static uint32_t countScaleTiles(uint32_t index) {
  return (countSteps(index) * getScalesPerStep() + 3) / 4;
}
/// A stage's scales are [groups, tiles].
static uint32_t locateScaleTile(const Side &side, uint32_t group,
                                uint32_t tile) {
  return side.scales +
         (group * (kSteps * getScalesPerStep() / 4) + tile) * kScaleTileBytes;
}

namespace {
/// This block's share of a tile's A or B.
struct Share {
  Share(const Work &work, bool isB)
      : side(isB ? config.b : config.a),
        matrix(isB == bool(config.isSwapped) ? work.tile.lhs : work.tile.rhs),
        origin(isB == bool(config.isSwapped) ? work.left : work.right),
        isCommon(isB && isPaired()) {
    origin.codes.index += uint64_t(getRank()) * side.rows;
    if (!isB)
      origin.scales.index += uint64_t(getRank()) * side.rows;
  }

  /// Its first row's place in a group of scales.
  uint32_t getOffset() const {
    return side.scaleRows % kLanes == 0 ? 0 : origin.scales.index % kLanes;
  }
  uint32_t countGroups() const {
    return side.scaleGroups == 1
               ? 1
               : (getOffset() + side.scaleRows + kLanes - 1) / kLanes;
  }
  /// A group past the matrix's end repeats the last, for sums that go unused.
  const uint8_t *locateGroup(uint32_t group) const {
    const uint64_t row = min(origin.scales.index / kLanes + group,
                             matrix.getPadded(true) / kLanes - 1) *
                         kLanes;
    return matrix.getScales(0) +
           matrix.locateStoredScale(0, {origin.scales.matrix, row}, 0);
  }

  const Side &side;
  const Matrix &matrix;
  Origin origin;
  /// Both blocks need its scales, so each loads every other group for both.
  bool isCommon;
};

class Loader {
public:
  Loader(const Work &work, bool isB)
      : share(work, isB), tensorMap(work.tile.arguments.tensorMaps[isB]) {
    SL_UNROLL
    for (uint32_t group = 0; group < kMaxScaleGroups; ++group)
      groups[group] = share.locateGroup(group);
  }

  /// A barrier does not count the padding that TMA puts after narrow codes.
  uint32_t countBytes(uint32_t index) const {
    return share.side.rows * kRowBytes * getPaddedBits(share.matrix.format) /
               8 +
           share.countGroups() * countScaleTiles(index) * kScaleTileBytes;
  }

  void load(uint32_t index, uint32_t stage) const {
    copyBox(getStage(stage) + share.side.codes, tensorMap, index * kRowBytes,
            uint32_t(share.origin.codes.index),
            uint32_t(share.origin.codes.matrix), getLanded(stage));
    SL_UNROLL
    for (uint32_t group = 0; group < kMaxScaleGroups; ++group) {
      if (group >= uint32_t(share.side.scaleGroups) ||
          group >= share.countGroups())
        continue;
      const uint32_t target = getStage(stage) +
                              locateScaleTile(share.side, group, 0),
                     bytes = countScaleTiles(index) * kScaleTileBytes;
      const uint8_t *source = groups[group] + uint64_t(index) * kSteps *
                                                  getScalesPerStep() * kLanes;
      if (!share.isCommon)
        copyBytes(target, source, bytes, getLanded(stage));
      else if (group % 2 == getRank())
        copyBytesToPair(target, source, bytes, getLanded(stage));
    }
  }

private:
  const Share share;
  const uint8_t *tensorMap, *groups[kMaxScaleGroups];
};
} // namespace

static void loadStages(const auto &schedule) {
  RingCursor ring;
  forEachWork(schedule, config.blocks, [&](const Work &work, uint32_t) {
    const Loader a(work, /*isB=*/false), b(work, /*isB=*/true);
    SL_NO_UNROLL
    for (uint32_t index = work.begin; index < work.end; ++index) {
      waitForPhase(getEmpty(ring.stage), ring.parity ^ 1);
      if (electOne()) {
        arriveExpecting(getLanded(ring.stage),
                        a.countBytes(index) + b.countBytes(index));
        a.load(index, ring.stage);
        b.load(index, ring.stage);
      }
      ring.advance(config.stages);
    }
  });
  // Wait for the last commits, which must not arrive at the barriers of a block
  // that has exited.
  SL_NO_UNROLL
  for (int stage = 0; stage < config.stages; ++stage) {
    waitForPhase(getEmpty(ring.stage), ring.parity ^ 1);
    ring.advance(config.stages);
  }
}

/// Where a row's four scales are in a stage.
static uint32_t locateScales(const Side &side, uint32_t row, uint32_t tile) {
  return locateScaleTile(side, row / kLanes, tile) + row % kWarpSize * 16 +
         row % kLanes / kWarpSize * 4;
}

/// Moves the scales of the share's rows to the start of the first group.
/// Returns the OR of this lane's scales, for the test of their signs.
static uint32_t alignScales(const Share &share, uint32_t stage,
                            uint32_t tiles) {
  constexpr uint32_t quarters = kLanes / kWarpSize, maxWords = 2 * quarters;
  uint32_t words[kMaxScaleTiles][maxWords], bits = 0;
  auto forEachWord = [&](auto visit) {
    SL_UNROLL
    for (uint32_t at = 0; at < kMaxScaleTiles * maxWords; ++at) {
      // Each eight lanes start at another quarter, and so use other banks.
      const uint32_t tile = at / maxWords, group = at % maxWords / quarters,
                     row = group * kLanes +
                           (at + getLane() / 8) % quarters * kWarpSize +
                           getLane();
      if (tile < tiles && group * kLanes < uint32_t(share.side.scaleRows))
        visit(row, tile, words[tile][at % maxWords]);
    }
  };
  // Rows past the share repeat its last.
  forEachWord([&](uint32_t row, uint32_t tile, uint32_t &word) {
    row = share.getOffset() + min<uint32_t>(row, share.side.scaleRows - 1);
    bits |= word = atShared<uint32_t>(getStage(stage) +
                                      locateScales(share.side, row, tile));
  });
  syncWarp();
  forEachWord([&](uint32_t row, uint32_t tile, uint32_t word) {
    atShared<uint32_t>(getStage(stage) + locateScales(share.side, row, tile)) =
        word;
  });
  fenceAsyncProxy();
  return bits;
}

/// Readies a share's scales for tensor memory. Returns the OR of this lane's
/// scales, for the test of their signs.
static uint32_t prepareScales(const Share &share, uint32_t stage,
                              uint32_t tiles) {
  if (share.side.scaleRows % kLanes != 0)
    return alignScales(share, stage, tiles);
  Words<4> bits = {};
  SL_UNROLL
  for (uint32_t at = 0; at < 2 * kMaxScaleTiles; ++at)
    if (const uint32_t group = at / kMaxScaleTiles, tile = at % kMaxScaleTiles;
        group < share.countGroups() && tile < tiles)
      bits |= atShared<Words<4>>(getStage(stage) +
                                 locateScaleTile(share.side, group, tile) +
                                 getLane() * 16);
  if (hasSignedScales())
    finishReading();
  return __builtin_reduce_or(bits);
}

/// Passes each stage from the loads to the MMAs.
static void passStages(const auto &schedule) {
  RingCursor ring;
  forEachWork(schedule, config.blocks, [&](const Work &work, uint32_t turn) {
    const Share a(work, /*isB=*/false), b(work, /*isB=*/true);
    uint32_t bits = 0;
    SL_NO_UNROLL
    for (uint32_t index = work.begin; index < work.end; ++index) {
      waitForPhase(getLanded(ring.stage), ring.parity);
      bits |= prepareScales(a, ring.stage, countScaleTiles(index));
      bits |= prepareScales(b, ring.stage, countScaleTiles(index));
      if (hasSignedScales() && index + 1 == work.end)
        atShared<uint8_t>(getDoubt(turn)) =
            __nvvm_vote_any_sync(~0U, bits & kScaleSigns);
      arriveAtIssuer(getReady(ring.stage));
      ring.advance(config.stages);
    }
  });
}

/// Tensor memory has A's scales as [tiles], and then B's as [tiles, groups].
static void issueStage(uint32_t memory, uint32_t sums, uint32_t stage,
                       uint32_t steps, bool accumulates) {
  const uint32_t groups = (config.b.scaleRows + kLanes - 1) / kLanes;
  const uint64_t codes = describeCodes(getStage(stage)),
                 scales = describeScales(getStage(stage));
  SL_UNROLL
  for (uint32_t step = 0; step < kSteps; ++step) {
    if (step >= steps)
      continue;
    const uint32_t tile = step * getScalesPerStep() / 4,
                   scaleId = step * getScalesPerStep() % 4,
                   aScales =
                       memory + Accumulator::kEnd + tile * kScaleTileColumns,
                   bScales =
                       memory + Accumulator::kEnd +
                       (kMaxScaleTiles + tile * groups) * kScaleTileColumns;
    if (scaleId == 0) {
      copyScales(aScales, advance(scales, locateScaleTile(config.a, 0, tile)));
      copyScales(bScales, advance(scales, locateScaleTile(config.b, 0, tile)));
      if (groups > 1)
        copyScales(bScales + kScaleTileColumns,
                   advance(scales, locateScaleTile(config.b, 1, tile)));
    }
    multiply(sums, advance(codes, config.a.codes + step * kStepBytes),
             advance(codes, config.b.codes + step * kStepBytes), aScales,
             bScales, scaleId, accumulates || step > 0);
  }
}

static void multiplyStages(const auto &schedule, uint32_t memory) {
  RingCursor ring;
  forEachWork(schedule, config.blocks, [&](const Work &work, uint32_t turn) {
    if (turn > 0)
      waitForPhase(getFree(turn - 1), (turn - 1) / 2 % 2);
    SL_NO_UNROLL
    for (uint32_t index = work.begin; index < work.end; ++index) {
      waitForPhase(getReady(ring.stage), ring.parity);
      fenceAfterSync();
      if (electOne()) {
        issueStage(memory, Accumulator(memory, turn).getAddress(), ring.stage,
                   countSteps(index), index > work.begin);
        commit(getEmpty(ring.stage));
        if (index + 1 == work.end)
          commit(getSummed(turn));
      }
      ring.advance(config.stages);
    }
  });
}

static void finishTiles(const auto &schedule, uint32_t memory) {
  forEachWork(schedule, config.blocks, [&](const Work &work, uint32_t turn) {
    auto release = [&] {
      fenceBeforeSync();
      arriveAtIssuer(getFree(turn));
    };
    if (!Accumulator::overlaps())
      release();
    waitForPhase(getSummed(turn), turn / 2 % 2);
    fenceAfterSync();
    const Accumulator sums(memory, turn);
    const bool isDoubtful =
        hasSignedScales() && atShared<uint8_t>(getDoubt(turn));
    if (config.isSwapped)
      finishColumns(work.tile, sums, isDoubtful, release);
    else if (dot.splits > 1)
      finishSplitRows(work.tile, sums, isDoubtful, release);
    else
      finishRows(work.tile, sums, isDoubtful, release);
    syncWarp();
  });
}

static void initBarriers() {
  SL_NO_UNROLL
  for (int stage = 0; stage < config.stages; ++stage) {
    initBarrier(getLanded(stage), 1);
    initBarrier(getReady(stage), config.blocks);
    initBarrier(getEmpty(stage), 1);
  }
  for (uint32_t turn = 0; turn < 2; ++turn) {
    initBarrier(getSummed(turn), 1);
    initBarrier(getFree(turn), config.blocks * kEpilogueWarps);
  }
  publishBarriers();
}

/// An MMA reads 128 rows of A, even if the tile has fewer.
static void clearUnloadedRows() {
  const uint32_t chunks = (kLanes - config.a.rows) * kRowBytes / 16;
  if (chunks == 0)
    return;
  SL_NO_UNROLL
  for (uint32_t at = getThread(); at < config.stages * chunks;
       at += launch.threads)
    atShared<Words<4>>(getStage(at / chunks) + config.a.codes +
                       config.a.rows * kRowBytes + at % chunks * 16) = 0;
  fenceAsyncProxy();
}

extern "C" void slTcgen05Dot(const Arguments &arguments) {
  // The shuffle tells ptxas that a warp's lanes have one role.
  const uint32_t warp = __nvvm_shfl_sync_idx_i32(~0U, int(getWarp()), 0, 31);
  clearUnloadedRows();
  if (warp == kLoadWarp && electOne())
    initBarriers();
  if (warp == kMmaWarp)
    allocate(getTensorSlot());
  syncBlocks();

  const uint32_t memory = atShared<uint32_t>(getTensorSlot());
  const TileSchedule schedule(arguments,
                              uint32_t(divideCeil(getRowBytes(), kRowBytes)));
  if (warp < kEpilogueWarps)
    finishTiles(schedule, memory);
  else if (warp == kLoadWarp)
    loadStages(schedule);
  else if (warp == kScaleWarp)
    passStages(schedule);
  else if (getRank() == 0)
    multiplyStages(schedule, memory);

  syncBlocks();
  if (warp == kMmaWarp)
    deallocate(memory);
}
