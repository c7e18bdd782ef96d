//===- BlockKernel.cpp - One rectangle of a dot ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/BlockKernel.h"
#include "cpu/Range.h"

using namespace scaleloom;
using namespace scaleloom::cpu;

/// With up to this many rows, a dot is bound by memory bandwidth, so it reads
/// its weights in address order.
static constexpr int64_t kFewRows = 16;
static constexpr int64_t kMaxPanelsForFewRows = 4;
static constexpr int64_t kTasksPerThread = 4;
/// How many bytes ahead of the kernel a single panel is prefetched.
static constexpr int64_t kStreamDistance = 6144;
/// Whether to prefetch into the L1 cache rather than the L2. That is faster on
/// AMD's Zen 5, and has not been timed on other makers' cores.
#ifdef __x86_64__
static const bool kStreamsToL1 =
    (__builtin_cpu_init(), __builtin_cpu_is("amd"));
#else
static constexpr bool kStreamsToL1 = false;
#endif
/// The activations of more rows than this need the L1 cache for themselves.
static constexpr int64_t kMaxRowsForL1 = 8;
/// Multiply-adds below which a task is not worth another thread.
static constexpr int64_t kMinBlockWork = 1 << 18;

BlockShape::BlockShape(int64_t totalRows, int64_t totalPanels, int64_t k,
                       int threads)
    : rows(divideCeil(totalRows, divideCeil(totalRows, Block::kMaxRows))),
      panels(std::min(
          std::max(totalPanels * divideCeil(totalRows, rows) /
                       (kTasksPerThread * threads),
                   divideCeil(kMinBlockWork, rows * kPanelRows * k)),
          rows <= kFewRows ? kMaxPanelsForFewRows : Block::kMaxPanels)) {
  // Kernels take panels in twos and fours.
  panels = int64_t(std::bit_floor(uint64_t(panels)));
}

BlockKernel::BlockKernel(DotKernel kernel, ElementType accumulator,
                         const Format &lhs, const Format &rhs, int64_t k,
                         const KernelSet &kernels, bool hasBias)
    : format(rhs), kernels(kernels), accumulator(accumulator), k(k),
      recipe(kernel, lhs, rhs, k, kernels.traits),
      layout(rhs, kPanelRows, k, hasBias) {}

void BlockKernel::prefetchScales(uintptr_t panel, int64_t begin) const {
  int64_t end = std::min(begin + recipe.sliceColumns, k);
  for (const DotRecipe::Fields *fields : {&recipe.scales, &recipe.offsets})
    for (const DotRecipe::Field &field : fields->get()) {
      int64_t bytes = kPanelRows * getStorageBytes(field.type);
      for (int64_t offset = begin / field.blockColumns * bytes,
                   last = divideCeil(end, field.blockColumns) * bytes;
           offset < last + PanelLayout::kAlignment;
           offset += PanelLayout::kAlignment)
        prefetch(panel + field.start + offset);
    }
}

/// The address at which to prefetch `panel`, which may be past the block's end:
/// that is most likely where this thread's next block starts. Past the end of
/// the matrix, this gives the block's first panel, which is cached already.
uintptr_t BlockKernel::locateNext(const Block &block, int64_t panel) const {
  return reinterpret_cast<uintptr_t>(
      getPanel(block, panel >= block.panels && block.isLast ? 0 : panel).data);
}

void BlockKernel::multiplySlice(const StagedMatrix &lhs, const Block &block,
                                int64_t panel, int64_t begin, uintptr_t next,
                                int64_t nextBytes) const {
  const int panels = countPanels(block, panel);
  std::array<float, SliceKernel::kMaxPanels * kPanelRows> secondScales;
  if (format.rounding)
    for (int at = 0; at < panels * kPanelRows; ++at)
      secondScales[at] = format.levels.size() > 1 && !format.levels[1].isOffset
                             ? float(getPanel(block, panel + at / kPanelRows)
                                         .getScale(1, at % kPanelRows, 0))
                             : 1;

  const uint8_t *row = lhs.getRow(block.firstRow),
                *weights = getPanel(block, panel).data;
  const Slice slice = {
      .recipe = &recipe,
      .begin = begin,
      .length =
          std::min(recipe.sliceColumns, roundUp(k - begin, recipe.segment)),
      .codes = weights + layout.getCodesStart() + begin * columnBytes,
      .panel = weights,
      .panels = panels,
      .panelBytes = layout.getPanelBytes(),
      .secondScales = secondScales.data(),
      .lhs = row + begin / recipe.segment * segmentBytes,
      .lhsStride = lhs.stride,
      .rows = block.rows,
      .lhsTotals = recipe.offsetColumns
                       ? row + totalsStart + getTotalsBytes(recipe, begin)
                       : nullptr,
      .sums = block.sums + panel * kPanelRows,
      .sumsStride = block.getStride(),
      .next = next,
      .nextBytes = nextBytes,
      .isNextWhole = block.rows <= kFewRows,
      .isNextNear = kStreamsToL1 && block.rows <= kMaxRowsForL1 && panels == 1};
  kernel.multiply(slice);
  if (recipe.offsetColumns)
    kernels.addOffsets(slice);
}

