//===- MmaDot.h - What the tensor-core kernels share ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H

#include "Dot.h"
#include "MmaConfig.h"

namespace scaleloom::gpu {

/// Finishes a tile from sums in shared memory, `stride` floats from one row to
/// the next, so that stores coalesce. `isWrong(sum)` is as for `finish`.
inline void finishStaged(const DotTile &tile, uint32_t stride, auto isWrong) {
  const auto rows =
      uint32_t(min<uint64_t>(kMmaTile, tile.lhs.rows - tile.firstRow));
  SL_NO_UNROLL
  for (uint32_t at = getThread(); at < rows * kMmaTile; at += launch.threads) {
    const float sum = atShared<float>(
        getSharedBase() + (at / kMmaTile * stride + at % kMmaTile) * 4);
    tile.finish(at / kMmaTile, at % kMmaTile, sum, isWrong(sum));
  }
}

/// A block-scaled MMA reads an E4M3 scale as unsigned, so a tile that has a
/// negative one must be summed again.
inline bool hasSignedScales() {
  return dot.lhs.levels[0].element.is(ElementType::E4M3);
}
/// The sign bits of four such scales.
inline constexpr uint32_t kScaleSigns = 0x80808080;

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H
