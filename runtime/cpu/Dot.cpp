//===- Dot.cpp - A dot with packed weights --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Activations are staged once. The output is then cut into blocks, each a task
// for one thread: its sums stay in the L2 cache while slices of K pass through
// the kernel, and go to the epilogue when they are complete.
//
//===----------------------------------------------------------------------===//

#include "cpu/Dot.h"
#include "cpu/Panel.h"
#include "cpu/Range.h"
#include "cpu/Staging.h"
#include "cpu/WideDot.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

static constexpr int64_t kMaxBlockRows = kMaxWideRows;
/// Up to here a dot is bound by memory, and reads its weights in order.
static constexpr int64_t kFewRows = 16;
static constexpr int64_t kMaxBlockPanels = 8;
static constexpr int64_t kMaxBlockPanelsForFewRows = 4;
static constexpr int64_t kTasksPerThread = 4;
/// Multiply-adds below which a task is not worth another thread.
static constexpr int64_t kMinTaskWork = 1 << 18;
static constexpr int64_t kSumsBytes =
    kMaxBlockRows * (kMaxBlockPanels + 1) * kPanelRows * sizeof(float);

/// An odd number of cache lines, so that rows do not share cache sets.
static int64_t getStagedStride(const DotRecipe &recipe, int64_t columns) {
  constexpr int64_t line = PanelLayout::kAlignment;
  return (divideCeil(getStagedBytes(recipe, columns) +
                         getTotalsBytes(recipe, columns),
                     line) |
          1) *
         line;
}

ScratchSize cpu::getScratchSize(DotKernel kernel, const ScaledMatrix &lhs,
                                const Format &rhs) {
  int64_t rowBytes =
      getStagedStride({kernel, *lhs.format, rhs, lhs.columns}, lhs.columns) +
      int64_t(sizeof(RowFacts));
  return {lhs.getTotalRows() * rowBytes, kSumsBytes};
}

namespace {
/// A rectangle of the output. Rows are numbered across the whole batch.
struct Block {
  int64_t firstRow, rows;
  int64_t firstPanel, panels;
  bool isLast;
  const uint8_t *weights;
  float *sums;

  int64_t getStride() const { return (panels + 1) * kPanelRows; }
};

class DotRunner {
public:
  DotRunner(const Dot &dot, const Workspace &workspace)
      : dot(dot), workspace(workspace), format(*dot.products[0].rhs.format),
        recipe(dot.kernel, *dot.lhs.format, format, dot.lhs.columns,
               workspace.kernels.sumsByteQuads),
        layout(format, kPanelRows, dot.lhs.columns),
        kernel(workspace.kernels.selectSliceKernel(recipe)),
        stagedStride(getStagedStride(recipe, dot.lhs.columns)),
        staged(workspace.shared),
        facts(reinterpret_cast<RowFacts *>(staged + dot.lhs.getTotalRows() *
                                                        stagedStride)) {}

  void run() const;

private:
  PanelReader getPanel(const Block &block, int64_t panel) const {
    return {format, layout,
            block.weights +
                (block.firstPanel + panel) * layout.getPanelBytes()};
  }
  void runBlock(const Block &block, const Product &product) const;
  void multiply(const Block &block) const;
  void multiplyFewRows(const Block &block) const;
  void multiplySlice(const Block &block, int64_t panel, int64_t begin,
                     const uint8_t *ahead, int64_t aheadStep) const;
  void prefetchScales(const uint8_t *panel, int64_t begin) const;
  void finishPanel(const Block &block, int64_t panel) const;

  const Dot &dot;
  const Workspace &workspace;
  const Format &format;
  const DotRecipe recipe;
  /// Of one panel.
  const PanelLayout layout;
  const SliceKernel kernel;
  const int64_t stagedStride, segmentBytes = getStagedBytes(recipe, 1);
  const int64_t columnBytes = kPanelRows * recipe.codeBits / 8;
  const size_t innerLevels = format.getNumInnerLevels();
  uint8_t *const staged;
  RowFacts *const facts;
};
} // namespace

