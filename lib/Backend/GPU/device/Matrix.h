//===- Matrix.h - Codes and scales, in any layout ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_MATRIX_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_MATRIX_H

#include "FragmentReader.h"
#include "Groups.h"

namespace scaleloom::gpu {

/// A row of one matrix of a batch.
struct Row {
  uint64_t matrix, index;
};

class Matrix {
public:
  using Level = MatrixConfig::Level;

  /// If the format has a grouping, the matrix has only the rows of `group`.
  Matrix(const MatrixConfig &format, const Arguments &arguments,
         GroupRows group = {})
      : format(format), buffers(arguments.buffers + format.firstBuffer),
        batch(format.batch.get(arguments.extent)),
        storedRows(format.rows.get(arguments.extent)),
        rows(isGrouped() ? group.count : storedRows),
        columns(format.columns.get(arguments.extent)), group(group) {}

  bool isGrouped() const { return format.grouping != Grouping::None; }
  uint64_t getSize() const { return batch * rows * columns; }
  Row getRow(uint64_t number) const { return {number / rows, number % rows}; }
  /// The row's index in memory, through the whole batch. A batch of one matrix
  /// is broadcast.
  uint64_t getNumber(Row row) const {
    return (batch == 1 ? 0 : row.matrix) * rows +
           getStoredIndex(row.index, group.first);
  }

  bool isInFragments() const { return format.fragments.recordBytes != 0; }
  FragmentReader getFragments(Row row) const {
    return {format, getCodes(), columns,
            (batch == 1 ? 0 : row.matrix) * divideCeil(rows, kStripRows) +
                row.index / kStripRows,
            uint32_t(row.index % kStripRows)};
  }

  uint8_t *getCodes() const { return buffers[0]; }
  uint32_t getCode(Row row, uint64_t k) const {
    if (isInFragments())
      return getFragments(row).getCode(k);
    const uint64_t index =
        format.isTransposed
            ? getNumber({row.matrix, 0}) * columns + k * rows + row.index
            : getNumber(row) * columns + k;
    return uint32_t(loadCode(getCodes(), format.element, index));
  }
  /// The code's value, less the zero point.
  float getStep(uint32_t code) const {
    return decode(format.element, code) - float(format.zero);
  }
  const uint8_t *locateCodes(Row row, uint64_t k) const {
    const uint64_t index = getNumber(row) * columns + k;
    const int bits = format.element.storedBits;
    return getCodes() + (bits == 4   ? index / 2
                         : bits == 6 ? index / 4 * 3
                                     : index * (bits / 8));
  }

  uint8_t *getScales(int level) const { return buffers[1 + level]; }
  uint64_t getScaleRows(int level) const {
    return format.levels[level].rows
               ? divideCeil(storedRows, format.levels[level].rows)
               : 1;
  }
  uint64_t getScaleColumns(int level) const {
    return format.levels[level].columns ? columns / format.levels[level].columns
                                        : 1;
  }

  /// The padded rows or columns of the first level's scales, which alone have a
  /// layout.
  uint64_t getPadded(bool isRow) const {
    uint64_t size = isRow ? getScaleRows(0) : getScaleColumns(0);
    forEachDigit([&](const MatrixConfig::Digit &digit) {
      if (bool(digit.isRow) == isRow && !digit.modulus)
        size = divideCeil(size, digit.divisor) * digit.divisor;
    });
    return size;
  }

  /// `row` counts rows of scales.
  uint64_t locateScale(int level, Row row, uint64_t column) const {
    return locateStoredScale(
        level, {row.matrix, getStoredIndex(row.index, group.firstScaleRow)},
        column);
  }
  /// As `locateScale`, but `row` counts from the start of the buffer and not
  /// from that of the group.
  uint64_t locateStoredScale(int level, Row row, uint64_t column) const {
    if (!format.levels[level].rows && !format.levels[level].columns)
      return 0;
    uint64_t offset = batch == 1 ? 0 : row.matrix;
    if (level > 0)
      return (offset * getScaleRows(level) + row.index) *
                 getScaleColumns(level) +
             column;
    forEachDigit([&](const MatrixConfig::Digit &digit) {
      const uint64_t value = (digit.isRow ? row.index : column) / digit.divisor;
      offset = digit.modulus
                   ? offset * digit.modulus + value % digit.modulus
                   : offset * (getPadded(digit.isRow) / digit.divisor) + value;
    });
    return offset;
  }

