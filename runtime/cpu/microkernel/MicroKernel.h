//===- MicroKernel.h - What stands behind an SlDot ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_MICROKERNEL_MICROKERNEL_H
#define SCALELOOM_RUNTIME_CPU_MICROKERNEL_MICROKERNEL_H

#include "cpu/BlockKernel.h"
#include "scaleloom/Layout/RecordLayout.h"
#include "scaleloom/MicroKernel.h"

namespace scaleloom {

/// The implementation of an SlDot. Each function checks its arguments, and
/// throws before it writes anything.
class MicroKernel {
public:
  static constexpr SlTileSteps kTileSteps = {
      1, cpu::kPanelRows, cpu::Block::kMaxRows,
      cpu::Block::kMaxPanels *cpu::kPanelRows};
  /// Room for a block's running sums, for one batch entry's sums, and to align
  /// them.
  static constexpr int64_t kScratchBytes =
      2 * cpu::Block::kSumsBytes + PanelLayout::kAlignment;

  struct Tile {
    int64_t m, n, rows, columns;
  };

  MicroKernel(const SlDotDescription &description,
              const cpu::KernelSet &kernels);
  MicroKernel(const MicroKernel &) = delete;
  MicroKernel &operator=(const MicroKernel &) = delete;

  const std::string &getLayoutOfA() const { return layoutOfA; }
  const std::string &getLayoutOfB() const { return layoutOfB; }
  const cpu::KernelSet &getKernels() const { return kernels; }

  void packA(int64_t m, const SlMatrix &given, uint8_t *packed) const;
  void packB(const SlMatrix &given, const float *bias, uint8_t *packed) const;
  void repackB(const RecordLayout &layout, std::span<const uint8_t> source,
               uint8_t *packed) const;

  void run(const SlDotCall &call, ThreadPool &pool, uint8_t *scratch) const;
  void runTile(const SlDotCall &call, Tile tile, uint8_t *scratch) const;

private:
  static constexpr int64_t kMaxExtent = (int64_t(1) << 31) - 1;
  static void checkExtent(const char *name, int64_t extent, int64_t least);
  static void checkPacked(const char *name, const void *packed);

  DotKernel chooseKernel() const;
  ElementType getAccumulator() const {
    return c == ElementType::I32 ? c : ElementType::F32;
  }
  cpu::StagedMatrix viewA(int64_t m, const uint8_t *packed) const;
  void clearB(uint8_t *packed) const;
  void packRowOfB(const cpu::ScaledMatrix &source, int64_t sourceRow,
                  int64_t row, float bias, uint8_t *packed) const;

  void check(const SlDotCall &call) const;
  /// `tile` is no larger than a block.
  void runBlock(const SlDotCall &call, Tile tile, uint8_t *scratch) const;

  const int64_t n, k;
  const Format a, b;
  const ElementType c;
  const bool storesBias;
  const cpu::KernelSet &kernels;
  const cpu::BlockKernel blocks;
  const Layout rowMajor;

  std::string layoutOfA, layoutOfB;
  /// The bytes of a row of packed A, and where its fields start in that row.
  int64_t strideOfA = 0, stagedStart = 0;
  std::array<int64_t, Format::kMaxLevels> scalesStart = {};
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CPU_MICROKERNEL_MICROKERNEL_H
