//===- FragmentConfig.h - Sizes of the fragment dots ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_FRAGMENTCONFIG_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_FRAGMENTCONFIG_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::gpu {

struct FragmentDotConfig {
  /// The ring of stages in shared memory that the weights pass through.
  int32_t stages, stageBytes;
  /// The shared memory of the activations: in all for small_m_mma_dot, and in
  /// each stage for the tiled kernels.
  int32_t leftBytes;
  /// Where the barriers are in shared memory, and a prologue's bytes after
  /// them.
  int32_t barriersStart, prologueStart;
  /// No earlier launch writes the weights, so they can be asked for at once.
  int32_t hasFixedWeights;
  int32_t usesWarpGroups;
  /// If the activations' bf16 pieces fit as extra rows of one MMA, instead of
  /// taking an MMA each, this is their number. Otherwise it is 1.
  int32_t stackedPieces;
};

/// Floats from one row of a tile's staged sums to the next. The padding keeps
/// both the MMAs' lanes and the epilogue's on different banks.
constexpr int getSumsStride(int columns) { return columns + 12; }

/// The f32 scales that int8 activations have for each row of a record.
inline constexpr int kMaxLeftScales = 8;

namespace small_m_mma {
inline constexpr int kWarps = 8, kMaxRows = 16;
/// The most that follows each row of activations in shared memory.
inline constexpr int kRowPadding = 64;

/// From one bf16 piece of a record to the next. An ldmatrix reads stacked
/// pieces together, so each starts on the banks after those of the one before.
constexpr int getPieceStride(int rows, bool isStacked) {
  return 256 + (isStacked ? 16 * rows : 0);
}
/// The bytes of all the pieces of a record, rounded up to the 128 bytes that
/// the banks span.
constexpr int getPiecesBytes(int rows, int pieces, bool isStacked) {
  return (pieces * getPieceStride(rows, isStacked) + 127) / 128 * 128;
}
} // namespace small_m_mma

namespace fragment_dot {
/// A whole warp group loads, since only that can give up its registers.
inline constexpr int kLoadThreads = 128;
} // namespace fragment_dot

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_FRAGMENTCONFIG_H
