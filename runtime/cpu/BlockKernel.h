//===- BlockKernel.h - One rectangle of a dot -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A block is a rectangle of the output, and not a format's block of elements.
// It is one thread's task. Its sums stay in the L2 cache while slices of K pass
// through the kernel.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_BLOCKKERNEL_H
#define SCALELOOM_RUNTIME_CPU_BLOCKKERNEL_H

#include "cpu/Panel.h"
#include "cpu/Staging.h"
#include "cpu/WideDot.h"

namespace scaleloom::cpu {

/// A rectangle of the output. Rows are numbered across the whole batch.
struct Block {
  static constexpr int64_t kMaxRows = kMaxWideRows;
  static constexpr int64_t kMaxPanels = 8;
  static constexpr int64_t kSumsBytes =
      kMaxRows * (kMaxPanels + 1) * kPanelRows * sizeof(float);

  int64_t getStride() const { return (panels + 1) * kPanelRows; }

  int64_t firstRow, rows;
  int64_t firstPanel, panels;
  /// No panel follows it, so there is nothing to prefetch.
  bool isLast;
  const uint8_t *weights;
  /// Starts on a cache line. f32 or i32, as the dot's accumulator is.
  float *sums;
};

/// How to cut an output into blocks, so that every thread has several.
struct BlockShape {
  /// `totalPanels` counts the panels of the whole batch.
  BlockShape(int64_t totalRows, int64_t totalPanels, int64_t k, int threads);

  int64_t rows, panels;
};

/// Plans and the micro-kernel API both compute through this. It is immutable,
/// and never allocates.
class BlockKernel {
public:
  /// The formats must outlive it.
  BlockKernel(DotKernel kernel, ElementType accumulator, const Format &lhs,
              const Format &rhs, int64_t k, const KernelSet &kernels,
              bool hasBias = false);

  const DotRecipe &getRecipe() const { return recipe; }
  /// The layout of a single panel of the weights.
  const PanelLayout &getLayout() const { return layout; }

  /// Writes the block's sums. A sum's bits depend only on its row of
  /// activations and its panel of weights: one extreme weight row sends the
  /// whole panel to f64 (see Range.h).
  void multiply(const StagedMatrix &lhs, const Block &block) const;

private:
  PanelReader getPanel(const Block &block, int64_t panel) const {
    return {format, layout,
            block.weights +
                (block.firstPanel + panel) * layout.getPanelBytes()};
  }
  /// How many panels from `first` on go through the kernel together.
  int countPanels(const Block &block, int64_t first) const {
    const int best = kernel.countPanels(block.rows);
    return first + best <= block.panels ? best : 1;
  }
  void multiplyFewRows(const StagedMatrix &lhs, const Block &block) const;
  void multiplyManyRows(const StagedMatrix &lhs, const Block &block) const;
  void multiplySlice(const StagedMatrix &lhs, const Block &block, int64_t panel,
                     int64_t begin, uintptr_t next, int64_t nextBytes) const;
  void prefetchScales(uintptr_t panel, int64_t begin) const;
  uintptr_t locateNext(const Block &block, int64_t panel) const;
  void finishPanel(const StagedMatrix &lhs, const Block &block,
                   int64_t panel) const;

  const Format &format;
  const KernelSet &kernels;
  const ElementType accumulator;
  const int64_t k;
  const DotRecipe recipe;
  const PanelLayout layout;
  const SliceKernel kernel = kernels.selectSliceKernel(recipe);
  const int64_t segmentBytes = getStagedBytes(recipe, 1);
  const int64_t totalsStart = getStagedBytes(recipe, k);
  const int64_t factsStart = getFactsStart(recipe, k);
  const int64_t columnBytes = kPanelRows * recipe.codeBits / 8;
  const size_t innerLevels = format.getNumInnerLevels();
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_BLOCKKERNEL_H