void DotRunner::prefetchScales(const uint8_t *panel, int64_t begin) const {
  int64_t end = std::min(begin + recipe.sliceColumns, dot.lhs.columns);
  for (const DotRecipe::Fields *fields : {&recipe.scales, &recipe.offsets})
    for (const DotRecipe::Field &field : fields->get()) {
      int64_t bytes = kPanelRows * getStorageBytes(field.type);
      for (int64_t offset = begin / field.blockColumns * bytes,
                   last = divideCeil(end, field.blockColumns) * bytes;
           offset < last + PanelLayout::kAlignment;
           offset += PanelLayout::kAlignment)
        __builtin_prefetch(panel + field.start + offset, 0, 2);
    }
}

void DotRunner::multiplySlice(const Block &block, int64_t panel, int64_t begin,
                              const uint8_t *ahead, int64_t aheadStep) const {
  PanelReader reader = getPanel(block, panel);
  std::array<float, kPanelRows> secondScales = {};
  if (format.rounding)
    for (int lane = 0; lane < kPanelRows; ++lane)
      secondScales[lane] =
          format.levels.size() > 1 ? float(reader.getScale(1, lane, 0)) : 1;

  const uint8_t *lhs = staged + block.firstRow * stagedStride;
  const Slice slice = {
      .recipe = &recipe,
      .begin = begin,
      .length = std::min(recipe.sliceColumns,
                         roundUp(dot.lhs.columns - begin, recipe.segment)),
      .codes = reader.data + layout.getCodesStart() + begin * columnBytes,
      .panel = reader.data,
      .secondScales = secondScales.data(),
      .lhs = lhs + begin / recipe.segment * segmentBytes,
      .lhsStride = stagedStride,
      .rows = block.rows,
      .lhsTotals = recipe.offsetColumns
                       ? lhs + getStagedBytes(recipe, dot.lhs.columns) +
                             getTotalsBytes(recipe, begin)
                       : nullptr,
      .sums = block.sums + panel * kPanelRows,
      .sumsStride = block.getStride(),
      .ahead = ahead,
      .aheadStep = aheadStep};
  kernel(slice);
  if (recipe.offsetColumns)
    workspace.kernels.addOffsets(slice);
}

/// Reads the weights in order, and prefetches the whole of the next panel
/// evenly. After a block's last one, that most likely starts this thread's next
/// block.
void DotRunner::multiplyFewRows(const Block &block) const {
  const int64_t step =
      layout.getPanelBytes() / divideCeil(dot.lhs.columns, recipe.segment);
  const int64_t sliceStep = recipe.sliceColumns / recipe.segment * step;
  for (int64_t panel = 0; panel < block.panels; ++panel) {
    const uint8_t *ahead =
        getPanel(block, std::min(panel + 1, block.panels - block.isLast)).data;
    for (int64_t begin = 0, offset = 0; begin < dot.lhs.columns;
         begin += recipe.sliceColumns, offset += sliceStep)
      multiplySlice(block, panel, begin, ahead + offset, step);
  }
}

/// A slice of activations serves every panel while it is in the L2 cache.
void DotRunner::multiply(const Block &block) const {
  const int64_t step = recipe.sliceColumns;
  const int64_t count = block.panels * divideCeil(dot.lhs.columns, step);
  auto locate = [&](int64_t index) {
    return std::pair(index % block.panels, index / block.panels * step);
  };
  for (int64_t index = 0; index < count; ++index) {
    auto [panel, begin] = locate(index);
    auto [nextPanel, nextBegin] =
        index + 1 < count ? locate(index + 1)
                          : std::pair(block.panels - block.isLast, int64_t(0));
    const uint8_t *next = getPanel(block, nextPanel).data;
    prefetchScales(next, nextBegin);
    multiplySlice(block, panel, begin,
                  next + layout.getCodesStart() + nextBegin * columnBytes,
                  recipe.segment * columnBytes);
  }
}

