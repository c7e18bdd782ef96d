//===- AttentionKernel.h - Scores, softmax and their sum --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Both products read the cache in panels of 16, and sum in the order of the
// sequence. So a row's bits depend neither on the rows that share its tile nor
// on where its pages are.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_ATTENTIONKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_ATTENTIONKERNEL_H

#include "cpu/kernels/Vector.h"

#include <cmath>
#include <functional>
#include <limits>

namespace scaleloom::cpu {

template <typename V> class AttentionKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using U32 = typename V::U32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr int64_t kPage = plan::kPageTokens;
  static_assert(kPage == kLanesPerPanel);
  /// How many keys to take at a time, so that their values stay in the L1 cache
  /// across all panels of columns.
  static constexpr int64_t kValueBlock = 4 * kPage;

  static constexpr int64_t kScoresStride = AttentionTile::kScoresStride;

  static SL_INLINE float *getScores(const AttentionTile &tile, int64_t row,
                                    int64_t key) {
    return tile.scores + row * kScoresStride + key % kKeySpan;
  }

  static constexpr int64_t getCodeBytes(ElementType type) {
    using enum ElementType;
    return type == ElementType::F32 ? 4 : type == F16 || type == BF16 ? 2 : 1;
  }

  /// The sums of `Rows` rows, for `Panels` panels of 16 columns.
  template <ElementType Type, int Rows, int Panels> struct Sums {
    static constexpr int kWidth = Panels * kParts;

    /// Adds `lhs[Rows x length] . panels[length x 16]`.
    template <int64_t RowStride, int64_t ColumnStride>
    SL_INLINE void add(const float *lhs, const uint8_t *const (&panels)[Panels],
                       int64_t length) {
      SL_ROLLED
      for (int64_t k = 0; k < length; ++k) {
        F32 cached[kWidth];
        SL_UNROLL
        for (int at = 0; at < kWidth; ++at)
          cached[at] = Base::template loadFloats<Type>(
              panels[at / kParts], k * kPage + at % kParts * kLanes);
        SL_UNROLL
        for (int row = 0; row < Rows; ++row) {
          const F32 x =
              Base::splatFloat(lhs + row * RowStride + k * ColumnStride);
          SL_UNROLL
          for (int at = 0; at < kWidth; ++at)
            sums[row][at] = V::fma(cached[at], x, sums[row][at]);
        }
      }
    }
    SL_INLINE void load(const float *rows, int64_t stride) {
      SL_UNROLL
      for (int at = 0; at < Rows * kWidth; ++at)
        sums[at / kWidth][at % kWidth] = Base::template load<F32>(
            rows + at / kWidth * stride + at % kWidth * kLanes);
    }
    SL_INLINE void store(float *rows, int64_t stride) const {
      SL_UNROLL
      for (int at = 0; at < Rows * kWidth; ++at)
        Base::store(rows + at / kWidth * stride + at % kWidth * kLanes,
                    sums[at / kWidth][at % kWidth]);
    }

    F32 sums[Rows][kWidth] = {};
  };

  /// Queries times keys. A panel is a page of keys, counted from the page of
  /// `keys.begin`.
  template <ElementType Type> struct ScoreProduct {
    template <int Rows, int Panels>
    static void run(const AttentionTile &tile, int64_t row, int64_t panel,
                    KeyRange keys) {
      const int64_t key = (keys.begin / kPage + panel) * kPage;
      const uint8_t *panels[Panels];
      SL_UNROLL
      for (int at = 0; at < Panels; ++at)
        panels[at] = tile.cache.getKeys(key + at * kPage);
      Sums<Type, Rows, Panels> sums;
      sums.template add<1, kMaxAttentionRows>(tile.queries + row, panels,
                                              tile.headSize);
      sums.store(getScores(tile, row, key), kScoresStride);
    }
  };

  /// Softmax weights times values. A panel is 16 columns of the values.
  template <ElementType Type> struct ValueProduct {
    template <int Rows, int Panels>
    static void run(const AttentionTile &tile, int64_t row, int64_t panel,
                    KeyRange keys) {
      const int64_t stride = AttentionTile::getResultsStride(tile.headSize);
      float *results = tile.results + row * stride + panel * kPage;
      Sums<Type, Rows, Panels> sums;
      sums.load(results, stride);
      for (int64_t key = keys.begin, length; key < keys.end; key += length) {
        length = std::min(keys.end - key, kPage - key % kPage);
        const uint8_t *values = tile.cache.getValues(key), *panels[Panels];
        SL_UNROLL
        for (int at = 0; at < Panels; ++at)
          panels[at] = values + ((panel + at) * kPage + key % kPage) * kPage *
                                    getCodeBytes(Type);
        sums.template add<kScoresStride, 1>(getScores(tile, row, key), panels,
                                            length);
      }
      sums.store(results, stride);
    }
  };

  /// Runs `Product` on the rows from `row` to `end`, and on `panels` panels. A
  /// short tile takes several panels at a time, so that its FMAs do not wait
  /// for one another.
  template <typename Product, int Rows = V::kFmaTileRows>
  static void cover(const AttentionTile &tile, int64_t row, int64_t end,
                    int64_t panels, KeyRange keys) {
    constexpr int wide = std::min(
        std::bit_floor(unsigned(V::kFmaTileRows * V::kTilePanels / Rows)), 4U);
    for (; end - row >= Rows; row += Rows) {
      int64_t panel = 0;
      for (; panel + wide <= panels; panel += wide)
        Product::template run<Rows, wide>(tile, row, panel, keys);
      for (; panel < panels; ++panel)
        Product::template run<Rows, 1>(tile, row, panel, keys);
    }
    if constexpr (Rows > 1)
      cover<Product, std::min(Rows - 1, 4)>(tile, row, end, panels, keys);
  }