  /// The code of the scale of the element at (`row`, `k`).
  uint32_t getScaleCode(int level, Row row, uint64_t k) const {
    if (isInFragments())
      return getFragments(row).getScaleCode(level, k);
    const Level &blocks = format.levels[level];
    return uint32_t(loadCode(
        getScales(level), blocks.element,
        locateScale(level,
                    {row.matrix, blocks.rows ? row.index / blocks.rows : 0},
                    blocks.columns ? k / blocks.columns : 0)));
  }
  float getScale(int level, Row row, uint64_t k) const {
    return decode(format.levels[level].element, getScaleCode(level, row, k));
  }

  /// Writes each scale of the first level from `getCode(row, column)`, and
  /// zeros as padding.
  void fillScales(auto getCode) const {
    const uint64_t paddedRows = getPadded(true),
                   paddedColumns = getPadded(false);
    const bool isGlobal = !format.levels[0].rows && !format.levels[0].columns;
    forEachItem((isGlobal ? 1 : batch) * paddedRows * paddedColumns,
                [&](uint64_t item) {
                  const Row row = {item / paddedColumns / paddedRows,
                                   item / paddedColumns % paddedRows};
                  const uint64_t column = item % paddedColumns;
                  const bool isInside = row.index < getScaleRows(0) &&
                                        column < getScaleColumns(0);
                  storeCodes(getScales(0), format.levels[0].element,
                             locateScale(0, row, column),
                             isInside ? getCode(row, column) : 0);
                });
  }

  void forEachLevel(auto visit) const {
    SL_UNROLL
    for (int level = 0; level < format.numLevels; ++level)
      visit(level);
  }
  bool hasOffset() const {
    return format.numLevels > 0 && format.levels[format.numLevels - 1].isOffset;
  }

  /// Applies to a code's value, in f32, the inner levels that `getScale(level)`
  /// gives, and any rounding.
  float applyScales(float value, auto getScale) const {
    float offset = 1;
    forEachLevel([&](int level) {
      if (level < format.numInnerLevels)
        (format.levels[level].isOffset ? offset : value) *= getScale(level);
    });
    value = hasOffset() ? value + offset : value;
    return format.rounding.bits ? roundTo(format.rounding, value) : value;
  }

  /// What the format says that the element is worth, with no loss of range.
  double getValue(Row row, uint64_t k) const {
    const float step = getStep(getCode(row, k));
    if (format.rounding.bits)
      return applyScales(step,
                         [&](int level) { return getScale(level, row, k); });
    double value = step, offset = 1;
    forEachLevel([&](int level) {
      (format.levels[level].isOffset ? offset : value) *=
          getScale(level, row, k);
    });
    return hasOffset() ? value + offset : value;
  }

  /// Applies the levels that do not vary along K.
  float scaleSum(Row row, float sum) const {
    forEachLevel([&](int level) {
      if (level >= format.numInnerLevels)
        sum *= getScale(level, row, 0);
    });
    return sum;
  }

  const MatrixConfig &format;
  uint8_t *const *buffers;
  const uint64_t batch, storedRows, rows, columns;
  const GroupRows group;

private:
  uint64_t getStoredIndex(uint64_t index, uint32_t first) const {
    if (format.grouping == Grouping::Gathered)
      return group.getResultRow(index) / uint32_t(format.slots);
    return isGrouped() ? first + index : index;
  }

  void forEachDigit(auto visit) const {
    SL_UNROLL
    for (int index = 0; index < format.numDigits; ++index)
      visit(format.digits[index]);
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_MATRIX_H
