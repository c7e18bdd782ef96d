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
      : DotTile(arguments, getBlock(), isSplit) {}

  /// The tile that the `index`th block would have, for one that takes several.
  DotTile(const Arguments &arguments, uint32_t index, bool isSplit = false)
      : arguments(arguments), lhs(dot.lhs, arguments), rhs(dot.rhs, arguments) {
    const auto down = uint32_t(divideCeil(lhs.rows, dot.tileRows)),
               across = uint32_t(divideCeil(rhs.rows, dot.tileColumns));
    if (isSplit || dot.splits > 1) {
      split = index / (down * across * uint32_t(lhs.batch));
      index %= down * across * uint32_t(lhs.batch);
    }
    number = index;
    matrix = lhs.batch == 1 ? 0 : index / (down * across);
    index -= matrix * down * across;
    const uint32_t top = index / (dot.tilesDown * across) * dot.tilesDown,
                   height = min<uint32_t>(dot.tilesDown, down - top);
    index -= top * across;
    firstRow = (top + index % height) * dot.tileRows;
    firstColumn = index / height * dot.tileColumns;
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
    finish(row, column, sum, isWrong, lhs);
  }
  /// With a Prologue, which computes the left operand.
  void finish(uint32_t row, uint32_t column, float sum, bool isWrong,
              const auto &left) const {
    if (!contains(row, column))
      return;
    store(row, column,
          isWrong ? sumNaively(row, column, left)
                  : toBits(rhs.scaleSum(getRight(column),
                                        left.scaleSum(getLeft(row), sum))));
  }

  /// These take the bits of a sum that has all of its scales.
  uint64_t runEpilogue(uint32_t row, uint32_t column, uint32_t sum) const {
    return sl_element(arguments.buffers + dot.firstExtra, arguments.extent,
                      int64_t(lhs.getNumber(getLeft(row))),
                      int64_t(firstColumn) + column, sum);
  }
  void store(uint32_t row, uint32_t column, uint32_t sum) const {
    storeCodes(getResults(), dot.result.element, locateResult(row, column),
               runEpilogue(row, column, sum));
  }

  uint8_t *getResults() const {
    return arguments.buffers[dot.result.firstBuffer];
  }
  uint64_t locateResult(uint32_t row, uint32_t column) const {
    return lhs.getNumber(getLeft(row)) * rhs.rows + firstColumn + column;
  }

  const Arguments &arguments;
  const Matrix lhs, rhs;
  /// `number` counts the tiles of all matrices.
  uint32_t number, matrix, firstRow, firstColumn, split = 0;

private:
  uint32_t sumNaively(uint32_t row, uint32_t column, const auto &left) const {
    if (dot.sumsIntegers)
      return uint32_t(sum<int32_t>(row, column, left));
    // One running sum in f32 would round away the terms of a long K.
    constexpr uint64_t longK = 4096;
    return toBits(lhs.format.numLevels + rhs.format.numLevels > 0 ||
                          lhs.columns > longK
                      ? float(sum<double>(row, column, left))
                      : sum<float>(row, column, left));
  }

  template <typename Sum>
  Sum sum(uint32_t row, uint32_t column, const auto &left) const {
    Sum total = 0;
    SL_NO_UNROLL
    for (uint64_t k = 0; k < lhs.columns; ++k)
      total += Sum(left.getValue(getLeft(row), k)) *
               Sum(rhs.getValue(getRight(column), k));
    return total;
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_DOT_H
