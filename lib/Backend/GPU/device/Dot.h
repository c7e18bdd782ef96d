//===- Dot.h - What every dot kernel shares ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H

#include "Matrix.h"

namespace scaleloom::gpu {

/// One block's tile of the result. Neighbouring blocks share their weights.
class DotTile {
public:
  explicit DotTile(const Arguments &arguments)
      : arguments(arguments), lhs(config.first, arguments),
        rhs(config.second, arguments) {
    const auto down = uint32_t(divideCeil(lhs.rows, config.tileRows)),
               across = uint32_t(divideCeil(rhs.rows, config.tileColumns));
    firstRow = getBlock() % down * config.tileRows;
    firstColumn = getBlock() / down % across * config.tileColumns;
    matrix = getBlock() / down / across;
    if (config.splits) {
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
    storeCodes(arguments.buffers[config.result.firstBuffer],
               config.result.element, number * rhs.rows + n,
               sl_element(arguments.buffers + config.firstGenerated,
                          arguments.extent, int64_t(number), int64_t(n), bits));
  }

  /// From sums in shared memory, `stride` floats apart, so that stores
  /// coalesce.
  void finishStaged(uint32_t stride, auto isWrong) const {
    const auto rows = uint32_t(min<uint64_t>(kMmaTile, lhs.rows - firstRow));
    SL_NO_UNROLL
    for (uint32_t at = getThread(); at < rows * kMmaTile;
         at += config.threads) {
      const float sum = atShared<float>(
          getSharedBase() + (at / kMmaTile * stride + at % kMmaTile) * 4);
      finish(at / kMmaTile, at % kMmaTile, sum, isWrong(sum));
    }
  }

  /// Block-scaled MMAs would ignore the sign of such a scale.
  static bool hasSignedScales() {
    return config.first.levels[0].element.is(ElementType::E4M3);
  }
  static constexpr uint32_t kScaleSigns = 0x80808080;

  const Arguments &arguments;
  const Matrix lhs, rhs;
  uint32_t matrix, firstRow, firstColumn, split = 0;

private:
  uint32_t sumNaively(uint32_t row, uint32_t column) const {
    if (config.sumsIntegers)
      return uint32_t(sum<int32_t>(row, column));
    return toBits(lhs.format.numLevels + rhs.format.numLevels > 0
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
