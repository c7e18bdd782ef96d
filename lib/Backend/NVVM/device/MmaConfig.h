//===- MmaConfig.h - The shapes of the tensor-core kernels ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::gpu {

/// The tensor-core kernels compute square tiles, which pass through shared
/// memory on their way to the epilogue.
inline constexpr int kMmaTile = 128;
inline constexpr int kStagedSumsBytes = kMmaTile * (kMmaTile + 8) * 4;

struct DecodedMmaConfig {
  /// Multiply by wgmma, and not by mma.sync.
  int32_t usesWarpGroups;
};

struct Tcgen05Config {
  /// Write `.block16` and `.block32`, which came with PTX 8.8. The older
  /// `.scale_vec` means the same, but is documented only for sm_100a.
  int32_t namesBlocks;
};

namespace decoded_mma {
inline constexpr int kThreads = 256, kSharedBytes = kStagedSumsBytes;
} // namespace decoded_mma

namespace warp_mma {
inline constexpr int kThreads = 256, kStages = 4, kRowBytes = 64;
inline constexpr int kStageBytes = 2 * kMmaTile * (kRowBytes + 8),
                     kSharedBytes = kStages * kStageBytes;
} // namespace warp_mma

namespace tcgen05 {
/// Two blocks fit an SM, so that one's epilogue overlaps the other's MMAs.
inline constexpr int kThreads = 192, kStages = 3, kRowBytes = 128;
inline constexpr int kStageBytes = 2 * kMmaTile * (kRowBytes + 16),
                     kSharedBytes = kStages * kStageBytes + 128;
} // namespace tcgen05

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMACONFIG_H
