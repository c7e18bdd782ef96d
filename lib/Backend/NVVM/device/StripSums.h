//===- StripSums.h - A warp's sums of 32 weight rows ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The weights are the MMA's 16-row operand, and eight rows of activations, a
// group, are its columns. So lane 4g + t has the sums of its two rows of each
// tile of weights with rows 2t and 2t + 1 of each group.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_STRIPSUMS_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_STRIPSUMS_H

#include "FragmentConfig.h"
#include "Pieces.h"
#include "RecordDecoder.h"
#include "TileEpilogue.h"

namespace scaleloom::gpu {

SL_CONFIG(FragmentDotConfig, fragmentDot);

inline constexpr int kGroupRows = 8;

inline int countMmaRows() { return dot.tileRows * fragmentDot.stackedPieces; }
inline int countGroups() { return int(divideCeil(countMmaRows(), kGroupRows)); }
/// The pieces of the activations that need an MMA each, as they are not
/// stacked.
inline int countPieces() {
  return multipliesIntegers() ? 1 : dot.lhs.pieces / fragmentDot.stackedPieces;
}

/// The records of one block's share of K.
struct RecordRange {
  explicit RecordRange(const DotTile &tile) {
    const auto all = uint32_t(divideCeil(tile.rhs.columns, kRecordColumns));
    begin = tile.split * all / dot.splits;
    end = (tile.split + 1) * all / dot.splits;
  }

  uint32_t begin, end;
};

/// A strip past the end of the matrix is clamped to the last one, and its sums
/// are unused.
inline FragmentReader getStrip(const DotTile &tile, uint32_t strip,
                               uint32_t row = 0) {
  const uint64_t last = (tile.rhs.rows - 1) / kStripRows;
  return tile.rhs.getFragments(
      {tile.matrix,
       min<uint64_t>(tile.firstColumn / kStripRows + strip, last) * kStripRows +
           row});
}

/// Where a column is in a row of staged sums. The first halves of all runs come
/// before the second halves, so that the epilogue's loads are contiguous.
inline uint32_t locateStagedSum(uint32_t part, uint32_t row, uint32_t column) {
  return getSharedBase() +
         ((part * dot.tileRows + row) * getSumsStride(dot.tileColumns) +
          column / 4 % 2 * (dot.tileColumns / 2 + 4) + column / 8 * 4 +
          column % 4) *
             4;
}

/// Adds the sums that `ways` warps have staged for one run, of each stacked
/// piece.
inline SumRun loadStagedRun(uint32_t ways, uint32_t row, uint32_t column) {
  SumRun total = {};
  SL_UNROLL
  for (uint32_t part = 0; part < ways * fragmentDot.stackedPieces; ++part) {
    SumRun run;
    run.lo = atShared<Words<4>>(locateStagedSum(part, row, column));
    run.hi = atShared<Words<4>>(locateStagedSum(part, row, column + 4));
    total = part == 0 ? run : addSums(total, run);
  }
  return total;
}

template <int MaxGroups> struct StripSums {
  /// Writes them to the start of shared memory, which must be free.
  void stageStrip(const DotTile &tile, uint32_t strip, uint32_t way) const {
    auto getRow = [](int at) { return at * 8 + getLane() / 4; };
    stage(
        way, [&](int at) { return strip * kStripRows + getRow(at); },
        [&](int at) {
          return dot.rhs.element.isFloat &&
                         getStrip(tile, strip, getRow(at)).getExtremeFlag()
                     ? __builtin_nanf("")
                     : getSumCorrection() / getPiecesFactor(dot.lhs);
        });
  }

  /// Writes the sums to shared memory. `getColumn` and `getFactor` are called
  /// with the index of each of the lane's four rows of weights.
  void stage(uint32_t way, auto getColumn, auto getFactor) const {
    const bool areIntegers = multipliesIntegers() && !scalesBlocks();
    SL_UNROLL
    for (int at = 0; at < 2 * kTilesPerStrip; ++at) {
      const float factor = getFactor(at);
      const uint32_t first = locateStagedSum(way * fragmentDot.stackedPieces,
                                             getLane() % 4 * 2, getColumn(at));
      SL_UNROLL
      for (int index = 0; index < 2 * countGroups(); ++index) {
        const int row = index / 2 * kGroupRows + index % 2;
        const float sum = sums[at / 2][index / 2][at % 2 * 2 + index % 2];
        if (countMmaRows() % kGroupRows == 0 ||
            row + int(getLane() % 4 * 2) < countMmaRows())
          atShared<float>(first + row * getSumsStride(dot.tileColumns) * 4) =
              dot.sumsIntegers ? sum
              : areIntegers    ? float(int32_t(toBits(sum)))
                               : sum * factor;
      }
    }
  }

  /// The bits of integers, if no scale varies along K.
  float sums[kTilesPerStrip][MaxGroups][4] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_STRIPSUMS_H
