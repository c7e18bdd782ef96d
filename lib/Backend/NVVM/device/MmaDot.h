//===- MmaDot.h - What the tensor-core kernels share ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H

#include "MmaConfig.h"
#include "TileEpilogue.h"

namespace scaleloom::gpu {

/// The bits that one code takes in the 32 bytes that a block-scaled MMA reads
/// of a row. Unless both operands are FP4, each 16 codes are padded to 16
/// bytes.
inline int getMmaBits() {
  return dot.lhs.element.bits == 4 && dot.rhs.element.bits == 4 ? 4 : 8;
}
/// The bits of an operand's codes if they are padded, and otherwise 8.
inline int getPaddedBits(const MatrixConfig &operand) {
  return operand.element.bits * 8 / getMmaBits();
}

/// A NaN, which makes `finishTile` compute the sum again slowly.
inline constexpr uint32_t kDoubtfulSum = 0x7FC00000;

/// A tile's sums in shared memory, with `stride` floats from one row to the
/// next. Each half of a row has one half of every run, so that neighbouring
/// threads read neighbouring banks.
struct StagedSums {
  uint32_t locate(uint32_t row, uint32_t column) const {
    return start + (row * stride + column / 4 % 2 * (stride / 2) +
                    column / kRunLength * 4 + column % 4) *
                       4;
  }

  SumRun loadRun(uint32_t row, uint32_t column) const {
    SumRun sums;
    sums.lo = atShared<Words<4>>(locate(row, column));
    sums.hi = atShared<Words<4>>(locate(row, column + 4));
    return sums;
  }

  /// The block's first `threads` threads call it. `syncOr` is as for
  /// `finishTile`, and `isWrong(sum)` as for `DotTile::finish`.
  void finish(const DotTile &tile, uint32_t threads, auto syncOr,
              auto isWrong) const {
    auto loadChecked = [&](uint32_t row, uint32_t column) {
      SumRun sums = loadRun(row, column);
      SL_UNROLL
      for (int at = 0; at < kRunLength; ++at)
        if (isWrong(toFloat(sums[at])))
          sums[0] = kDoubtfulSum;
      return sums;
    };
    // The threads that are left over from whole rows start past the last one.
    const uint32_t runs = dot.tileColumns / kRunLength,
                   used = threads / runs * runs;
    finishTile(tile,
               used == threads || getThread() < used ? getThread()
                                                     : dot.tileRows * runs,
               used, syncOr, loadChecked, tile.lhs);
  }

  uint32_t start, stride;
};

/// For a block that has staged a tile at the start of its shared memory.
inline void finishStaged(const DotTile &tile, uint32_t stride, auto isWrong) {
  StagedSums{getSharedBase(), stride}.finish(tile, launch.threads,
                                             syncThreadsOr, isWrong);
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_MMADOT_H
