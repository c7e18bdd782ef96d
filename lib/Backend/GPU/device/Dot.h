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

inline bool isRagged() { return dot.groups.count > 0; }

/// The rows of one tile of a ragged dot. Tiles go across before they go down.
struct RaggedTile {
  RaggedTile(const Arguments &arguments, uint32_t index) {
    if (!isRagged())
      return;
    const GroupTable table(dot.groups, arguments);
    const uint32_t tile = index / countAcross();
    if (tile >= table.countTiles(dot.tileRows))
      return;
    const uint32_t run = table.findRun(tile, dot.tileRows);
    rows = table.getRows(run);
    group = int32_t(table.getGroup(run));
    firstRow = (tile - table.getFirstTile(run, dot.tileRows)) * dot.tileRows;
  }

  static uint32_t countAcross() {
    return uint32_t(divideCeil(dot.rhs.rows.factor, dot.tileColumns));
  }

  /// All the rows of the tile's group.
  GroupRows rows = {};
  int32_t group = 0;
  uint32_t firstRow = 0;
};

/// One block's tile of the result. Neighbouring blocks share their weights.
class DotTile {
public:
  /// If `isSplit`, the grid has these tiles once for each part of K.
  explicit DotTile(const Arguments &arguments, bool isSplit = false)
      : DotTile(arguments, getBlock(), isSplit) {}

  /// The tile that the `index`th block would have, for one that takes several.
  DotTile(const Arguments &arguments, uint32_t index, bool isSplit = false)
      : DotTile(arguments, index, isSplit, RaggedTile(arguments, index)) {}

  /// A ragged dot has blocks to spare, which must do nothing.
  bool isIdle() const { return isRagged() && firstRow >= lhs.rows; }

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
    if (dot.biasBuffer)
      sum =
          toBits(toFloat(sum) +
                 reinterpret_cast<const float *>(
                     arguments.buffers[dot.biasBuffer])[matrix * rhs.rows +
                                                        firstColumn + column]);
    if (isRagged() && isLeftOver)
      sum = 0;
    return sl_element(arguments.buffers + dot.firstExtra, arguments.extent,
                      int64_t(getResultRow(row)), int64_t(firstColumn) + column,
                      sum);
  }
  void store(uint32_t row, uint32_t column, uint32_t sum) const {
    storeCodes(getResults(), dot.result.element, locateResult(row, column),
               runEpilogue(row, column, sum));
  }

  uint8_t *getResults() const {
    return arguments.buffers[dot.result.firstBuffer];
  }
  uint64_t locateResult(uint32_t row, uint32_t column) const {
    return getResultRow(row) * rhs.rows + firstColumn + column;
  }

  const Arguments &arguments;
  const Matrix lhs, rhs;
  /// Its rows belong to no group, so their sums are zero.
  const bool isLeftOver;
  /// `number` counts the tiles of all matrices.
  /// In a ragged dot, `matrix` is the group, and its rows count from the
  /// group's first.
  uint32_t number, matrix, firstRow, firstColumn, split = 0;

private:
  DotTile(const Arguments &arguments, uint32_t index, bool isSplit,
          const RaggedTile &ragged)
      : arguments(arguments), lhs(dot.lhs, arguments, ragged.rows),
        rhs(dot.rhs, arguments), isLeftOver(ragged.group < 0) {
    if (isRagged()) {
      number = index;
      matrix = isLeftOver ? ~ragged.group : ragged.group;
      firstRow = ragged.firstRow;
      firstColumn = index % RaggedTile::countAcross() * dot.tileColumns;
      return;
    }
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

  uint64_t getResultRow(uint32_t row) const {
    return isRagged() ? lhs.group.getResultRow(firstRow + row)
                      : lhs.getNumber(getLeft(row));
  }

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
