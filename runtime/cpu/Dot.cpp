//===- Dot.cpp - A dot with packed weights --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Activations are staged once. The output is then cut into blocks, whose sums
// go to the epilogue when they are complete.
//
//===----------------------------------------------------------------------===//

#include "cpu/Dot.h"
#include "cpu/BlockKernel.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

static int64_t getStagedStride(const DotRecipe &recipe, int64_t columns) {
  return getRowStride(getFactsStart(recipe, columns) +
                      int64_t(sizeof(RowFacts)));
}

ScratchSize cpu::getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                                const Format &rhs) {
  int64_t stride = 0;
  for (const KernelSet *set : getAvailableKernels())
    stride = std::max(stride, getStagedStride({kernel, *lhs.format, rhs,
                                               lhs.columns, set->traits},
                                              lhs.columns));
  return {lhs.getTotalRows() * stride, Block::kSumsBytes};
}

/// A product that reads the previous one follows it, in the same tasks.
static int64_t countPanels(const Product &product) {
  return product.readsPrevious ? 0 : divideCeil(product.rhs.rows, kPanelRows);
}

static void runEpilogue(const Product &product, const Block &block) {
  const int64_t endColumn = (block.firstPanel + block.panels) * kPanelRows;
  product.epilogue.function(
      product.epilogue.buffers, product.epilogue.extent, block.firstRow,
      block.firstRow + block.rows, block.firstPanel * kPanelRows,
      std::min(endColumn, product.rhs.rows), block.sums, block.getStride());
}

void cpu::runDot(const Dot &dot, const Workspace &workspace) {
  const int64_t totalRows = dot.lhs.getTotalRows(), k = dot.lhs.columns;
  if (totalRows == 0)
    return;
  const BlockKernel kernel(dot.kernel, dot.accumulator, *dot.lhs.format,
                           *dot.products[0].rhs.format, k, workspace.kernels);
  const StagedMatrix lhs = {dot.lhs, workspace.shared,
                            getStagedStride(kernel.getRecipe(), k)};
  workspace.forEachRowRange(totalRows, k, [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row)
      stageRow(kernel.getRecipe(), dot.lhs, row, lhs.getRow(row));
  });

  const int64_t batch = dot.products[0].rhs.batch, rows = totalRows / batch;
  int64_t totalPanels = 0, panelBlocks = 0;
  for (const Product &product : dot.products)
    totalPanels += countPanels(product);
  const BlockShape shape(rows, totalPanels * batch, k,
                         workspace.pool.getNumThreads());
  const int64_t rowBlocks = divideCeil(rows, shape.rows);
  for (const Product &product : dot.products)
    panelBlocks += divideCeil(countPanels(product), shape.panels);

  auto runTask = [&](int64_t task, int thread) {
    int64_t firstPanel = task % panelBlocks * shape.panels;
    int64_t firstRow = task / panelBlocks % rowBlocks * shape.rows;
    int64_t matrix = task / panelBlocks / rowBlocks;
    auto product = dot.products.begin();
    for (; firstPanel >= countPanels(*product); ++product)
      firstPanel -= roundUp(countPanels(*product), shape.panels);
    const int64_t panels = countPanels(*product);
    do {
      const Block block = {
          .firstRow = matrix * rows + firstRow,
          .rows = std::min(shape.rows, rows - firstRow),
          .firstPanel = firstPanel,
          .panels = std::min(shape.panels, panels - firstPanel),
          .isLast = firstPanel + shape.panels >= panels,
          .weights = product->rhs.data +
                     matrix * panels * kernel.getLayout().getPanelBytes(),
          .sums = reinterpret_cast<float *>(workspace.getPrivate(thread))};
      kernel.multiply(lhs, block);
      runEpilogue(*product, block);
    } while (++product != dot.products.end() && product->readsPrevious);
  };
  workspace.pool.forEachInRuns(batch * rowBlocks * panelBlocks, runTask);
}
