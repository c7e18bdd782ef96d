//===- AttentionTeam.h - Attention on the vector units ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Nothing here is narrowed: scores and sums are FMAs in f32, whatever the cache
// holds. TeamsConfig says how the work is shared.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONTEAM_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONTEAM_H

#include "AttentionIntrinsics.h" // Of the back end.

namespace scaleloom::gpu {

/// The weight of `score`, where that of `largest` is 1.
inline float weighScore(float score, float largest) {
  return flushedExp2((score - largest) * getScoreFactor());
}

/// One lane's share of a team's rows, in quads of four columns.
class Team {
public:
  /// `loadQuery(row, column)` gives a quad. Rows count within the block.
  explicit Team(auto loadQuery) {
    forEachRow([&](uint32_t row) {
      largest[row] = kNoScore;
      forEachQuad([&](uint32_t quad) {
        if (hasQuad(quad))
          queries[row][quad] = loadQuery(getRow(row), getColumn(quad));
      });
    });
  }

  static uint32_t getRow(uint32_t row) {
    return getThread() / teams.lanes / teams.keyTeams * teams.rows + row;
  }
  static void forEachRow(auto visit) {
    SL_UNROLL
    for (uint32_t row = 0; row < teams.rows; ++row)
      visit(row);
  }

  static uint32_t getColumn(uint32_t quad) {
    const uint32_t chunk =
        quad / getChunkQuads() * teams.lanes + getThread() % teams.lanes;
    return 4 * (chunk * getChunkQuads() + quad % getChunkQuads());
  }
  /// A head may end before the team's last lanes.
  static bool hasQuad(uint32_t quad) {
    return getColumn(quad) < attention.headSize;
  }
  static void forEachQuad(auto visit) {
    SL_UNROLL
    for (uint32_t quad = 0; quad < countChunks() * getChunkQuads(); ++quad)
      visit(quad);
  }

  /// Takes the team's share of the keys that `sees(row, key)` allows. An 8-bit
  /// cache needs `getScale(key, isValue)`.
  void attend(const KeyTile &tile, auto sees, auto getScale) {
    const uint32_t step = teams.keyTeams * teams.keys;
    uint32_t first = 0;
    SL_NO_UNROLL
    do
      attendOnce(tile, first + getThread() / teams.lanes % teams.keyTeams, sees,
                 getScale);
    while (step < teams.tileKeys && (first += step) < tile.count);
  }

  /// Merges the partial softmaxes of the teams within `lanes` neighbouring
  /// lanes, so that each has the result for all of their keys.
  void mergeLanes(uint32_t lanes) {
    auto reduce = [&](float value, auto combine) {
      SL_UNROLL
      for (uint32_t mask = 1; mask < kWarpSize; mask *= 2)
        if (mask >= teams.lanes && mask < lanes)
          value = combine(value, shuffleXor(value, mask));
      return value;
    };
    forEachRow([&](uint32_t row) {
      const float next = reduce(largest[row], maxScore),
                  decay = weighScore(largest[row], next);
      largest[row] = next;
      totals[row] = reduce(totals[row] * decay, add);
      forEachQuad([&](uint32_t quad) {
        SL_UNROLL
        for (int at = 0; at < 4; ++at)
          sums[row][quad][at] = reduce(sums[row][quad][at] * decay, add);
      });
    });
  }

  static constexpr uint32_t kRows = TeamsConfig::kMaxRows,
                            kQuads = TeamsConfig::kMaxLaneColumns / 4;
  Floats4 sums[kRows][kQuads] = {};
  float largest[kRows] = {}, totals[kRows] = {};

private:
  static float add(float a, float b) { return a + b; }
  static uint32_t getChunkQuads() { return 32 / attention.element.bits; }
  static uint32_t countChunks() {
    return divideCeil(attention.getRowBytes(),
                      teams.lanes * TeamsConfig::kChunkBytes);
  }

  /// Reads this lane's share of a key or a value, or gives zeros.
  static void loadQuads(uint32_t address, bool isZero,
                        Floats4 (&quads)[kQuads]) {
    const Element &element = attention.element;
    SL_UNROLL
    for (uint32_t chunk = 0; chunk < countChunks(); ++chunk) {
      const uint32_t quad = chunk * getChunkQuads();
      const uint32_t offset =
          min(getColumn(quad) * element.bits / 8,
              attention.getRowBytes() - TeamsConfig::kChunkBytes);
      Words<4> words = atShared<Words<4>>(address + offset);
      words = isZero || !hasQuad(quad) ? Words<4>{} : words;
      if (element.bits == 32) {
        quads[quad] = __builtin_bit_cast(Floats4, words);
        continue;
      }
      SL_UNROLL
      for (uint32_t at = 0; at < getChunkQuads(); ++at) {
        const bool hasBytes = element.bits == 8;
        const FloatPair low =
                            decodePair(element, words[hasBytes ? at : 2 * at]),
                        high =
                            decodePair(element, hasBytes ? words[at] >> 16
                                                         : words[2 * at + 1]);
        quads[quad + at] = Floats4{low.low, low.high, high.low, high.high};
      }
    }
  }

  void attendOnce(const KeyTile &tile, uint32_t first, auto sees,
                  auto getScale) {
    auto applyScale = [&](float number, uint32_t index, bool isValue) {
      return attention.isScaled() && index < tile.count
                 ? number * getScale(tile.firstKey + index, isValue)
                 : number;
    };
    auto forEachKey = [&](bool isValue, auto visit) {
      SL_UNROLL
      for (uint32_t key = 0; key < teams.keys; ++key) {
        const uint32_t index = first + key * teams.keyTeams;
        Floats4 quads[kQuads];
        // Past the end, an infinite value would turn its weight of 0 into NaN.
        loadQuads((isValue ? tile.values : tile.keys) +
                      min(index, tile.count - 1) * attention.getRowBytes(),
                  isValue && index >= tile.count, quads);
        forEachRow([&](uint32_t row) { visit(row, key, index, quads); });
      }
    };

    float scores[kRows][TeamsConfig::kMaxKeys];
    forEachKey(/*isValue=*/false, [&](uint32_t row, uint32_t key,
                                      uint32_t index, const Floats4 *quads) {
      float score = -0.0F;
      forEachQuad([&](uint32_t quad) {
        SL_UNROLL
        for (int at = 0; at < 4; ++at)
          score =
              __builtin_fmaf(queries[row][quad][at], quads[quad][at], score);
      });
      score = applyScale(reduceLanes(score, teams.lanes, add), index,
                         /*isValue=*/false);
      scores[row][key] = index < tile.count && sees(row, tile.firstKey + index)
                             ? score
                             : -__builtin_inff();
    });

    endStep();
    forEachRow([&](uint32_t row) {
      float next = largest[row];
      SL_UNROLL
      for (uint32_t key = 0; key < teams.keys; ++key)
        next = maxScore(next, scores[row][key]);
      const float decay = weighScore(largest[row], next);
      largest[row] = next;
      totals[row] *= decay;
      forEachQuad([&](uint32_t quad) { sums[row][quad] *= decay; });
    });

    forEachKey(/*isValue=*/true, [&](uint32_t row, uint32_t key, uint32_t index,
                                     const Floats4 *quads) {
      const float weight = weighScore(scores[row][key], largest[row]);
      totals[row] += weight;
      forEachQuad([&](uint32_t quad) {
        sums[row][quad] = __builtin_elementwise_fma(
            Floats4(applyScale(weight, index, /*isValue=*/true)), quads[quad],
            sums[row][quad]);
      });
    });
  }

  Floats4 queries[kRows][kQuads] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_ATTENTIONTEAM_H
