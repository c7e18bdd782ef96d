//===- Tcgen05Config.h - The shape of tcgen05_dot's blocks ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05CONFIG_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05CONFIG_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::gpu {

namespace tcgen05 {
/// The rows of a block's A, which are the lanes of tensor memory.
inline constexpr int kLanes = 128;
/// A stage has this much of each row, and one MMA, a step, takes a quarter.
inline constexpr int kRowBytes = 128, kStepBytes = 32,
                     kSteps = kRowBytes / kStepBytes;
/// A tile of swizzled scales has four scales for each of 128 rows.
inline constexpr int kScaleTileBytes = 512;
/// Four warps finish tiles, one loads, one multiplies and one checks scales.
inline constexpr int kThreads = 224;
/// The floats from one row of staged sums to the next.
inline constexpr int kStagedStride = 160;
/// The loads run at most one tile per stage ahead of the MMAs, and the MMAs at
/// most two tiles ahead of the epilogue.
inline constexpr int kMaxStages = 12, kMaxTilesInFlight = 16;

/// Three barriers for each stage, two for each accumulator, the address of
/// tensor memory, and a flag for each tile in flight.
constexpr int getControlBytes(int stages) {
  return (3 * stages + 4 + 1) * 8 + kMaxTilesInFlight;
}
} // namespace tcgen05

struct Tcgen05Config {
  /// An operand of the MMA.
  struct Side {
    /// The rows whose codes a block loads, and those whose scales it needs.
    int32_t rows, scaleRows;
    /// The most groups of 128 rows that those scales can lie in.
    int32_t scaleGroups;
    /// Offsets in a stage.
    int32_t codes, scales;
  };

  Side a, b;
  /// A is the right operand, so that a tile can have few rows. The sums then
  /// pass through shared memory, to be transposed.
  int32_t isSwapped;
  /// The blocks that share each MMA: 1 or 2.
  int32_t blocks;
  int32_t stages, stageBytes;
  /// Offsets in shared memory, after the stages.
  int32_t stagedSums, control;
  /// Write `.block16` and `.block32`, which came with PTX 8.8. The older
  /// `.scale_vec` means the same, but is documented only for sm_100a.
  int32_t namesBlocks;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05CONFIG_H
