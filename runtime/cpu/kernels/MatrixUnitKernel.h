//===- MatrixUnitKernel.h - Segments on AMX's tiles -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One segment of up to 16 staged rows loads directly as an AMX tile, and so
// does one segment of a decoded panel. One instruction multiplies the two.
// Vector code scales the sums a few segments later, so that neither unit waits.
//
// Integer sums are exact, so a dot with few rows can use SegmentKernel and get
// the same bits. AMX sums bf16 in a different order, so bf16 always runs here.
//
// `V::Tiles` has the instructions: see x86/AmxTiles.h.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_MATRIXUNITKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_MATRIXUNITKERNEL_H

#include "cpu/kernels/SegmentKernel.h"

namespace scaleloom::cpu {

template <typename V, typename Product, int Length, Scaling Kind>
class MatrixUnitKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using I32 = typename V::I32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr Method kMethod = Product::kMethod;
  using Tiles = typename V::Tiles;
  using Vectors = SegmentKernel<V, Product, Length, Kind>;
  using Activations = Segment<kMethod, Length>;
  using Scales = SegmentScales<V, Product, Length, Kind>;
  using Total = typename Scales::Total;

  static constexpr int kRows = 16;
  static constexpr int kSteps = sizeof(Activations::values) / 4;
  /// Tile registers are not renamed, so even and odd segments have their own.
  static constexpr int kSumsTile = 0, kLhsTile = 2, kWeightsTile = 4;
  /// Scaling runs `kLag` segments behind the tiles, whose sums wait in a ring
  /// of `kSlots` buffers.
  static constexpr int kLag = 2, kSlots = 4;

  struct Work {
    alignas(kCacheLine)
        I32 weights[getMaxSliceColumns(kMethod) / Length][kSteps * kParts];
    alignas(kCacheLine) I32 sums[kSlots][kRows][kParts];
    Scales scales;
  };

  static void configure(int rows) {
    typename Tiles::Config config;
    for (int parity = 0; parity < 2; ++parity) {
      config.set(kSumsTile + parity, rows, kCacheLine);
      config.set(kLhsTile + parity, rows, 4 * kSteps);
      config.set(kWeightsTile + parity, kSteps, kCacheLine);
    }
    Tiles::configure(config);
  }

  template <int Parity>
  static SL_INLINE void multiplySegment(const Slice &slice, Work &work,
                                        const uint8_t *lhs, int64_t segment) {
    constexpr int sums = kSumsTile + Parity, a = kLhsTile + Parity,
                  b = kWeightsTile + Parity;
    if constexpr (Kind != Scaling::None)
      Tiles::template zero<sums>();
    Tiles::template load<a>(lhs + segment * sizeof(Activations),
                            slice.lhsStride);
    Tiles::template load<b>(work.weights[segment], kCacheLine);
    if constexpr (kMethod == Method::Bytes)
      Tiles::template addByteProducts<sums, a, b>();
    else
      Tiles::template addBf16Products<sums, a, b>();
    if constexpr (Kind != Scaling::None)
      Tiles::template store<sums>(work.sums[segment % kSlots], kCacheLine);
  }

  static SL_INLINE void advance(const Slice &slice, Work &work,
                                const uint8_t *lhs, int64_t segment) {
    if (segment % 2)
      multiplySegment<1>(slice, work, lhs, segment);
    else
      multiplySegment<0>(slice, work, lhs, segment);
  }

  /// Multiplies the tile that starts at the row `first`. Only the rows in the
  /// range `newRows` are stored, as the previous tile may have done the others.
  static void multiplyTile(const Slice &slice, Work &work, int64_t first,
                           std::pair<int, int> newRows, Lookahead &ahead) {
    const int64_t segments = slice.length / Length,
                  perRun = Scales::getRunSegments(slice);
    const uint8_t *lhs = slice.lhs + first * slice.lhsStride;
    const Activations *rows[kRows];
    for (int row = 0; row < kRows; ++row)
      rows[row] = reinterpret_cast<const Activations *>(
          lhs + std::min(row, newRows.second - 1) * slice.lhsStride);
    auto getResult = [&](int row, int part) -> auto & {
      return static_cast<typename Scales::Result *>(
          slice.sums)[(first + row) * slice.sumsStride / kLanes + part];
    };

    if constexpr (Kind == Scaling::None) {
      Tiles::template zero<kSumsTile>();
      Tiles::template zero<kSumsTile + 1>();
      for (int64_t segment = 0; segment < segments; ++segment) {
        ahead.step<1>();
        advance(slice, work, lhs, segment);
      }
      Tiles::template store<kSumsTile>(work.sums[0], kCacheLine);
      Tiles::template store<kSumsTile + 1>(work.sums[1], kCacheLine);
      for (int row = newRows.first; row < newRows.second; ++row)
        for (int part = 0; part < kParts; ++part)
          getResult(row, part) += work.sums[0][row][part] +
                                  work.sums[1][row][part] +
                                  Base::splatWord(&rows[row]->start);
      return;
    }

    for (int64_t segment = 0; segment < std::min<int64_t>(kLag, segments);
         ++segment)
      advance(slice, work, lhs, segment);
    for (int64_t run = 0, segment = 0; segment < segments; ++run) {
      Total totals[kRows][kParts] = {};
      for (const int64_t end = segment + perRun; segment < end; ++segment) {
        ahead.step<1>();
        if (segment + kLag < segments)
          advance(slice, work, lhs, segment + kLag);
        SL_UNROLL
        for (int at = 0; at < kRows * kParts; ++at) {
          const int row = at / kParts, part = at % kParts;
          const Activations &own = rows[row][segment];
          I32 sum = work.sums[segment % kSlots][row][part];
          if constexpr (kMethod == Method::Bytes)
            sum += Base::splatWord(&own.start);
          totals[row][part] = Scales::add(totals[row][part], sum,
                                          work.scales.get(segment, part),
                                          Base::splatFloat(&own.scale));
        }
      }
      SL_UNROLL
      for (int at = 0; at < kRows * kParts; ++at)
        if (const int row = at / kParts, part = at % kParts;
            row >= newRows.first && row < newRows.second)
          work.scales.endRun(getResult(row, part), totals[row][part], run, part,
                             Base::splatFloat(&rows[row][segment - 1].scale));
    }
  }

  static void multiplyCopy(const Slice &slice, Work &work) {
    const int rows = int(std::min<int64_t>(slice.rows, kRows));
    // The scaling loop reads all 16 rows of sums, even if the tile has fewer.
    if (rows < kRows)
      std::memset(work.sums, 0, sizeof work.sums);
    configure(rows);
    Lookahead ahead(slice,
                    slice.length / Length * divideCeil(slice.rows, kRows));
    // The last tile overlaps the one before, so that all have one shape.
    for (int64_t row = 0; row < slice.rows; row += kRows) {
      const int64_t first = std::min(row, slice.rows - rows);
      multiplyTile(slice, work, first, {int(row - first), rows}, ahead);
    }
    Tiles::release();
  }

public:
  static int countPanels(int64_t) { return 1; }

  template <typename Source> static void multiply(const Slice &slice) {
    if constexpr (kMethod == Method::Bytes)
      if (slice.rows <= V::kDirectRows)
        return V::getVectorKernels()
            .selectSliceKernel(*slice.recipe)
            .multiply(slice);
    Work work;
    work.scales.decode(slice);
    Vectors::template decode<Source>(slice, work.weights[0]);
    multiplyCopy(slice, work);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_MATRIXUNITKERNEL_H
