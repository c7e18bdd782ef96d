//===- RaggedDot.cpp - A dot with a matrix for each group -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Rows are sorted as they are staged, and go back to their places in the
// epilogue. In between each group is a dense dot, and the threads share the
// blocks of all groups.
//
//===----------------------------------------------------------------------===//

#include "cpu/RaggedDot.h"
#include "cpu/DotBlocks.h"
#include "support/Error.h"

#include <numeric>

using namespace scaleloom;
using namespace scaleloom::cpu;

void Groups::check() const {
  int64_t left = rows;
  for (size_t index = 0; index < values.size(); ++index) {
    const int64_t value = values[index];
    if (byId && (value < 0 || value >= count))
      fail("the id ", value,
           " names no group of a ragged dot, whose groups run from 0 to ",
           count - 1);
    if (!byId && (value < 0 || value > left))
      fail("the group sizes of a ragged dot are negative or do not fit its ",
           rows, " rows: group ", index, " has ", value);
    left -= value;
  }
}

namespace {
/// The rows, sorted by group. An extra last group holds the rows that the group
/// sizes leave over, whose sums are zero.
class SortedRows {
public:
  SortedRows(const Groups &groups, uint8_t *scratch)
      : starts(reinterpret_cast<int64_t *>(scratch)),
        firstTasks(starts + groups.count + 2),
        resultRows(reinterpret_cast<int32_t *>(firstTasks + groups.count + 2)),
        places(resultRows + groups.rows), sourceRows(places + groups.rows) {}

  static int64_t getBytes(const Groups &groups) {
    return roundUp(2 * (groups.count + 2) * int64_t(sizeof(int64_t)) +
                       3 * groups.rows * int64_t(sizeof(int32_t)),
                   PanelLayout::kAlignment);
  }

  /// A stable counting sort. `slots` rows of the result share a source row.
  void sort(const Groups &groups, int64_t slots) const {
    std::fill_n(starts, groups.count + 2, 0);
    if (groups.byId)
      for (int32_t id : groups.values)
        ++starts[id + 1];
    else
      std::ranges::copy(groups.values, starts + 1);
    std::partial_sum(starts, starts + groups.count + 1, starts);
    starts[groups.count + 1] = groups.rows;

    // `firstTasks` is filled later, so it can hold each group's cursor for now.
    int64_t *next = firstTasks;
    std::copy_n(starts, groups.count, next);
    for (int32_t row = 0; row < groups.rows; ++row) {
      places[row] = groups.byId ? int32_t(next[groups.values[row]]++) : row;
      resultRows[places[row]] = row;
      sourceRows[places[row]] = int32_t(row / slots);
    }
  }

  int64_t getSize(int64_t group) const {
    return starts[group + 1] - starts[group];
  }

  /// The first sorted row and the first task of each group, and then their
  /// ends.
  int64_t *const starts, *const firstTasks;
  /// `resultRows` and `sourceRows` map a sorted row to its row of the result
  /// and of the left operand. `places` is the inverse of `resultRows`.
  int32_t *const resultRows, *const places, *const sourceRows;
};
} // namespace

ScratchSize cpu::getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                                const Format &rhs, const Groups &groups) {
  ScratchSize size = getScratchSize(
      kernel,
      {lhs.format, lhs.scaleLayout, 1, groups.rows, lhs.columns, nullptr}, rhs);
  size.shared += SortedRows::getBytes(groups);
  return size;
}

static void addGroupBias(const Product &product, const Block &block,
                         int64_t group) {
  const int64_t first = block.firstPanel * kPanelRows,
                columns = std::min(block.panels * kPanelRows,
                                   product.rhs.rows - first);
  const float *bias = product.bias + group * product.rhs.rows + first;
  for (int64_t row = 0; row < block.rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      block.sums[row * block.getStride() + column] += bias[column];
}

/// Runs the epilogue once for each run of rows that are adjacent in the result.
static void scatterRows(const Product &product, const Block &block,
                        const int32_t *resultRows) {
  resultRows += block.firstRow;
  for (int64_t first = 0, end = 1; first < block.rows; ++end)
    if (end == block.rows || resultRows[end] != resultRows[end - 1] + 1) {
      runEpilogue(product, block, first, end - first, resultRows[first]);
      first = end;
    }
}

void cpu::runRaggedDot(const Dot &dot, const Groups &groups,
                       const Workspace &workspace) {
  groups.check();
  if (groups.rows == 0)
    return;
  const int64_t k = dot.lhs.columns,
                slots = groups.rows / dot.lhs.getTotalRows();
  const SortedRows sorted(groups, workspace.shared);
  sorted.sort(groups, slots);

  const BlockKernel kernel(dot.kernel, dot.accumulator, *dot.lhs.format,
                           *dot.products[0].rhs.format, k, workspace.kernels);
  const StagedMatrix lhs = {
      dot.lhs, workspace.shared + SortedRows::getBytes(groups),
      getStagedStride(kernel.getRecipe(), k), sorted.sourceRows};
  auto stageRows = [&](int64_t begin, int64_t end, int) {
    for (int64_t row = begin; row < end; ++row) {
      const int32_t *places = sorted.places + row * slots;
      stageRow(kernel.getRecipe(), dot.lhs, row, lhs.getRow(places[0]));
      for (int64_t slot = 1; slot < slots; ++slot)
        std::copy_n(lhs.getRow(places[0]), lhs.stride,
                    lhs.getRow(places[slot]));
    }
  };
  workspace.forEachRowRange(dot.lhs.getTotalRows(), k, stageRows);

  auto getTasks = [&](int64_t group) {
    return MatrixTasks(dot, std::min(group, groups.count - 1),
                       sorted.starts[group], sorted.getSize(group),
                       std::min(groups.count, groups.rows),
                       workspace.pool.getNumThreads());
  };
  int64_t *const firstTasks = sorted.firstTasks, *const end = firstTasks +
                                                              groups.count + 1;
  firstTasks[0] = 0;
  for (int64_t group = 0; group <= groups.count; ++group)
    firstTasks[group + 1] =
        firstTasks[group] +
        (sorted.getSize(group) ? getTasks(group).size() : 0);

  workspace.pool.forEachInRuns(*end, [&](int64_t task, int thread) {
    const int64_t group =
        std::upper_bound(firstTasks, end, task) - firstTasks - 1;
    auto compute = [&](const Product &product, const Block &block) {
      if (group == groups.count)
        std::fill_n(block.sums, block.rows * block.getStride(), 0.0F);
      else
        kernel.multiply(lhs, block);
      if (product.bias && group < groups.count)
        addGroupBias(product, block, group);
      scatterRows(product, block, sorted.resultRows);
    };
    getTasks(group).forEachBlock(task - firstTasks[group], kernel,
                                 workspace.getPrivate(thread), compute);
  });
}
