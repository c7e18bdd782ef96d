//===- SegmentKernel.h - Dots that scale a segment at a time --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step multiplies a few columns of all 16 weight rows by one broadcast word
// of activations. A segment's steps are summed with no scale, and exactly if
// they are integers; then SegmentScales applies the scales.
//
// A few rows of activations read the packed codes directly. More rows share a
// copy decoded into the L1 cache. Where one broadcast for each multiply would
// make loads the bottleneck, several panels share each broadcast. All of these
// paths give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H

#include "cpu/kernels/Products.h"
#include "cpu/kernels/SegmentScales.h"
#include "cpu/kernels/Sources.h"

namespace scaleloom::cpu {

template <typename V, typename Product, int Length, Scaling Kind>
class SegmentKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr Method kMethod = Product::kMethod;
  using Activations = Segment<kMethod, Length>;
  using Scales = SegmentScales<V, Product, Length, Kind>;
  using Total = typename Scales::Total;
  using Result = typename Scales::Result;
  using Copy = Decoded<V, kMethod>;

  static constexpr int kSteps = sizeof(Activations::values) / 4;
  static constexpr int kMaxSegments = getMaxSliceColumns(kMethod) / Length;
  static constexpr bool kUsesMatrices =
      kMethod == Method::Bytes && V::kMultipliesMatrices;
  /// With no scale to apply, an i32 sum need not end with each segment.
  static constexpr bool kSumsWholeSlice =
      Kind == Scaling::None && Product::kIsWide;

  /// A tile of several panels fills three quarters of the registers with its
  /// sums and totals.
  static constexpr int getMaxRows(int panels) {
    return panels == 1 ? V::kSegmentTileRows
                       : V::kRegisters * 3 / 4 / (panels * kParts) /
                             (kSumsWholeSlice ? 1 : 2);
  }

  /// What one tile of activation rows works on.
  struct Tile {
    const uint8_t *weights;
    /// One for each panel.
    const Scales *scales;
    const uint8_t *lhs;
    Result *results;
    Lookahead ahead;
  };

  template <typename Source> static constexpr int getSegmentBytes() {
    return Length * kLanesPerPanel * Source::kBits / 8;
  }

  /// The sums of a tile: for each row, a vector for each part of each panel.
  template <int Rows, int Panels> struct LaneSums {
    static constexpr int kWidth = Panels * kParts;
    /// Too few sums would wait on one another, so odd steps get their own.
    static constexpr int kChains =
        Rows * kWidth <= 2 && Product::kIsWide && kMethod != Method::Bf16 ? 2
                                                                          : 1;

    SL_INLINE void begin(int row, const void *start) {
      SL_UNROLL
      for (int at = 0; at < kWidth; ++at) {
        sums[kChains - 1][row][at] = Product::begin(I32{});
        sums[0][row][at] =
            Product::begin(start ? Base::splatWord(start) : I32{});
      }
    }
    template <typename Source>
    SL_INLINE void add(const Source &source, const uint8_t *weights,
                       int64_t panelBytes,
                       const Activations *const (&lhs)[Rows]) {
      // The compiler cannot reuse a load across `V::pin`, so two steps that
      // decode the same bytes are read together.
      constexpr int together =
          std::is_same_v<Source, Copy> || Panels > 1 ? 1 : 2;
      I32 w[together][kWidth], lanes[Rows];
      SL_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        SL_UNROLL
        for (int at = 0; at < (step % together ? 0 : together * kWidth); ++at)
          w[at / kWidth][at % kWidth] =
              source.get(weights + at % kWidth / kParts * panelBytes,
                         step + at / kWidth, at % kParts);
        SL_UNROLL
        for (I32 &part : w[step % together])
          V::pin(part);
        SL_UNROLL
        for (int row = 0; row < Rows; ++row) {
          I32 x;
          if constexpr (V::kMultipliesByLane) {
            if (step % 4 == 0)
              lanes[row] =
                  V::loadLanes(&lhs[row]->values[step * Length / kSteps]);
            x = I32{} + lanes[row][step % 4];
          } else {
            x = Base::splatWord(lhs[row]->values, step);
          }
          SL_UNROLL
          for (int at = 0; at < kWidth; ++at)
            Product::add(sums[step % kChains][row][at], w[step % together][at],
                         x);
        }
      }
    }
    SL_INLINE I32 end(int row, int at) const {
      if constexpr (Scales::kEndsSums)
        return sums[0][row][at];
      const I32 first = Product::end(sums[0][row][at]);
      return kChains == 1 ? first
                          : first + Product::end(sums[kChains - 1][row][at]);
    }

