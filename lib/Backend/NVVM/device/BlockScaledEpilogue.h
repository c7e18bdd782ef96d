//===- BlockScaledEpilogue.h - Finishes block-scaled MMAs' sums -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A simpler `finishTile` for the block-scaled dots. Their outer scales are all
// global, and they mark a whole tile, never a single sum, as doubtful: to be
// summed again slowly.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_BLOCKSCALEDEPILOGUE_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_BLOCKSCALEDEPILOGUE_H

#include "MmaDot.h"

namespace scaleloom::gpu {

/// A block-scaled MMA reads an E4M3 scale as unsigned, so a tile that has a
/// negative one must be summed again.
inline bool hasSignedScales() {
  return dot.lhs.levels[0].element.is(ElementType::E4M3);
}
/// The sign bits of four such scales.
inline constexpr uint32_t kScaleSigns = 0x80808080;

/// Applies the global scales, which it loads once, and the epilogue.
class RunWriter {
public:
  explicit RunWriter(const DotTile &tile) {
    forEachGlobal([&](bool isRight, int level) {
      scales[isRight][level] =
          (isRight ? tile.rhs : tile.lhs).getScale(level, {tile.matrix, 0}, 0);
    });
  }

  /// The run's first result must be inside the matrix.
  void write(const DotTile &tile, uint32_t row, uint32_t column,
             SumRun sums) const {
    auto values = __builtin_bit_cast(Run<float>, sums);
    forEachGlobal(
        [&](bool isRight, int level) { values *= scales[isRight][level]; });
    sums = __builtin_bit_cast(SumRun, values);
    const int bits = dot.result.element.bits;
    if (tile.rhs.rows % kRunLength == 0 && bits == 16)
      return store<uint16_t>(tile, row, column, sums);
    if (tile.rhs.rows % kRunLength == 0 && bits == 32)
      return store<uint32_t>(tile, row, column, sums);
    if (tile.rhs.rows % kRunLength == 0 && bits == 8)
      return store<uint8_t>(tile, row, column, sums);
    SL_UNROLL
    for (int at = 0; at < kRunLength; ++at)
      if (tile.contains(row, column + at))
        tile.store(row, column + at, sums[at]);
  }

private:
  template <typename T> using Run [[clang::ext_vector_type(kRunLength)]] = T;

  static void forEachGlobal(auto visit) {
    SL_UNROLL
    for (int at = 0; at < 2 * MatrixConfig::kMaxLevels; ++at) {
      const bool isRight = at >= MatrixConfig::kMaxLevels;
      if (const int level = at % MatrixConfig::kMaxLevels;
          level > 0 && level < (isRight ? dot.rhs : dot.lhs).numLevels)
        visit(isRight, level);
    }
  }

  /// Given a vector of halves, LLVM rounds two with one instruction.
  template <typename Code>
  static void store(const DotTile &tile, uint32_t row, uint32_t column,
                    SumRun sums) {
    using Stored[[gnu::aligned(sizeof(Code) == 1 ? 8 : 16)]] = Run<Code>;
    Run<Code> codes;
    SL_UNROLL
    for (int at = 0; at < kRunLength; ++at)
      codes[at] = Code(tile.runEpilogue(row, column + at, sums[at]));
    Code *results = reinterpret_cast<Code *>(tile.getResults());
    *reinterpret_cast<Stored *>(isRagged()
                                    ? results + tile.locateResult(row, column)
                                    : results + tile.locateResult(0, 0) +
                                          row * tile.rhs.rows + column) = codes;
  }

  float scales[2][MatrixConfig::kMaxLevels] = {};
};

/// Sums some columns of a row again, slowly, and finishes them.
inline void sumAgain(const DotTile &tile, uint32_t row, uint32_t begin,
                     uint32_t end) {
  SL_NO_UNROLL
  for (uint32_t column = begin; column < end; ++column)
    tile.finish(row, column, 0, /*isWrong=*/true);
}

/// As `StagedSums::finish`.
inline void finishBlockScaled(const DotTile &tile, StagedSums staged,
                              uint32_t threads, auto syncOr, bool isDoubtful) {
  if (dot.splits > 1)
    return staged.finish(tile, threads, syncOr,
                         [&](float) { return isDoubtful; });
  const uint32_t runs = dot.tileColumns / kRunLength, step = threads / runs,
                 first = getThread() / runs,
                 column = getThread() % runs * kRunLength,
                 rows = uint32_t(min<uint64_t>(dot.tileRows,
                                               tile.lhs.rows - tile.firstRow));
  if (first >= step || !tile.contains(first, column))
    return;
  if (isDoubtful) {
    SL_NO_UNROLL
    for (uint32_t row = first; row < rows; row += step)
      sumAgain(tile, row, column, column + kRunLength);
    return;
  }
  const RunWriter writer(tile);
  auto finishRow = [&](uint32_t row) {
    writer.write(tile, row, column, staged.loadRun(row, column));
  };
  constexpr uint32_t together = 4;
  uint32_t row = first;
  SL_NO_UNROLL
  for (; row + (together - 1) * step < rows; row += together * step) {
    SL_UNROLL
    for (uint32_t at = 0; at < together; ++at)
      finishRow(row + at * step);
  }
  SL_NO_UNROLL
  for (; row < rows; row += step)
    finishRow(row);
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_BLOCKSCALEDEPILOGUE_H