/// Applies the scales that are constant along K, and redoes in f64 the sums for
/// which f32 lacked the range.
void DotRunner::finishPanel(const Block &block, int64_t panel) const {
  PanelReader reader = getPanel(block, panel);
  std::array<double, kPanelRows> factors;
  factors.fill(1);
  ExponentRange range;
  for (int lane = 0; lane < kPanelRows; ++lane) {
    for (size_t level = innerLevels; level < format.levels.size(); ++level)
      factors[lane] *= reader.getScale(level, lane, 0);
    range.min = std::min(range.min, reader.getRange(lane).min);
    range.max = std::max(range.max, reader.getRange(lane).max);
  }

  std::array<WideRow, kMaxBlockRows> wideRows;
  size_t numWideRows = 0;
  for (int64_t index = 0; index < block.rows; ++index) {
    int64_t row = block.firstRow + index;
    float *sums = block.sums + index * block.getStride() + panel * kPanelRows;
    if (!isOrdinary(facts[row].range, range)) {
      wideRows[numWideRows++] = {row, sums};
      continue;
    }
    double factor = facts[row].factor;
    if (recipe.sumsIntegers)
      for (int lane = 0; lane < kPanelRows; ++lane)
        sums[lane] =
            float(std::bit_cast<int32_t>(sums[lane]) * factor * factors[lane]);
    else
      for (int lane = 0; lane < kPanelRows; ++lane)
        sums[lane] = float(sums[lane] * factor * factors[lane]);
  }
  if (numWideRows > 0)
    multiplyWide(dot.lhs, reader, {wideRows.data(), numWideRows});
}

void DotRunner::runBlock(const Block &block, const Product &product) const {
  std::fill_n(block.sums, block.rows * block.getStride(), 0.0F);
  if (block.rows <= kFewRows)
    multiplyFewRows(block);
  else
    multiply(block);
  if (dot.accumulator == ElementType::F32)
    for (int64_t panel = 0; panel < block.panels; ++panel)
      finishPanel(block, panel);

  int64_t endColumn = (block.firstPanel + block.panels) * kPanelRows;
  product.epilogue.function(
      product.epilogue.buffers, product.epilogue.extent, block.firstRow,
      block.firstRow + block.rows, block.firstPanel * kPanelRows,
      std::min(endColumn, product.rhs.rows), block.sums, block.getStride());
}

void DotRunner::run() const {
  const int64_t totalRows = dot.lhs.getTotalRows();
  workspace.forEachRowRange(
      totalRows, dot.lhs.columns, [&](int64_t begin, int64_t end, int) {
        for (int64_t row = begin; row < end; ++row)
          facts[row] =
              stageRow(recipe, dot.lhs, row, staged + row * stagedStride);
      });

  const int64_t batch = dot.products[0].rhs.batch, rows = totalRows / batch;
  const int64_t blockRows = divideCeil(rows, divideCeil(rows, kMaxBlockRows));
  const int64_t rowBlocks = divideCeil(rows, blockRows);
  // A product that reads the previous one follows it, in the same tasks.
  auto countPanels = [](const Product &product) {
    return product.readsPrevious ? 0 : divideCeil(product.rhs.rows, kPanelRows);
  };
  int64_t totalPanels = 0, panelBlocks = 0;
  for (const Product &product : dot.products)
    totalPanels += countPanels(product);
  int64_t blockPanels = std::max(
      totalPanels * rowBlocks * batch /
          (kTasksPerThread * workspace.pool.getNumThreads()),
      divideCeil(kMinTaskWork, blockRows * kPanelRows * dot.lhs.columns));
  blockPanels =
      std::min(blockPanels, blockRows <= kFewRows ? kMaxBlockPanelsForFewRows
                                                  : kMaxBlockPanels);
  for (const Product &product : dot.products)
    panelBlocks += divideCeil(countPanels(product), blockPanels);

  auto runTask = [&](int64_t task, int thread) {
    int64_t firstPanel = task % panelBlocks * blockPanels;
    int64_t firstRow = task / panelBlocks % rowBlocks * blockRows;
    int64_t matrix = task / panelBlocks / rowBlocks;
    auto product = dot.products.begin();
    for (; firstPanel >= countPanels(*product); ++product)
      firstPanel -= roundUp(countPanels(*product), blockPanels);
    const int64_t panels = countPanels(*product);
    do
      runBlock(
          {.firstRow = matrix * rows + firstRow,
           .rows = std::min(blockRows, rows - firstRow),
           .firstPanel = firstPanel,
           .panels = std::min(blockPanels, panels - firstPanel),
           .isLast = firstPanel + blockPanels >= panels,
           .weights =
               product->rhs.data + matrix * panels * layout.getPanelBytes(),
           .sums = reinterpret_cast<float *>(workspace.getPrivate(thread))},
          *product);
    while (++product != dot.products.end() && product->readsPrevious);
  };
  workspace.pool.forEachInRuns(batch * rowBlocks * panelBlocks, runTask);
}

void cpu::runDot(const Dot &dot, const Workspace &workspace) {
  if (dot.lhs.getTotalRows() > 0)
    DotRunner(dot, workspace).run();
}
