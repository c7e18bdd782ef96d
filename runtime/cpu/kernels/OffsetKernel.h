//===- OffsetKernel.h - The offset's share of a dot -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// An offset is constant over a block, so it multiplies the total of the
// activations there: a dot that is 16 or 32 times shorter than the codes' own.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_OFFSETKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_OFFSETKERNEL_H

#include "cpu/kernels/Vector.h"

namespace scaleloom::cpu {

template <typename V> class OffsetKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using Base::kLanes;
  using Base::kParts;

  template <int Rows>
  static void addRows(const Slice &slice, const F32 *offsets, int64_t count,
                      int64_t first) {
    F32 sums[Rows][kParts] = {};
    const uint8_t *totals = slice.lhsTotals + first * slice.lhsStride;
    for (int64_t index = 0; index < count; ++index) {
      SL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        F32 total = Base::splatFloat(totals + row * slice.lhsStride +
                                     index * sizeof(float));
        SL_UNROLL
        for (int part = 0; part < kParts; ++part) {
          sums[row][part] =
              V::fma(offsets[index * kParts + part], total, sums[row][part]);
        }
      }
    }
    for (int row = 0; row < Rows; ++row)
      for (int part = 0; part < kParts; ++part)
        static_cast<F32 *>(
            slice.sums)[(first + row) * slice.sumsStride / kLanes + part] +=
            sums[row][part];
  }

public:
  static void addOffsets(const Slice &slice) {
    const int step = slice.recipe->offsetColumns;
    alignas(kCacheLine)
        F32 offsets[getMaxSliceColumns(Method::Bytes) / 16 * kParts];
    Base::decodeScales(slice, slice.recipe->offsets, step, 1,
                       reinterpret_cast<float *>(offsets));
    const int64_t count = divideCeil(slice.length, step);
    int64_t row = 0;
    for (; row + V::kSegmentTileRows <= slice.rows; row += V::kSegmentTileRows)
      addRows<V::kSegmentTileRows>(slice, offsets, count, row);
    for (; row < slice.rows; ++row)
      addRows<1>(slice, offsets, count, row);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_OFFSETKERNEL_H
