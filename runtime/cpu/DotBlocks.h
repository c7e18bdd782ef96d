//===- DotBlocks.h - The tasks of dense and ragged dots ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_DOTBLOCKS_H
#define SCALELOOM_RUNTIME_CPU_DOTBLOCKS_H

#include "cpu/BlockKernel.h"
#include "cpu/Dot.h"

namespace scaleloom::cpu {

/// From one staged row to the next, in bytes.
inline int64_t getStagedStride(const DotRecipe &recipe, int64_t columns) {
  return getRowStride(getFactsStart(recipe, columns) +
                      int64_t(sizeof(RowFacts)));
}

/// The panels for which a product needs tasks. One that reads the previous
/// product needs none, as it runs in that product's tasks.
inline int64_t countPanels(const Product &product) {
  return product.readsPrevious ? 0 : divideCeil(product.rhs.rows, kPanelRows);
}

/// The tasks that multiply a range of staged rows by one matrix of each
/// product.
class MatrixTasks {
public:
  /// `matrices` is how many matrices run at once, which sets the size of a
  /// task.
  MatrixTasks(const Dot &dot, int64_t matrix, int64_t firstRow, int64_t rows,
              int64_t matrices, int threads)
      : dot(dot), matrix(matrix), firstRow(firstRow), rows(rows),
        shape(rows, countBlocks(1) * matrices, dot.lhs.columns, threads),
        panelBlocks(countBlocks(shape.panels)) {}

  int64_t size() const { return divideCeil(rows, shape.rows) * panelBlocks; }

  /// Calls `visit(product, block)` for each block of a task, in order.
  void forEachBlock(int64_t task, const BlockKernel &kernel, uint8_t *sums,
                    auto visit) const {
    int64_t firstPanel = task % panelBlocks * shape.panels;
    const int64_t row = task / panelBlocks * shape.rows;
    auto product = dot.products.begin();
    for (; firstPanel >= countPanels(*product); ++product)
      firstPanel -= roundUp(countPanels(*product), shape.panels);
    const int64_t panels = countPanels(*product);
    do {
      visit(
          *product,
          Block{.firstRow = firstRow + row,
                .rows = std::min(shape.rows, rows - row),
                .firstPanel = firstPanel,
                .panels = std::min(shape.panels, panels - firstPanel),
                .isLast = firstPanel + shape.panels >= panels,
                .weights = product->rhs.data +
                           matrix * panels * kernel.getLayout().getPanelBytes(),
                .sums = reinterpret_cast<float *>(sums)});
    } while (++product != dot.products.end() && product->readsPrevious);
  }

private:
  int64_t countBlocks(int64_t panels) const {
    int64_t count = 0;
    for (const Product &product : dot.products)
      count += divideCeil(countPanels(product), panels);
    return count;
  }

  const Dot &dot;
  const int64_t matrix, firstRow, rows;
  const BlockShape shape;
  const int64_t panelBlocks;
};

/// Runs the epilogue on `rows` rows of the block, starting at its row `first`.
/// They become the result's rows from `resultRow` on.
inline void runEpilogue(const Product &product, const Block &block,
                        int64_t first, int64_t rows, int64_t resultRow) {
  const int64_t endColumn = (block.firstPanel + block.panels) * kPanelRows;
  product.epilogue.function(
      product.epilogue.buffers, product.epilogue.extent, resultRow,
      resultRow + rows, block.firstPanel * kPanelRows,
      std::min(endColumn, product.rhs.rows),
      block.sums + first * block.getStride(), block.getStride());
}

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_DOTBLOCKS_H
