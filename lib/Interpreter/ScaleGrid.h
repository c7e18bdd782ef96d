//===- ScaleGrid.h - Where an element's scales are --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This computes positions from a layout's digits itself. It shares no code with
// the kernels, so that it can catch their mistakes. A program cannot observe
// the bytes of packed panels, so the interpreter keeps those row-major.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_INTERPRETER_SCALEGRID_H
#define SCALELOOM_LIB_INTERPRETER_SCALEGRID_H

#include "Values.h"

namespace mlir::sl::interpreter {

/// The scales of one level, as a batch of matrices.
class ScaleGrid {
public:
  ScaleGrid(ScaledType type, ArrayRef<int64_t> shape, size_t index)
      : level(type.getFormat().levels[index]),
        layout(index == 0 ? type.getLayout() : Layout()),
        matrixRows(shape.drop_back().back()),
        blockRows(level.rows == ScaleLevel::kAll ? matrixRows : level.rows),
        blockColumns(level.columns == ScaleLevel::kAll ? shape.back()
                                                       : level.columns),
        batch(level.isGlobal() ? 1 : llvm::product_of(shape.drop_back(2))),
        rows(level.rows == ScaleLevel::kAll
                 ? 1
                 : llvm::divideCeilSigned(matrixRows, blockRows)),
        columns(shape.back() / blockColumns) {}

  int64_t getStoredSize() const {
    int64_t size = batch;
    for (const scaleloom::Digit &digit : layout.getDigits())
      size *= getRadix(digit);
    return size;
  }

  /// Where the scale of an element is. `row` runs over the whole batch.
  int64_t locate(int64_t row, int64_t column) const {
    int64_t position = level.isGlobal() ? 0 : row / matrixRows;
    for (const scaleloom::Digit &digit : layout.getDigits()) {
      int64_t index = digit.axis == scaleloom::Axis::Row
                          ? row % matrixRows / blockRows
                          : column / blockColumns;
      position =
          position * getRadix(digit) + index / digit.divisor % getRadix(digit);
    }
    return position;
  }

  int64_t getBlockColumns() const { return blockColumns; }

private:
  int64_t getRadix(const scaleloom::Digit &digit) const {
    if (digit.modulus != scaleloom::Digit::kNoModulus)
      return digit.modulus;
    return llvm::divideCeilSigned(
        digit.axis == scaleloom::Axis::Row ? rows : columns, digit.divisor);
  }

  ScaleLevel level;
  Layout layout;
  int64_t matrixRows, blockRows, blockColumns, batch, rows, columns;
};

/// One for each level; none for a tensor.
inline SmallVector<ScaleGrid, 2> getGrids(Type type, ArrayRef<int64_t> shape) {
  SmallVector<ScaleGrid, 2> grids;
  for (size_t level = 0; level < getFormat(type).levels.size(); ++level)
    grids.emplace_back(cast<ScaledType>(type), shape, level);
  return grids;
}

} // namespace mlir::sl::interpreter

#endif // SCALELOOM_LIB_INTERPRETER_SCALEGRID_H