    typename Product::Sum sums[kChains][Rows][kWidth];
  };

  /// Like LaneSums, for an instruction that multiplies 2 x 8 bytes by 8 x 2. A
  /// vector holds two rows of activations by two of weights. An odd last row is
  /// taken twice.
  template <int Rows> struct MatrixSums {
    static constexpr int kPairs = (Rows + 1) / 2;

    SL_INLINE void begin(int row, const void *start) {
      const I32 words = start ? Base::splatWord(start) : I32{};
      SL_UNROLL
      for (int at = 0; at < 2 * kParts; ++at)
        sums[row / 2][at] =
            row % 2 ? V::zipHalves(sums[row / 2][at], words, 0) : words;
    }
    SL_INLINE void add(const Copy &source, const uint8_t *weights, int64_t,
                       const Activations *const (&lhs)[Rows]) {
      SL_UNROLL
      for (int step = 0; step < kSteps; step += 2) {
        I32 x[kPairs];
        SL_UNROLL
        for (int pair = 0; pair < kPairs; ++pair)
          x[pair] = V::zipHalves(
              V::loadLanes(lhs[2 * pair]->values + step / 4 * 16),
              V::loadLanes(lhs[std::min(2 * pair + 1, Rows - 1)]->values +
                           step / 4 * 16),
              step / 2 % 2);
        SL_UNROLL
        for (int at = 0; at < 2 * kParts; ++at) {
          const I32 w = source.get(weights, step + at / kParts, at % kParts);
          SL_UNROLL
          for (int pair = 0; pair < kPairs; ++pair) {
            sums[pair][at] = V::addByteMatrices(sums[pair][at], x[pair], w);
            V::pin(sums[pair][at]);
          }
        }
      }
    }
    SL_INLINE I32 end(int row, int part) const {
      return V::zipHalves(sums[row / 2][part], sums[row / 2][kParts + part],
                          row % 2);
    }

    I32 sums[kPairs][2 * kParts];
  };

  template <int Rows, int Panels, typename Source>
  __attribute__((noinline)) static void
  multiplyTile(const Slice &slice, const Source &given, const Tile &start) {
    constexpr int width = Panels * kParts;
    constexpr bool isCopy = std::is_same_v<Source, Copy>;
    // Local copies stay in registers.
    const Source source = given;
    Tile tile = start;
    const int64_t lhsStride = slice.lhsStride,
                  sumsStride = slice.sumsStride / kLanes,
                  panelBytes =
                      isCopy ? getSegmentBytes<Copy>() : slice.panelBytes,
                  segments = slice.length / Length,
                  perRun = Scales::getRunSegments(slice);
    auto getRow = [&](int row) __attribute__((always_inline)) {
      return reinterpret_cast<const Activations *>(tile.lhs + row * lhsStride);
    };
    std::conditional_t<kUsesMatrices && isCopy, MatrixSums<Rows>,
                       LaneSums<Rows, Panels>>
        dots;
    auto beginSums = [&]() __attribute__((always_inline)) {
      SL_UNROLL
      for (int row = 0; row < Rows; ++row)
        dots.begin(row,
                   kMethod == Method::Bytes ? &getRow(row)->start : nullptr);
    };

    for (int64_t run = 0, segment = 0; segment < segments; ++run) {
      Total totals[Rows][width];
      SL_UNROLL
      for (int at = 0; at < Rows * width; ++at)
        totals[at / width][at % width] =
            tile.scales[at % width / kParts].beginRun(run, at % kParts);
      if constexpr (kSumsWholeSlice)
        beginSums();

      SL_ROLLED
      for (const int64_t end = segment + perRun; segment < end; ++segment) {
        // A tall tile needs every register for the segment's own sums, so this
        // keeps its totals in memory.
        if constexpr (!kSumsWholeSlice && Panels == 1 &&
                      Rows * kParts * 3 > V::kRegisters)
          asm volatile("" : "+m"(totals));
        if constexpr (isCopy || Panels > 1)
          tile.ahead.template step<Panels>();
        else
          tile.ahead.template stream<getSegmentBytes<Source>()>();

        const Activations *lhs[Rows];
        SL_UNROLL
        for (int row = 0; row < Rows; ++row)
          lhs[row] = getRow(row);
        if constexpr (!kSumsWholeSlice)
          beginSums();
        dots.add(source, tile.weights, panelBytes, lhs);

        Total scales[width];
        SL_UNROLL
        for (int at = 0; at < width; ++at)
          scales[at] = tile.scales[at / kParts].get(segment, at % kParts);
        SL_UNROLL
        for (int row = 0; row < (kSumsWholeSlice ? 0 : Rows); ++row) {
          const F32 rowScale = Base::splatFloat(&lhs[row]->scale);
          SL_UNROLL
          for (int at = 0; at < width; ++at)
            totals[row][at] = Scales::add(totals[row][at], dots.end(row, at),
                                          scales[at], rowScale);
        }
        tile.weights += getSegmentBytes<Source>() * (isCopy ? Panels : 1);
        tile.lhs += sizeof(Activations);
      }

      SL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        const F32 rowScale = Base::splatFloat(&getRow(row)[-1].scale);
        SL_UNROLL
        for (int at = 0; at < width; ++at) {
          if constexpr (kSumsWholeSlice)
            totals[row][at] = dots.end(row, at);
          tile.scales[at / kParts].endRun(tile.results[row * sumsStride + at],
                                          totals[row][at], run, at % kParts,
                                          rowScale);
        }
      }
    }
  }

  template <int MaxRows, int MinRows, int Panels, typename Source>
  static void multiplyRows(int64_t rows, const Slice &slice,
                           const Source &source, const Tile &tile) {
    if (rows >= MaxRows)
      multiplyTile<MaxRows, Panels>(slice, source, tile);
    else if constexpr (MaxRows > MinRows)
      multiplyRows<MaxRows - 1, MinRows, Panels>(rows, slice, source, tile);
  }

  template <typename Source>
  static SL_INLINE void decodeSegment(const Source &source,
                                      const uint8_t *__restrict codes,
                                      I32 *__restrict copy) {
    SL_UNROLL
    for (int step = 0; step < kSteps; step += 2) {
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        const I32 even = source.get(codes, step, part),
                  odd = source.get(codes, step + 1, part);
        SL_UNROLL
        for (int half = 0; half < 2; ++half) {
          if constexpr (kUsesMatrices)
            copy[(step + half) * kParts + part] = V::zipWords(even, odd, half);
          else
            copy[(step + half) * kParts + part] = half ? odd : even;
        }
      }
    }
  }

  template <int Panels, typename Source>
  static void multiplyTiles(const Slice &slice, const Scales *scales,
                            const Source &source, const void *weights) {
    constexpr int most = getMaxRows(Panels),
                  least = std::min((most + 1) / 2, V::kDirectRows + 1);
    const int64_t segments = slice.length / Length;
    Tile tile = {static_cast<const uint8_t *>(weights), scales, slice.lhs,
                 static_cast<Result *>(slice.sums),
                 Lookahead(slice, segments * divideCeil(slice.rows, most))};
    for (int64_t left = slice.rows, rows; left > 0; left -= rows) {
      rows = getTileRows(left, most);
      multiplyRows<most, least, Panels>(rows, slice, source, tile);
      tile.lhs += rows * slice.lhsStride;
      tile.results += rows * slice.sumsStride / kLanes;
      tile.ahead.skip(segments);
    }
  }

