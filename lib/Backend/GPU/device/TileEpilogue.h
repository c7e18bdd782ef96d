//===- TileEpilogue.h - From a tile's sums to its results -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A thread takes eight neighbours of a row at a time, so that its stores have
// 16 bytes. It keeps its columns from row to row, and loads their scales once.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_TILEEPILOGUE_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_TILEEPILOGUE_H

#include "Dot.h"
#include "Handoff.h"

namespace scaleloom::gpu {

/// The bits of eight neighbouring sums: floats, unless `dot.sumsIntegers`.
inline constexpr int kRunLength = 8;
using SumRun = Words<kRunLength>;

/// Finishes runs that start at one column of a tile, a multiple of eight.
class RunFinisher {
public:
  RunFinisher(const DotTile &tile, uint32_t column) : column(column) {
    forEachOuterLevel(tile.rhs, [&](int level) {
      SL_UNROLL
      for (int at = 0; at < kRunLength; ++at)
        scales[level][at] = tile.rhs.getScale(
            level,
            {tile.matrix,
             min<uint64_t>(tile.firstColumn + column + at, tile.rhs.rows - 1)},
            0);
    });
  }

  /// As `DotTile::finish`, for each of the eight.
  void finishRun(const DotTile &tile, uint32_t row, SumRun sums, bool isWrong,
                 const auto &left) const {
    if (!tile.contains(row, column))
      return;
    if (isWrong) {
      SL_NO_UNROLL
      for (uint32_t at = 0; at < kRunLength; ++at)
        tile.finish(row, column + at, 0, /*isWrong=*/true, left);
      return;
    }
    SL_UNROLL
    for (int at = 0; at < kRunLength; ++at)
      sums[at] = toBits(left.scaleSum(tile.getLeft(row), toFloat(sums[at])));
    forEachOuterLevel(tile.rhs, [&](int level) {
      SL_UNROLL
      for (int at = 0; at < kRunLength; ++at)
        sums[at] = toBits(toFloat(sums[at]) * scales[level][at]);
    });
    if (tile.rhs.rows % kRunLength == 0 && dot.result.element.bits <= 32)
      return storeTogether(tile, row, sums);
    SL_UNROLL
    for (int at = 0; at < kRunLength; ++at)
      if (tile.contains(row, column + at))
        tile.store(row, column + at, sums[at]);
  }

private:
  static void forEachOuterLevel(const Matrix &matrix, auto visit) {
    matrix.forEachLevel([&](int level) {
      if (level >= matrix.format.numInnerLevels)
        visit(level);
    });
  }

  void storeTogether(const DotTile &tile, uint32_t row, SumRun sums) const {
    using Bytes [[clang::ext_vector_type(kRunLength)]] = uint8_t;
    using Halves [[clang::ext_vector_type(kRunLength)]] = uint16_t;
    // From a vector of halves, LLVM rounds two with one instruction.
    Halves halves;
    SL_UNROLL
    for (int at = 0; at < kRunLength; ++at) {
      const auto code = uint32_t(tile.runEpilogue(row, column + at, sums[at]));
      sums[at] = code;
      halves[at] = uint16_t(code);
    }
    const int bytes = max(dot.result.element.bits, 8) / 8;
    uint8_t *target =
        tile.getResults() + tile.locateResult(row, column) * bytes;
    if (bytes == 1) {
      *reinterpret_cast<Bytes *>(target) = __builtin_convertvector(sums, Bytes);
    } else if (bytes == 2) {
      *reinterpret_cast<Halves *>(target) = halves;
    } else {
      reinterpret_cast<Words<4> *>(target)[0] = sums.lo;
      reinterpret_cast<Words<4> *>(target)[1] = sums.hi;
    }
  }

  uint32_t column;
  float scales[MatrixConfig::kMaxLevels][kRunLength] = {};
};

inline SumRun addSums(SumRun a, SumRun b) {
  SL_UNROLL
  for (int at = 0; at < kRunLength; ++at)
    a[at] = dot.sumsIntegers ? a[at] + b[at]
                             : toBits(toFloat(a[at]) + toFloat(b[at]));
  return a;
}

inline bool areFinite(SumRun sums) {
  float zero = 0;
  SL_UNROLL
  for (int at = 0; at < kRunLength; ++at)
    zero = __builtin_fmaf(toFloat(sums[at]), 0, zero);
  return dot.sumsIntegers || zero == 0;
}

/// Finishes a whole tile from `loadRun(row, column)`. Sums that are not finite
/// are summed again slowly, so a kernel that doubts a sum gives NaN for it. If
/// K is split, the sums are stored instead, and the tile's last block goes on.
///
/// `threads` threads call it, a multiple of the runs in a row of the tile.
/// `thread` counts among them, and `syncOr` is as for `arriveLast`. `left` is
/// `tile.lhs`, or a Prologue.
inline void finishTile(const DotTile &tile, uint32_t thread, uint32_t threads,
                       auto syncOr, auto loadRun, const auto &left) {
  const uint32_t runsPerRow = dot.tileColumns / kRunLength,
                 column = thread % runsPerRow * kRunLength,
                 rows = uint32_t(min<uint64_t>(dot.tileRows,
                                               tile.lhs.rows - tile.firstRow));
  auto forEachRow = [&](auto visit) {
    SL_NO_UNROLL
    for (uint32_t row = thread / runsPerRow; row < rows;
         row += threads / runsPerRow)
      visit(row);
  };
  // The partial sums are [tiles, splits, rows, columns].
  auto locatePart = [&](uint32_t split, uint32_t row) {
    return reinterpret_cast<Words<4> *>(
               tile.arguments.buffers[dot.partialsBuffer]) +
           (((uint64_t(tile.number) * dot.splits + split) * dot.tileRows +
             row) *
                dot.tileColumns +
            column) /
               4;
  };
  auto addParts = [&](uint32_t row) {
    auto load = [&](uint32_t split) {
      const Words<4> *part = locatePart(split, row);
      return __builtin_shufflevector(part[0], part[1], 0, 1, 2, 3, 4, 5, 6, 7);
    };
    SumRun total = load(0);
    _Pragma("unroll 4") for (int split = 1; split < dot.splits; ++split) total =
        addSums(total, load(split));
    return total;
  };

  if (dot.splits > 1) {
    forEachRow([&](uint32_t row) {
      const SumRun sums = loadRun(row, column);
      locatePart(tile.split, row)[0] = sums.lo;
      locatePart(tile.split, row)[1] = sums.hi;
    });
    if (!arriveLast(tile.arguments, tile.number, dot.splits, thread == 0,
                    syncOr))
      return;
  }
  const RunFinisher finisher(tile, column);
  forEachRow([&](uint32_t row) {
    const SumRun sums = dot.splits > 1 ? addParts(row) : loadRun(row, column);
    finisher.finishRun(tile, row, sums, !areFinite(sums), left);
  });
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_TILEEPILOGUE_H
