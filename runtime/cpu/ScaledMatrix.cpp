//===- ScaledMatrix.cpp - A view of an unpacked operand -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/ScaledMatrix.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::cpu;

ScaleRow::ScaleRow(ElementType type, uint8_t *matrix, const Layout &layout,
                   int64_t rows, int64_t columns, int64_t row)
    : type(type), bytes(getStorageBytes(type)), isRowMajor(layout.isRowMajor()),
      columns(columns),
      table(bytes == 1 ? getDecodeTable(type).data() : nullptr),
      data(matrix + row * columns * bytes) {
  if (!isRowMajor)
    data = matrix +
           addressing.emplace(layout, rows, columns).getOffset(Axis::Row, row) *
               bytes;
}

void ScaleRow::setCodes(const uint32_t *codes) const {
  if (isRowMajor && bytes == 4)
    std::memcpy(data, codes, columns * bytes);
  else if (isRowMajor && bytes == 1)
    std::copy_n(codes, columns, data);
  else
    for (int64_t block = 0; block < columns; ++block)
      setCode(block, codes[block]);
}

static const Layout &getLayout(const ScaledMatrix &matrix, size_t level) {
  static const Layout rowMajor;
  return level == 0 ? *matrix.scaleLayout : rowMajor;
}

static int64_t getScaleBytesPerMatrix(const ScaledMatrix &matrix,
                                      size_t index) {
  const ScaleLevel &level = matrix.format->levels[index];
  return getStorageBytes(level.type) *
         getLayout(matrix, index)
             .getSize(level.getScaleRows(matrix.rows),
                      level.getScaleColumns(matrix.columns));
}

int64_t ScaledMatrix::getScaleBytes(size_t level) const {
  return getScaleBytesPerMatrix(*this, level) *
         (format->levels[level].isGlobal() ? 1 : batch);
}

ScaleRow ScaledMatrix::getScales(size_t index, int64_t row) const {
  const ScaleLevel &level = format->levels[index];
  uint8_t *matrix = scales[index];
  if (scaleStride)
    return {level.type, matrix + row * scaleStride,     getLayout(*this, index),
            1,          level.getScaleColumns(columns), 0};
  if (!level.isGlobal() && row >= rows)
    matrix += row / rows * getScaleBytesPerMatrix(*this, index);
  return {level.type,
          matrix,
          getLayout(*this, index),
          level.getScaleRows(rows),
          level.getScaleColumns(columns),
          level.rows == ScaleLevel::kAll ? 0 : row % rows / level.rows};
}

void ScaledMatrix::decodeRow(int64_t row, int64_t begin,
                             std::span<double> values) const {
  const uint8_t *rowCodes = getCodes(row);
  int bytes = getStorageBytes(format->element);
  const float *table =
      bytes == 1 ? getDecodeTable(format->element).data() : nullptr;
  std::array<double, Format::kMaxLevels> factors = {};
  int64_t end = begin + std::ssize(values);
  for (int64_t k = begin; k < end;) {
    // Find the run over which no scale changes.
    int64_t runEnd = end;
    for (size_t level = 0; level < format->levels.size(); ++level) {
      int64_t block = format->levels[level].getBlockColumns(columns);
      factors[level] = getScales(level, row).getValue(k / block);
      runEnd = std::min(runEnd, roundUp(k + 1, block));
    }
    for (; k < runEnd; ++k) {
      uint64_t code = loadCode(rowCodes, k, bytes);
      values[k - begin] =
          format->getValue(table ? table[code] : decode(format->element, code),
                           {factors.data(), format->levels.size()});
    }
  }
}

void ScaledMatrix::widenRow(int64_t row, float *values) const {
  const uint8_t *source = getCodes(row);
  const int64_t count = columns;
  switch (format->element) {
  case ElementType::F32:
    std::memcpy(values, source, count * sizeof(float));
    return;
  case ElementType::BF16:
    for (int64_t k = 0; k < count; ++k)
      values[k] = widenBF16(loadCode(source, k, 2));
    return;
  case ElementType::F16:
    for (int64_t k = 0; k < count; ++k)
      values[k] = widenF16(loadCode(source, k, 2));
    return;
  default:
    std::span<const float, 256> table = getDecodeTable(format->element);
    auto zero = float(format->zero);
    for (int64_t k = 0; k < count; ++k)
      values[k] = table[source[k]] - zero;
  }
}

void ScaledMatrix::copyRow(int64_t row, const ScaledMatrix &output,
                           int64_t outputRow) const {
  std::copy_n(getCodes(row), columns * getStorageBytes(format->element),
              output.getCodes(outputRow));
  copyScales(row, output, outputRow);
}

void ScaledMatrix::copyScales(int64_t row, const ScaledMatrix &output,
                              int64_t outputRow) const {
  for (size_t level = 0; level < format->levels.size(); ++level) {
    const ScaleLevel &shared = output.format->levels[level];
    // Of the rows that share a scale, only the first writes it, so that threads
    // do not race.
    const int64_t sharers =
        shared.rows != ScaleLevel::kAll ? shared.rows : output.rows;
    if (!output.scaleStride &&
        (shared.isGlobal() ? outputRow : outputRow % output.rows % sharers) !=
            0)
      continue;
    ScaleRow from = getScales(level, row),
             to = output.getScales(level, outputRow);
    for (int64_t block = 0; block < from.size(); ++block)
      to.setCode(block, from.getCode(block));
  }
}
