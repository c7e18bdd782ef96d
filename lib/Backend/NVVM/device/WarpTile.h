//===- WarpTile.h - Eight warps of mma.sync ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The warps stand 2 by 4, and each sums 64 x 32 of the tile in registers.
// Whatever its elements, an MMA takes 32 bytes of each row, so one ldmatrix
// serves all.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPTILE_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPTILE_H

#include "MmaDot.h"

namespace scaleloom::gpu {

/// Where a 16-byte chunk of a row stands, so that eight rows use different
/// banks. It is the pattern that TMA and wgmma call a swizzle of `RowBytes`.
template <int RowBytes> uint32_t locateChunk(uint32_t row, uint32_t chunk) {
  return row * RowBytes +
         (chunk ^ (row * RowBytes / 128 % (RowBytes / 16))) * 16;
}

inline constexpr uint32_t kStagedStride = kMmaTile + 8;

/// Stores the four sums that a lane has of the 16 x 8 at (`row`, `column`).
inline void stageSums(uint32_t row, uint32_t column, const float *sums) {
  const uint32_t address =
      getSharedBase() +
      ((row + getLane() / 4) * kStagedStride + column + getLane() % 4 * 2) * 4;
  atShared<Words<2>>(address) = Words<2>{toBits(sums[0]), toBits(sums[1])};
  atShared<Words<2>>(address + 8 * kStagedStride * 4) =
      Words<2>{toBits(sums[2]), toBits(sums[3])};
}

class WarpTile {
public:
  /// MMAs down and across.
  static constexpr int kCount = 4;

  uint32_t getRow(int index) const { return getWarp() / 4 * 64 + index * 16; }
  uint32_t getColumn(int index) const { return getWarp() % 4 * 32 + index * 8; }

  /// Calls `mma(sums, a, b, down, across)` on bytes `32 * step` on of each row.
  template <int RowBytes>
  void multiply(uint32_t left, uint32_t right, int step, auto mma) {
    const uint32_t lane = getLane();
    uint32_t a[kCount][4], b[kCount / 2][4];
    SL_UNROLL
    for (int down = 0; down < kCount; ++down)
      loadMatrices(a[down],
                   left + locateChunk<RowBytes>(getRow(down) + lane % 16,
                                                2 * step + lane / 16));
    SL_UNROLL
    for (int across = 0; across < kCount; across += 2)
      loadMatrices(b[across / 2],
                   right + locateChunk<RowBytes>(getColumn(across) +
                                                     lane / 16 * 8 + lane % 8,
                                                 2 * step + lane / 8 % 2));
    SL_UNROLL
    for (int at = 0; at < kCount * kCount; ++at)
      mma(sums[at], a[at / kCount], &b[at % kCount / 2][at % 2 * 2],
          at / kCount, at % kCount);
  }

  /// Shared memory must be free.
  void stage() const {
    SL_UNROLL
    for (int at = 0; at < kCount * kCount; ++at)
      stageSums(getRow(at / kCount), getColumn(at % kCount), sums[at]);
  }

private:
  static void loadMatrices(uint32_t (&words)[4], uint32_t address) {
    asm volatile(
        "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
        : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
        : "r"(address)
        : "memory");
  }

  float sums[kCount * kCount][4] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPTILE_H
