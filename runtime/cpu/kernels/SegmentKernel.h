//===- SegmentKernel.h - Dots that scale a segment at a time --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step multiplies a few columns of all 16 weight rows by one broadcast word
// of activations. A segment's steps are summed with no scale, and exactly if
// they are integers; then one FMA applies both scales.
//
// A few rows of activations read the packed codes directly. More rows share a
// copy decoded into the L1 cache. Both give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H

#include "cpu/kernels/Products.h"
#include "cpu/kernels/Sources.h"

namespace scaleloom::cpu {

template <typename V, typename Product, int Length, bool SumsIntegers>
class SegmentKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr Method kMethod = Product::kMethod;
  using Activations = Segment<kMethod, Length>;
  using Total = std::conditional_t<SumsIntegers, I32, F32>;
  using Copy = Decoded<V, kMethod>;

  static constexpr int kSteps = sizeof(Activations::values) / 4;
  static constexpr int kMaxSegments = getMaxSliceColumns(kMethod) / Length;
  static constexpr int kTileRows = V::kSegmentTileRows;
  static constexpr bool kUsesMatrices =
      kMethod == Method::Bytes && V::kMultipliesMatrices;
  /// With no scale to apply, a wide sum runs through the whole slice.
  static constexpr bool kRunsOn = SumsIntegers && Product::kIsWide;

  /// What one tile of activation rows works on.
  struct Tile {
    const uint8_t *weights;
    const float *scales;
    const uint8_t *lhs;
    Total *totals;
    Lookahead ahead;
  };

