//===- WarpTile.h - Eight warps of mma.sync ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each warp sums its part of the tile in registers: 64 x 32 results of the
// largest tile. An MMA takes 32 bytes of each row whatever the element type, so
// the same ldmatrix addresses serve all types.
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

/// Stores the four sums that a lane has of the 16 x 8 at (`row`, `column`).
inline void stageSums(uint32_t row, uint32_t column, const float *sums) {
  const uint32_t address = StagedSums{getSharedBase(), kStagedStride}.locate(
      row + getLane() / 4, column + getLane() % 4 * 2);
  atShared<Words<2>>(address) = Words<2>{toBits(sums[0]), toBits(sums[1])};
  atShared<Words<2>>(address + 8 * kStagedStride * 4) =
      Words<2>{toBits(sums[2]), toBits(sums[3])};
}

/// As `loadMatrices`, for rows of 16 codes that are padded to 16 bytes. Each
/// code goes where mma.sync wants it in a byte: FP6 in bits 0 to 5, and FP4 in
/// bits 2 to 5 (PTX ISA, "ldmatrix" and "mma").
inline void loadCodes(uint32_t (&words)[4], uint32_t address, int bits) {
#define SL_LOAD(FORMAT)                                                        \
  asm volatile("ldmatrix.sync.aligned.m8n16.x4.shared.b8x16." FORMAT           \
               " {%0, %1, %2, %3}, [%4];"                                      \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]),               \
                 "=r"(words[3])                                                \
               : "r"(address)                                                  \
               : "memory")
  if (bits == 8)
    return loadMatrices(words, address);
  if (bits == 6) {
    SL_LOAD("b6x16_p32");
    return;
  }
  SL_LOAD("b4x16_p64");
  SL_UNROLL
  for (uint32_t &word : words)
    word <<= 2;
#undef SL_LOAD
}

class WarpTile {
public:
  /// The most MMAs down and across.
  static constexpr int kMaxDown = 4, kMaxAcross = 8;

  static int countDown() { return dot.tileRows / 16 / getWarpsDown(); }
  static int countAcross() { return dot.tileColumns / 8 / getWarpsAcross(); }
  uint32_t getRow(int index) const {
    return (getWarp() / getWarpsAcross() * countDown() + index) * 16;
  }
  uint32_t getColumn(int index) const {
    return (getWarp() % getWarpsAcross() * countAcross() + index) * 8;
  }

  /// Calls `mma(sums, a, b, down, across)` on bytes `32 * step` on of each row.
  /// The bits are as `getPaddedBits` gives them.
  template <int RowBytes>
  void multiply(uint32_t left, uint32_t right, int step, auto mma,
                int leftBits = 8, int rightBits = 8) {
    const uint32_t lane = getLane();
    uint32_t a[kMaxDown][4], b[kMaxAcross / 2][4];
    SL_UNROLL
    for (int down = 0; down < kMaxDown; ++down)
      if (down < countDown())
        loadCodes(a[down],
                  left + locateChunk<RowBytes>(getRow(down) + lane % 16,
                                               2 * step + lane / 16),
                  leftBits);
    SL_UNROLL
    for (int across = 0; across < kMaxAcross; across += 2) {
      // A last one with no neighbour is loaded twice.
      const uint32_t second = across + 1 < countAcross() ? 8 : 0;
      if (across < countAcross())
        loadCodes(b[across / 2],
                  right + locateChunk<RowBytes>(
                              getColumn(across) + lane / 16 * second + lane % 8,
                              2 * step + lane / 8 % 2),
                  rightBits);
    }
    forEachMma([&](int down, int across) {
      mma(sums[down][across], a[down], &b[across / 2][across % 2 * 2], down,
          across);
    });
  }

  /// Shared memory must be free.
  void stage() const {
    forEachMma([&](int down, int across) {
      stageSums(getRow(down), getColumn(across), sums[down][across]);
    });
  }

private:
  static int getWarpsDown() {
    return countWarpsDown(dot.tileRows, dot.tileColumns);
  }
  static int getWarpsAcross() { return 8 / getWarpsDown(); }

  static void forEachMma(auto visit) {
    SL_UNROLL
    for (int at = 0; at < kMaxDown * kMaxAcross; ++at)
      if (at / kMaxAcross < countDown() && at % kMaxAcross < countAcross())
        visit(at / kMaxAcross, at % kMaxAcross);
  }

  float sums[kMaxDown][kMaxAcross][4] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPTILE_H