  /// Multiplies scores by the scales of their keys, or weights by those of
  /// their values.
  template <ElementType Type>
  static void applyScales(const AttentionTile &tile, int64_t row,
                          bool ofValues) {
    const KeyRange keys = tile.ranges[row];
    if constexpr (getCodeBytes(Type) == 1)
      for (int64_t key = keys.begin / kPage * kPage; key < keys.end;
           key += kLanes) {
        float *scores = getScores(tile, row, key);
        Base::store(scores, Base::template load<F32>(scores) *
                                (Base::template load<F32>(
                                     tile.cache.getScales(key, ofValues) +
                                     key % kPage) *
                                 Base::getShortfall(Type)));
      }
  }

  /// e^x, for x <= 0 or NaN, to about one unit in the last place.
  static SL_INLINE F32 exponentiate(F32 x) {
    constexpr float magic = 0x1.8p23F, ln2High = 0x1.62e4p-1F,
                    ln2Low = 0x1.7f7d1cp-20F;
    F32 shifted = V::fma(x, F32{} + 0x1.715476p0F, F32{} + magic);
    F32 whole = shifted - magic;
    F32 rest = V::fma(whole, F32{} - ln2Low, V::fma(whole, F32{} - ln2High, x));
    F32 series = F32{} + 1.0F / 5040;
    for (float term :
         {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F})
      series = V::fma(series, rest, F32{} + term);
    return x < kLeastExponent ? F32{}
                              : series * F32((U32(shifted) + 127) << 23);
  }

  /// Combines the lanes as a tree.
  static SL_INLINE float reduce(F32 vector, auto combine) {
    float lanes[kLanes];
    Base::store(lanes, vector);
    SL_UNROLL
    for (int half = kLanes / 2; half > 0; half /= 2) {
      SL_UNROLL
      for (int lane = 0; lane < half; ++lane)
        lanes[lane] = combine(lanes[lane], lanes[lane + half]);
    }
    return lanes[0];
  }

  /// Turns a row's scores into weights, and writes the largest score and the
  /// weights' total to `summary`.
  static void weigh(const AttentionTile &tile, int64_t row, float *summary) {
    const KeyRange keys = tile.ranges[row];
    const int64_t first = keys.begin / kPage * kPage,
                  count = roundUp(keys.end, kPage) - first;
    float *scores = getScores(tile, row, first);
    std::fill(scores, scores + (keys.begin - first), -HUGE_VALF);
    std::fill(scores + (keys.end - first), scores + count, -HUGE_VALF);

    // A span whose scores are all -infinity weighs nothing, and gives no NaN.
    F32 lanes = F32{} + std::numeric_limits<float>::lowest();
    for (int64_t key = 0; key < count; key += kLanes) {
      F32 score = Base::template load<F32>(scores + key);
      lanes = score > lanes ? score : lanes;
    }
    const float largest = reduce(lanes, std::ranges::max), scale = tile.scale;

    lanes = F32{};
    for (int64_t key = 0; key < count; key += kLanes) {
      F32 weight = exponentiate(
          (Base::template load<F32>(scores + key) - largest) * scale);
      Base::store(scores + key, weight);
      lanes += weight;
    }
    summary[0] = largest;
    summary[1] = reduce(lanes, std::plus());
  }

  template <ElementType Type>
  static void addValues(const AttentionTile &tile, int64_t row, int64_t rows,
                        KeyRange keys) {
    for (int64_t key = keys.begin, end; key < keys.end; key = end) {
      end = std::min(keys.end, key / kPage * kPage + kValueBlock);
      cover<ValueProduct<Type>>(tile, row, row + rows,
                                divideCeil(tile.headSize, kPage), {key, end});
    }
  }

  template <ElementType Type> static void attendAs(const AttentionTile &tile) {
    const int64_t rows = std::ssize(tile.ranges),
                  stride = AttentionTile::getResultsStride(tile.headSize);
    const KeyRange first = tile.ranges.front(), last = tile.ranges.back();
    cover<ScoreProduct<Type>>(tile, 0, rows,
                              divideCeil(last.end, kPage) - first.begin / kPage,
                              {first.begin, last.end});
    std::fill_n(tile.results, rows * stride, 0.0F);
    for (int64_t row = 0; row < rows; ++row) {
      applyScales<Type>(tile, row, /*ofValues=*/false);
      weigh(tile, row,
            tile.results + row * stride +
                AttentionTile::getWidth(tile.headSize));
      applyScales<Type>(tile, row, /*ofValues=*/true);
    }

    // The rows take together only the keys that all of them see, and each takes
    // the rest alone. Masking would not do: a weight of 0 times a NaN is NaN.
    const KeyRange shared = {last.begin, std::max(last.begin, first.end)};
    for (int64_t row = 0; row < rows; ++row)
      addValues<Type>(tile, row, 1,
                      {tile.ranges[row].begin,
                       std::min(shared.begin, tile.ranges[row].end)});
    addValues<Type>(tile, 0, rows, shared);
    for (int64_t row = 0; row < rows; ++row)
      addValues<Type>(tile, row, 1, {shared.end, tile.ranges[row].end});
  }

public:
  static void attend(const AttentionTile &tile) {
    using enum ElementType;
    switch (tile.cache.element) {
    case F16:
      return attendAs<F16>(tile);
    case BF16:
      return attendAs<BF16>(tile);
    case E4M3:
      return attendAs<E4M3>(tile);
    case I8:
      return attendAs<I8>(tile);
    default:
      return attendAs<ElementType::F32>(tile);
    }
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_ATTENTIONKERNEL_H