/// Memory is fastest as a single stream, so the weights are prefetched in
/// address order: kStreamDistance ahead if the kernel takes one panel, and a
/// whole group ahead if it takes several.
void BlockKernel::multiplyFewRows(const StagedMatrix &lhs,
                                  const Block &block) const {
  const int64_t step = recipe.sliceColumns, bytes = layout.getPanelBytes(),
                sliceBytes = std::min(divideCeil(bytes * step, k), bytes);
  for (int64_t panel = 0, count; panel < block.panels; panel += count) {
    count = countPanels(block, panel);
    const uintptr_t next = count > 1
                               ? locateNext(block, panel + count)
                               : locateNext(block, panel) +
                                     layout.getCodesStart() + kStreamDistance;
    for (int64_t begin = 0, done = 0; begin < k;
         begin += step, done += sliceBytes)
      multiplySlice(lhs, block, panel, begin, next + count * done,
                    std::clamp<int64_t>(bytes - done, 0, sliceBytes));
  }
}

/// A slice of activations serves every panel while it is in the L2 cache.
void BlockKernel::multiplyManyRows(const StagedMatrix &lhs,
                                   const Block &block) const {
  const int64_t step = recipe.sliceColumns;
  for (int64_t begin = 0; begin < k; begin += step)
    for (int64_t panel = 0, end; panel < block.panels; panel = end) {
      end = panel + countPanels(block, panel);
      const bool wraps = end == block.panels && begin + step < k;
      const int64_t nextBegin = wraps                ? begin + step
                                : end < block.panels ? begin
                                                     : 0;
      const uintptr_t next = locateNext(block, wraps ? 0 : end);
      for (int64_t at = 0; at < end - panel; ++at)
        prefetchScales(next + at * layout.getPanelBytes(), nextBegin);
      multiplySlice(lhs, block, panel, begin,
                    next + layout.getCodesStart() + nextBegin * columnBytes,
                    step * columnBytes);
    }
}

/// Applies the scales that are constant along K, and redoes in f64 the sums for
/// which f32 lacked the range.
void BlockKernel::finishPanel(const StagedMatrix &lhs, const Block &block,
                              int64_t panel) const {
  PanelReader reader = getPanel(block, panel);
  std::array<double, kPanelRows> factors;
  factors.fill(1);
  for (size_t level = innerLevels; level < format.levels.size(); ++level)
    reader.applyScales(level, factors);
  ExponentRange range;
  for (int lane = 0; lane < kPanelRows; ++lane) {
    range.min = std::min(range.min, reader.getRange(lane).min);
    range.max = std::max(range.max, reader.getRange(lane).max);
  }
  // The kernel multiplies K's padding by zeros. A padded weight may round to
  // f16's infinity when no real weight does, and would make the sum NaN.
  if (format.rounding == ElementType::F16 && k % recipe.segment != 0 &&
      range.max > getInfo(ElementType::F16).maxExponent)
    range = ExponentRange::getExtreme();

  std::array<WideRow, Block::kMaxRows> wideRows;
  size_t numWideRows = 0;
  for (int64_t index = 0; index < block.rows; ++index) {
    int64_t row = block.firstRow + index;
    float *sums = block.sums + index * block.getStride() + panel * kPanelRows;
    const auto &facts =
        *reinterpret_cast<const RowFacts *>(lhs.getRow(row) + factsStart);
    if (!isOrdinary(facts.range, range)) {
      wideRows[numWideRows++] = {lhs.getSourceRow(row), sums};
      continue;
    }
    if (const bool areIntegers = recipe.scaling == Scaling::None;
        areIntegers || facts.factor != 1 || innerLevels < format.levels.size())
      kernels.scaleSums(sums, areIntegers, facts.factor, factors.data());
  }
  if (numWideRows > 0)
    multiplyWide(lhs.source, reader, {wideRows.data(), numWideRows});
}

void BlockKernel::multiply(const StagedMatrix &lhs, const Block &block) const {
  std::fill_n(block.sums, block.rows * block.getStride(), 0.0F);
  if (block.rows <= kFewRows)
    multiplyFewRows(lhs, block);
  else
    multiplyManyRows(lhs, block);
  if (accumulator == ElementType::F32)
    for (int64_t panel = 0; panel < block.panels; ++panel)
      finishPanel(lhs, block, panel);
}
