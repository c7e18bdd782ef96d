//===- Dot.h - What every dot kernel shares ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H

#include "Matrix.h"

namespace scaleloom::gpu {

SL_CONFIG(DotConfig, dot);

/// One block's tile of the result. Neighbouring blocks share their weights.
class DotTile {
public:
  /// If `isSplit`, the grid has these tiles once for each part of K.
  explicit DotTile(const Arguments &arguments, bool isSplit = false)
      : arguments(arguments), lhs(dot.lhs, arguments), rhs(dot.rhs, arguments) {
    const auto down = uint32_t(divideCeil(lhs.rows, dot.tileRows)),
               across = uint32_t(divideCeil(rhs.rows, dot.tileColumns));
    firstRow = getBlock() % down * dot.tileRows;
    firstColumn = getBlock() / down % across * dot.tileColumns;
    matrix = getBlock() / down / across;
    if (isSplit) {
      split = matrix / uint32_t(lhs.batch);
      matrix %= uint32_t(lhs.batch);
    }
  }

  /// Rows and columns count from the tile's corner.
  Row getLeft(uint32_t row) const { return {matrix, firstRow + row}; }
  Row getRight(uint32_t column) const { return {matrix, firstColumn + column}; }
  bool contains(uint32_t row, uint32_t column) const {
    return firstRow + row < lhs.rows && firstColumn + column < rhs.rows;
  }

  /// Runs the epilogue on a sum that still lacks the scales that are constant
  /// along K, and stores the result. If `isWrong`, it first sums again, slowly
  /// and with the whole range of every format.
  void finish(uint32_t row, uint32_t column, float sum, bool isWrong) const {
    if (!contains(row, column))
      return;
    const uint32_t bits =
        isWrong ? sumNaively(row, column)
                : toBits(rhs.scaleSum(getRight(column),
                                      lhs.scaleSum(getLeft(row), sum)));
    const uint64_t number = lhs.getNumber(getLeft(row)),
                   n = firstColumn + column;
    storeCodes(arguments.buffers[dot.result.firstBuffer], dot.result.element,
               number * rhs.rows + n,
               sl_element(arguments.buffers + dot.firstExtra, arguments.extent,
                          int64_t(number), int64_t(n), bits));
  }

  const Arguments &arguments;
  const Matrix lhs, rhs;
  uint32_t matrix, firstRow, firstColumn, split = 0;

private:
  uint32_t sumNaively(uint32_t row, uint32_t column) const {
    if (dot.sumsIntegers)
      return uint32_t(sum<int32_t>(row, column));
    // One running sum in f32 would round away the terms of a long K.
    constexpr uint64_t longK = 4096;
    return toBits(lhs.format.numLevels + rhs.format.numLevels > 0 ||
                          lhs.columns > longK
                      ? float(sum<double>(row, column))
                      : sum<float>(row, column));
  }

  template <typename Sum> Sum sum(uint32_t row, uint32_t column) const {
    Sum total = 0;
    SL_NO_UNROLL
    for (uint64_t k = 0; k < lhs.columns; ++k)
      total += Sum(lhs.getValue(getLeft(row), k)) *
               Sum(rhs.getValue(getRight(column), k));
    return total;
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H