public:
  /// Decodes a slice into `copy`, in the order `segment, panel, step, part`.
  template <typename Source> static void decode(const Slice &slice, I32 *copy) {
    const Source source(*slice.recipe);
    for (int64_t segment = 0; segment < slice.length / Length; ++segment)
      for (int panel = 0; panel < slice.panels;
           ++panel, copy += kSteps * kParts)
        decodeSegment(source,
                      slice.codes + panel * slice.panelBytes +
                          segment * getSegmentBytes<Source>(),
                      copy);
  }

  static int countPanels(int64_t rows) {
    return rows <= V::kDirectRows ? 1 : V::kTilePanels;
  }

  template <typename Source> static void multiply(const Slice &slice) {
    Scales scales[V::kTilePanels];
    scales[0].decode(slice);
    if (slice.rows <= V::kDirectRows)
      return multiplyRows<V::kDirectRows, 1, 1>(
          slice.rows, slice, Source(*slice.recipe),
          {slice.codes, scales, slice.lhs, static_cast<Result *>(slice.sums),
           Lookahead(slice, slice.length / Length)});

    for (int panel = 1; panel < slice.panels; ++panel)
      scales[panel].decode(slice.getPanel(panel));
    // With several panels, skip the decoded copy if at most three tiles would
    // share it, or if the codes are unscaled bytes, which decode in one
    // instruction.
    if constexpr (V::kTilePanels > 1 && kMethod == Method::Bytes &&
                  Product::kIsWide)
      if (slice.panels > 1 && (slice.rows <= 3 * getMaxRows(V::kTilePanels) ||
                               (kSumsWholeSlice && Source::kBits == 8)))
        return multiplyTiles<V::kTilePanels>(
            slice, scales, Source(*slice.recipe), slice.codes);
    alignas(kCacheLine)
        I32 copy[kMaxSegments * V::kTilePanels * kSteps * kParts];
    decode<Source>(slice, copy);
    if (slice.panels == 1)
      multiplyTiles<1>(slice, scales, Copy(), copy);
    else
      multiplyTiles<V::kTilePanels>(slice, scales, Copy(), copy);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H