  /// The sums of a tile, a vector for each row and part.
  template <int Rows> struct LaneSums {
    /// Too few sums would wait on one another, so odd steps get their own.
    static constexpr int kChains =
        Rows * kParts <= 2 && Product::kIsWide && kMethod != Method::Bf16 ? 2
                                                                          : 1;

    SL_INLINE void begin(int row, const void *start) {
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        sums[kChains - 1][row][part] = Product::begin(I32{});
        sums[0][row][part] =
            Product::begin(start ? Base::splatWord(start) : I32{});
      }
    }
    template <typename Source>
    SL_INLINE void add(const Source &source, const uint8_t *weights,
                       const Activations *const (&lhs)[Rows]) {
      // No load is shared across a pin, so what shares one is read together.
      constexpr int together = std::is_same_v<Source, Copy> ? 1 : 2;
      I32 w[together][kParts], lanes[Rows];
      SL_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        SL_UNROLL
        for (int at = 0; at < (step % together ? 0 : together * kParts); ++at)
          w[at / kParts][at % kParts] =
              source.get(weights, step + at / kParts, at % kParts);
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
          for (int part = 0; part < kParts; ++part)
            Product::add(sums[step % kChains][row][part],
                         w[step % together][part], x);
        }
      }
    }
    SL_INLINE I32 end(int row, int part) const {
      const I32 first = Product::end(sums[0][row][part]);
      return kChains == 1 ? first
                          : first + Product::end(sums[kChains - 1][row][part]);
    }

    typename Product::Sum sums[kChains][Rows][kParts];
  };

  /// The same, for an instruction that multiplies 2 x 8 bytes by 8 x 2. A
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
    SL_INLINE void add(const Copy &source, const uint8_t *weights,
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

  template <typename Source> static constexpr int getSegmentBytes() {
    return Length * kLanesPerPanel * Source::kBits / 8;
  }

  template <int Rows, typename Source>
  __attribute__((noinline)) static void
  multiplyTile(const Slice &slice, const Source &given, const Tile &start) {
    // As copies, they stay in registers.
    const Source source = given;
    Tile tile = start;
    std::conditional_t<kUsesMatrices && std::is_same_v<Source, Copy>,
                       MatrixSums<Rows>, LaneSums<Rows>>
        dots;
    Total totals[Rows][kParts] = {};
    uint32_t starts[Rows] = {};
    SL_UNROLL
    for (int row = 0; row < (kRunsOn ? Rows : 0); ++row)
      dots.begin(row, nullptr);

    const int64_t lhsStride = slice.lhsStride;
    for (int64_t left = slice.length / Length; left > 0; --left) {
      // Taller tiles need every register for the segment's own sums.
      if constexpr (!kRunsOn && Rows * kParts * 3 > V::kRegisters)
        asm volatile("" : "+m"(totals));
      tile.ahead.step();

      const Activations *lhs[Rows];
      SL_UNROLL
      for (int row = 0; row < Rows; ++row) {
        lhs[row] =
            reinterpret_cast<const Activations *>(tile.lhs + row * lhsStride);
        if constexpr (!kRunsOn)
          dots.begin(row,
                     kMethod == Method::Bytes ? &lhs[row]->start : nullptr);
        else if constexpr (kMethod == Method::Bytes)
          starts[row] += lhs[row]->start;
      }
      dots.add(source, tile.weights, lhs);

      F32 scales[kParts];
      SL_UNROLL
      for (int part = 0; part < (SumsIntegers ? 0 : kParts); ++part)
        scales[part] = Base::template load<F32>(tile.scales + part * kLanes);
      SL_UNROLL
      for (int row = 0; row < (kRunsOn ? 0 : Rows); ++row) {
        const F32 rowScale = Base::splatFloat(&lhs[row]->scale);
        SL_UNROLL
        for (int part = 0; part < kParts; ++part) {
          const I32 dot = dots.end(row, part);
          if constexpr (SumsIntegers)
            totals[row][part] += dot;
          else
            totals[row][part] =
                V::fma(kMethod == Method::Bf16 ? F32(dot) : Base::toFloat(dot),
                       scales[part] * rowScale, totals[row][part]);
        }
      }
      tile.weights += getSegmentBytes<Source>();
      tile.scales += kLanesPerPanel;
      tile.lhs += sizeof(Activations);
    }

    SL_UNROLL
    for (int row = 0; row < Rows; ++row) {
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        if constexpr (kRunsOn)
          totals[row][part] = dots.end(row, part) + int32_t(starts[row]);
        tile.totals[row * slice.sumsStride / kLanes + part] +=
            totals[row][part];
      }
    }
  }

  template <int MaxRows, typename Source>
  static void multiplyRows(int64_t rows, const Slice &slice,
                           const Source &source, const Tile &tile) {
    if (rows >= MaxRows)
      multiplyTile<MaxRows>(slice, source, tile);
    else if constexpr (MaxRows > 1)
      multiplyRows<MaxRows - 1>(rows, slice, source, tile);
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

public:
  template <typename Source> static void multiplySlice(const Slice &slice) {
    alignas(kCacheLine) float scales[kMaxSegments * kLanesPerPanel];
    if constexpr (!SumsIntegers)
      Base::decodeScales(slice, slice.recipe->scales, Length, 1, scales);

    const Source source(*slice.recipe);
    Tile tile = {slice.codes, scales, slice.lhs,
                 static_cast<Total *>(slice.sums), slice.ahead};
    if (slice.rows <= V::kDirectRows)
      return multiplyRows<V::kDirectRows>(slice.rows, slice, source, tile);

    alignas(kCacheLine) I32 copy[kMaxSegments][kSteps * kParts];
    const int64_t segments = slice.length / Length;
    for (int64_t index = 0; index < segments; ++index)
      decodeSegment(source, slice.codes + index * getSegmentBytes<Source>(),
                    copy[index]);

    tile.weights = reinterpret_cast<const uint8_t *>(copy);
    for (int64_t left = slice.rows, rows; left > 0; left -= rows) {
      rows = getTileRows(left, kTileRows);
      multiplyRows<kTileRows>(rows, slice, Copy(), tile);
      tile.lhs += rows * slice.lhsStride;
      tile.totals += rows * slice.sumsStride / kLanes;
      tile.ahead.skip(segments);
    }
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTKERNEL_H
