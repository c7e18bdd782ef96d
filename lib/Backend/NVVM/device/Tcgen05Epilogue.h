//===- Tcgen05Epilogue.h - From tensor memory to results --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The first four warps run this, a thread for each lane of tensor memory. A
// tile that `isDoubtful` is summed again slowly.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05EPILOGUE_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05EPILOGUE_H

#include "BlockScaledEpilogue.h"
#include "Tcgen05.h"

namespace scaleloom::gpu::tcgen05 {

inline bool syncEpilogueOr(bool vote) { return syncSomeOr(1, kLanes, vote); }

/// Two accumulators take turns, so that MMAs fill one while the other is read.
/// Two of 256 columns would leave no room for scales, so they share 64.
class Accumulator {
public:
  /// Scales have the columns from this one on.
  static constexpr uint32_t kEnd = 448, kMaxChunk = 64;

  Accumulator(uint32_t memory, uint32_t turn)
      : memory(memory), isSecond(turn % 2) {}

  uint32_t getAddress() const { return memory + isSecond * getSecondStart(); }

  /// The columns that are read together.
  static uint32_t getChunk() {
    return overlaps() ? kMaxChunk : getWidth() % 32 == 0 ? 32 : 16;
  }

  /// Calls `visit(column, sums)` for the runs of this thread's lane, in each
  /// chunk that starts before `end`. Calls `release()` as soon as the next
  /// tile's MMAs may overwrite what they share with this one.
  void read(uint32_t end, auto release, auto visit) const {
    uint32_t column = overlaps() && !isSecond ? getSecondStart() : 0;
    SL_NO_UNROLL
    for (uint32_t done = 0; done < getWidth(); done += getChunk()) {
      Words<16> sums[kMaxChunk / 16];
      SL_UNROLL
      for (uint32_t at = 0; at < kMaxChunk; at += 16)
        if (at < getChunk())
          sums[at / 16] = loadSums(getAddress() + column + at);
      if (overlaps() && done == 0)
        release();
      if (column < end) {
        SL_UNROLL
        for (uint32_t at = 0; at < kMaxChunk; at += kRunLength)
          if (at < getChunk())
            visit(column + at, at % 16 ? sums[at / 16].hi : sums[at / 16].lo);
      }
      // The next load needs the whole warp.
      syncWarp();
      column += getChunk();
      if (overlaps())
        column %= getWidth();
    }
  }

  static bool overlaps() { return getSecondStart() < getWidth(); }

private:
  static uint32_t getWidth() { return config.b.scaleRows; }
  static uint32_t getSecondStart() {
    return min(getWidth(), kEnd - getWidth());
  }

  uint32_t memory, isSecond;
};

inline uint32_t getRow() { return getRank() * kLanes + getThread(); }

/// The columns that this thread's row has in the tile.
inline uint32_t countColumns(const DotTile &tile) {
  return tile.contains(getRow(), 0)
             ? uint32_t(min<uint64_t>(dot.tileColumns,
                                      tile.rhs.rows - tile.firstColumn))
             : 0;
}

/// Finishes a run of a chunk that starts inside the matrix.
inline void writeRun(const DotTile &tile, const RunWriter &writer,
                     uint32_t column, SumRun sums) {
  if (tile.rhs.rows % Accumulator::getChunk() == 0 ||
      column < countColumns(tile))
    writer.write(tile, getRow(), column, sums);
}

/// Each thread has a row, and stores its results straight from registers.
inline void finishRows(const DotTile &tile, Accumulator sums, bool isDoubtful,
                       auto release) {
  if (isDoubtful) {
    if (Accumulator::overlaps())
      release();
    return sumAgain(tile, getRow(), 0, countColumns(tile));
  }
  const RunWriter writer(tile);
  sums.read(countColumns(tile), release, [&](uint32_t column, SumRun run) {
    writeRun(tile, writer, column, run);
  });
}

/// The same with K split. A part is stored as [columns / 4, rows, 4], so that a
/// warp's accesses are contiguous; a doubtful one is NaN.
inline void finishSplitRows(const DotTile &tile, Accumulator sums,
                            bool isDoubtful, auto release) {
  auto locate = [&](uint32_t split, uint32_t column) {
    return reinterpret_cast<Words<4> *>(
               tile.arguments.buffers[dot.partialsBuffer]) +
           ((uint64_t(tile.number) * dot.splits + split) * dot.tileColumns +
            column) /
               4 * kLanes +
           getThread();
  };
  sums.read(countColumns(tile), release, [&](uint32_t column, SumRun run) {
    if (isDoubtful)
      run = kDoubtfulSum;
    locate(tile.split, column)[0] = run.lo;
    locate(tile.split, column)[kLanes] = run.hi;
  });
  if (!arriveLast(tile.arguments, tile.number, dot.splits, getThread() == 0,
                  syncEpilogueOr))
    return;

  // Many loads are in flight at once, as each waits for L2.
  constexpr uint32_t maxRuns = 4;
  const uint32_t runs = min(Accumulator::getChunk() / kRunLength, maxRuns);
  const RunWriter writer(tile);
  SL_NO_UNROLL
  for (uint32_t first = 0; first < countColumns(tile);
       first += runs * kRunLength) {
    SumRun totals[maxRuns] = {};
    auto forEachRun = [&](auto visit) {
      SL_UNROLL
      for (uint32_t run = 0; run < maxRuns; ++run)
        if (run < runs)
          visit(first + run * kRunLength, totals[run]);
    };
#pragma unroll 4
    for (int split = 0; split < dot.splits; ++split)
      forEachRun([&](uint32_t column, SumRun &total) {
        SumRun part;
        part.lo = locate(split, column)[0];
        part.hi = locate(split, column)[kLanes];
        total = addSums(total, part);
      });
    bool isSound = true;
    forEachRun([&](uint32_t, SumRun total) { isSound &= areFinite(total); });
    if (isSound)
      forEachRun([&](uint32_t column, SumRun total) {
        writeRun(tile, writer, column, total);
      });
    else
      sumAgain(tile, getRow(), first, first + runs * kRunLength);
  }
}

/// Each thread has a column, so the sums pass through shared memory.
inline void finishColumns(const DotTile &tile, Accumulator sums,
                          bool isDoubtful, auto release) {
  const StagedSums staged = {getSharedBase() + config.stagedSums,
                             kStagedStride};
  syncEpilogueOr(false);
  sums.read(dot.tileRows, release, [&](uint32_t row, SumRun run) {
    SL_UNROLL
    for (uint32_t at = 0; at < kRunLength; ++at)
      atShared<uint32_t>(staged.locate(row + at, getThread())) = run[at];
  });
  syncEpilogueOr(false);
  finishBlockScaled(tile, staged, kLanes, syncEpilogueOr, isDoubtful);
}

} // namespace scaleloom::gpu::tcgen05

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05EPILOGUE_H
