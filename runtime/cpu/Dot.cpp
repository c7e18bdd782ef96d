//===- Dot.cpp - A dot with packed weights --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The activations are staged once (see Staging.h). The output is then cut into
// blocks, whose sums go to the epilogue when they are complete.
//
//===----------------------------------------------------------------------===//

#include "cpu/Dot.h"
#include "cpu/DotBlocks.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

ScratchSize cpu::getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                                const Format &rhs) {
  int64_t stride = 0;
  for (const KernelSet *set : getAvailableKernels())
    stride = std::max(stride, getStagedStride({kernel, *lhs.format, rhs,
                                               lhs.columns, set->traits},
                                              lhs.columns));
  return {lhs.getTotalRows() * stride, Block::kSumsBytes};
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
  auto getTasks = [&](int64_t matrix) {
    return MatrixTasks(dot, matrix, matrix * rows, rows, batch,
                       workspace.pool.getNumThreads());
  };
  const MatrixTasks first = getTasks(0);
  const int64_t count = first.size();
  workspace.pool.forEachInRuns(batch * count, [&](int64_t task, int thread) {
    (task < count ? first : getTasks(task / count))
        .forEachBlock(task % count, kernel, workspace.getPrivate(thread),
                      [&](const Product &product, const Block &block) {
                        kernel.multiply(lhs, block);
                        runEpilogue(product, block, 0, block.rows,
                                    block.firstRow);
                      });
  });
}
