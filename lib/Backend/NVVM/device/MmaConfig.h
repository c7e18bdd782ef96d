//===- MmaConfig.h - The shapes of the tensor-core kernels ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::gpu {

/// The largest tile that eight warps of mma.sync compute. It passes through
/// shared memory on its way to the epilogue, with this many floats from one row
/// to the next.
inline constexpr int kMmaTile = 128, kStagedStride = kMmaTile + 8;
inline constexpr int kStagedSumsBytes = kMmaTile * kStagedStride * 4;

/// How many of the eight warps are stacked down a tile; the rest go across.
/// Each warp's part is a multiple of the MMA's 16 x 8.
constexpr int countWarpsDown(int rows, int columns) {
  return columns % 32 != 0 ? 4 : rows == 16 && columns % 64 == 0 ? 1 : 2;
}

struct DecodedMmaConfig {
  /// Multiply by wgmma, and not by mma.sync.
  int32_t usesWarpGroups;
};

namespace decoded_mma {
inline constexpr int kThreads = 256, kSharedBytes = kStagedSumsBytes;
} // namespace decoded_mma

namespace warp_mma {
inline constexpr int kThreads = 256, kStages = 4, kRowBytes = 64;
/// For this many rows of the two operands, each with two words of scales.
constexpr int getStageBytes(int rows) { return rows * (kRowBytes + 8); }
} // namespace warp_mma

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H
