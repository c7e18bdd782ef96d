//===- SmallMMma.h - Up to 16 rows, on tensor cores -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// With so few rows, the time goes into reading the weights. Each warp streams a
// strip of 32 weight rows through its own ring of stages, and never waits for
// another warp. If the tile has fewer strips than the block has warps, several
// warps share a strip and take turns at its records of 128 columns. Those warps
// are called the strip's ways.
//
// The block converts its own activations into shared memory, as much of K at a
// time as fits. That costs less than a launch would, and the weights go on
// arriving meanwhile.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_SMALLMMMA_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_SMALLMMMA_H

#include "Async.h"
#include "Prologue.h"
#include "StripSums.h"

namespace scaleloom::gpu::small_m_mma {

inline uint32_t countStrips() { return dot.tileColumns / kStripRows; }
inline uint32_t countWays() { return kWarps / countStrips(); }

/// One warp's part of a block's work.
struct WarpShare {
  explicit WarpShare(const DotTile &tile)
      : warp(getUniformWarp()), strip(warp % countStrips()),
        way(warp / countStrips()), range(tile), first(range.begin + way),
        ring(getSharedBase() +
             warp * fragmentDot.stages * fragmentDot.stageBytes) {}

  uint32_t countRecords() const {
    return first < range.end ? divideCeil(range.end - first, countWays()) : 0;
  }

  const uint32_t warp, strip, way;
  const RecordRange range;
  /// Its first record, and the address of its ring.
  const uint32_t first, ring;
};

/// Some records of each row of the tile's activations, in shared memory.
class ActivationWindow {
public:
  /// Each row is followed by `padding` bytes, to put neighbours on other banks.
  ActivationWindow(const DotTile &tile, uint32_t recordBytes, uint32_t padding)
      : rows(uint32_t(
            min<uint64_t>(dot.tileRows, tile.lhs.rows - tile.firstRow))),
        length((fragmentDot.leftBytes / rows - padding) / recordBytes /
               countWays() * countWays()),
        recordBytes(recordBytes), stride(length * recordBytes + padding) {}

  /// A row past the end is clamped to the last one, and its sums are unused.
  uint32_t locate(uint32_t row, uint32_t record) const {
    return getSharedBase() +
           kWarps * fragmentDot.stages * fragmentDot.stageBytes +
           min(row, rows - 1) * stride + record * recordBytes;
  }

  /// Calls `store(run, record's address, step, mask)` for each 16 columns of
  /// `count` records from `first` on. `mask` is 0 past the end of K, and
  /// otherwise all ones. A warp takes 32 neighbouring runs of a row at a time.
  void fill(const DotTile &tile, const Prologue &left, uint32_t first,
            uint32_t count, auto store) const {
    constexpr uint32_t perRecord = kStepsPerRecord;
    const uint64_t columns = tile.lhs.columns;
    SL_NO_UNROLL
    for (uint32_t task = getWarp();
         task <
         rows * uint32_t(divideCeil(uint64_t(count) * perRecord, kWarpSize));
         task += kWarps) {
      const uint32_t row = task % rows,
                     index = task / rows * kWarpSize + getLane();
      const uint64_t k = (uint64_t(first) * perRecord + index) * Run::kPart;
      ScaledRun run;
      left.load(run, tile.getLeft(row), min(k, columns - Run::kPart));
      if (index < count * perRecord)
        store(run, locate(row, index / perRecord), index % perRecord,
              columns % kRecordColumns == 0 || k < columns ? ~0U : 0);
    }
  }

  const uint32_t rows, length;

private:
  const uint32_t recordBytes, stride;
};

/// Runs a block. A `Streamer` has one warp's ring and sums, and knows how it
/// wants the activations stored.
template <typename Streamer> void computeTile(const Arguments &arguments) {
  const DotTile tile(arguments);
  if (tile.isIdle())
    return;
  const WarpShare share(tile);
  Streamer streamer(tile, share);
  if (!fragmentDot.hasFixedWeights)
    waitForEarlierLaunches();
  streamer.start();
  waitForEarlierLaunches();

  const Prologue left(tile.lhs, arguments,
                      getSharedBase() + fragmentDot.prologueStart);
  left.prepare(tile.getLeft(0), dot.tileRows, getWarp(), kWarps, syncThreads);
  const ActivationWindow window = Streamer::makeWindow(tile);
  typename Streamer::Sums sums;
  SL_NO_UNROLL
  for (uint32_t begin = share.range.begin; begin < share.range.end;
       begin += window.length) {
    const uint32_t count = min(window.length, share.range.end - begin);
    window.fill(tile, left, begin, count,
                [&](const ScaledRun &run, auto... place) {
                  Streamer::store(tile.lhs, run, place...);
                });
    syncThreads();
    SL_NO_UNROLL
    for (uint32_t record = share.way; record < (streamer.hasRows ? count : 0);
         record += countWays())
      streamer.multiplyNext(sums, window, record);
    syncThreads();
  }

  Streamer::stage(sums, tile, share);
  syncThreads();
  finishTile(
      tile, getThread(), kWarps * kWarpSize, syncThreadsOr,
      [](uint32_t row, uint32_t column) {
        return loadStagedRun(countWays(), row, column);
      },
      left);
}

} // namespace scaleloom::gpu::small_m_mma

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_SMALLMMMA_H
