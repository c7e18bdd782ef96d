//===- PrologueConfig.h - What a prologue is specialised for ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUECONFIG_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUECONFIG_H

#include "Config.h"

namespace scaleloom::gpu {

/// The fields of `kernel.prologue`. All are 0 for a launch that has none.
struct PrologueConfig {
  static constexpr int kMaxVectors = 2, kMaxRows = 16;
  /// The elements of a row that a warp takes at one time.
  static constexpr int kSegment = 16 * kWarpSize;

  // Shared memory holds a factor for each row, the global scale, and a partial
  // result for each segment of each row.
  static constexpr int kGlobalOffset = 4 * kMaxRows,
                       kPartialsOffset = kGlobalOffset + 16;
  static constexpr int64_t getSharedBytes(int64_t columns) {
    return kPartialsOffset +
           4 * kMaxRows * ((columns + kSegment - 1) / kSegment);
  }

  MatrixConfig source, vectors[kMaxVectors];
  /// What the values are before they are quantized.
  Element value;
  int32_t isPresent, hasFactor, hasValue, numVectors;
  /// If the result has scales: a QuantizeRule.
  int32_t rule;
  /// The buffer of a global scale that is given, or else 0.
  int32_t globalBuffer;
};

/// For the kernel that stores what a prologue gives.
struct StoreRowsConfig {
  MatrixConfig result;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_PROLOGUECONFIG_H
