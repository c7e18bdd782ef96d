//===- MmaAttention.cpp - A prompt, on tensor cores -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// FlashAttention 2's design. Each warp has 16 or 32 rows, and keeps their sums
// in registers. The scores of a tile come out of one MMA in the layout that the
// next takes as its left operand, so they never leave the registers either.
//
// With a 16-bit cache, queries and weights are rounded to its type. With an f32
// cache every operand is three bf16 pieces, and each product is six MMAs: the
// other three are below the last bit of an f32.
//
// The fragments are those of the PTX ISA's "Matrix Fragments for mma.m16n8k16
// with floating point type". Four lanes share a row, and each has two
// neighbouring columns of every eight, in that row and in the one 8 below.
//
//===----------------------------------------------------------------------===//

#include "AttentionIntrinsics.h"

using namespace scaleloom::gpu;

SL_CONFIG(MmaAttentionConfig, tiling);

using Limits = MmaAttentionConfig;
static constexpr uint32_t kMaxPieces = Limits::kMaxPieces,
                          kMaxBands = Limits::kMaxRows / Limits::kWarps / 16;

static void repeat(uint32_t count, auto visit) {
  SL_UNROLL
  for (uint32_t index = 0; index < count; ++index)
    visit(index);
}

static bool isHalf() {
  return attention.element.is(scaleloom::ElementType::F16);
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

/// `sums += a . b`, where `b` is words `2 * half` and `2 * half + 1`.
static void multiplyAdd(float (&sums)[4], Words<4> a, Words<4> b,
                        uint32_t half) {
#define SL_MMA(TYPE)                                                           \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE          \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "           \
               "{%0, %1, %2, %3};"                                             \
               : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])    \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * half]), \
                 "r"(b[2 * half + 1]))
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare asm strings.
  if (isHalf())
    SL_MMA("f16");
  else
    SL_MMA("bf16");
#undef SL_MMA
}

/// Each eight lanes give the rows of one 8 x 8 matrix.
template <bool Transposes> static Words<4> loadMatrices(uint32_t address) {
  uint32_t a, b, c, d;
#define SL_LDMATRIX(MODE)                                                      \
  asm volatile("ldmatrix.sync.aligned.m8n8.x4" MODE                            \
               ".shared.b16 {%0, %1, %2, %3}, [%4];"                           \
               : "=r"(a), "=r"(b), "=r"(c), "=r"(d)                            \
               : "r"(address)                                                  \
               : "memory")
  // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare asm strings.
  if constexpr (Transposes)
    SL_LDMATRIX(".trans");
  else
    SL_LDMATRIX("");
#undef SL_LDMATRIX
  return Words<4>{a, b, c, d};
}

/// Sets word `word` of each piece to that piece of two neighbours. Each piece
/// is the nearest to what the earlier ones have left.
static void splitPair(float low, float high, Words<4> (&pieces)[kMaxPieces],
                      uint32_t word) {
  repeat(tiling.pieces, [&](uint32_t piece) {
    uint32_t pair;
    // NOLINTNEXTLINE(bugprone-branch-clone): it does not compare asm strings.
    if (isHalf())
      asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else
      asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    pieces[piece][word] = pair;
    low -= toFloat(pair << 16);
    high -= toFloat(pair & 0xFFFF0000);
  });
}

/// Hides a lane's own offset from LLVM, which would otherwise merge constants
/// into its bits. Each address would then take a register, not an immediate.
static uint32_t conceal(uint32_t offset) {
  asm("" : "+r"(offset));
  return offset;
}

/// Calls `visit(left, right)` for each pair of pieces whose product is large
/// enough to affect an f32, the smallest products first.
static void forEachProduct(auto visit) {
  repeat(tiling.pieces, [&](uint32_t step) {
    const uint32_t order = tiling.pieces - 1 - step;
    repeat(tiling.pieces, [&](uint32_t left) {
      if (left <= order)
        visit(left, order - left);
    });
  });
}

//===----------------------------------------------------------------------===//
// Shared memory
//===----------------------------------------------------------------------===//

namespace {
/// A matrix in shared memory, as one plane of 16-bit values for each piece. To
/// fill it, each thread takes the same eight columns of a few rows.
struct Planes {
  uint32_t locate(uint32_t piece, uint32_t row, uint32_t column) const {
    return start + (piece * rows + row) * tiling.getStride() + column * 2;
  }
  /// The same planes, with a lane's own row and column as their origin.
  Planes from(uint32_t row, uint32_t column) const {
    return {start + conceal(row * tiling.getStride() + column * 2), rows};
  }

  /// The threads that share a row. It is at least the eight whose stores go
  /// together, so that those use different banks.
  static uint32_t getRowThreads() {
    return tiling.columns <= 64 ? 8 : tiling.columns <= 128 ? 16 : 32;
  }
  static uint32_t getOwnColumn() { return getThread() % getRowThreads() * 8; }
  static bool isInHead() { return getOwnColumn() < attention.headSize; }
  static uint32_t getOwnRow() { return conceal(getThread() / getRowThreads()); }
  uint32_t locateOwn(uint32_t piece, uint32_t below) const {
    return from(getOwnRow(), getOwnColumn()).locate(piece, below, 0);
  }
  /// Calls `visit(index, below)`, which counts rows from the thread's first.
  void forEachOwnRow(auto visit) const {
    const uint32_t step = Limits::kThreads / getRowThreads();
    if (getOwnColumn() < tiling.columns)
      repeat(rows / step, [&](uint32_t index) { visit(index, index * step); });
  }

  /// A thread's share of a row of floats. The padding is 0.
  struct Floats8 {
    static Floats8 load(const void *row) {
      const Floats4 *own =
          static_cast<const Floats4 *>(row) + getOwnColumn() / 4;
      return isInHead() ? Floats8{{own[0], own[1]}} : Floats8{};
    }
    Floats4 quads[2];
  };
  void store(uint32_t below, const Floats8 &floats) const {
    Words<4> pieces[kMaxPieces] = {};
    repeat(4, [&](uint32_t word) {
      const Floats4 quad = floats.quads[word / 2];
      splitPair(quad[word % 2 * 2], quad[word % 2 * 2 + 1], pieces, word);
    });
    repeat(tiling.pieces, [&](uint32_t piece) {
      atShared<Words<4>>(locateOwn(piece, below)) = pieces[piece];
    });
  }

  uint32_t start, rows;
};

/// Brings in the tiles that a block sees, one ahead of their use. A 16-bit tile
/// is copied to the other of two stages. An f32 tile waits in registers, and is
/// split on its way to the only stage.
///
/// It goes from the last tile to the first. So the one tile that may be short,
/// whose other rows repeat the last key, is asked for outside the main loop.
class PlaneStream {
public:
  explicit PlaneStream(const PromptBlock &block)
      : cache(block.getCache()), firstKey(block.getFirstKey()),
        left((block.getLastKey() - firstKey) / tiling.keys + 1) {
    request([&](uint32_t key, uint32_t below, bool isValue) {
      return cache.locate(min(key + below, block.getLastKey()), isValue);
    });
  }

  bool hasMore() const { return left > 0; }

  /// Waits for the next tile, and returns its first key. The whole block calls
  /// this, and must have finished with the previous tile.
  uint32_t take() {
    if (tiling.pieces == 1) {
      awaitChunks<0>();
    } else {
      syncThreads();
      repeat(2, [&](uint32_t side) {
        getPlanes(side, 0).forEachOwnRow([&](uint32_t index, uint32_t below) {
          getPlanes(side, 0).store(below, waiting[side][index]);
        });
      });
    }
    syncThreads();
    const uint32_t taken = getNextKey();
    stage ^= 1;
    if (--left > 0)
      request([&](uint32_t key, uint32_t below, bool isValue) {
        return cache.locate(key, below, isValue, /*byte=*/0);
      });
    return taken;
  }

  Planes getKeys() const { return getPlanes(0, stage); }
  Planes getValues() const { return getPlanes(1, stage); }

private:
  static Planes getPlanes(uint32_t side, uint32_t stage) {
    const uint32_t index = (tiling.pieces == 1 ? 2 * stage : 0) + side;
    return {getSharedBase() + tiling.getQueryBytes() +
                index * (tiling.getStageBytes() / 2),
            tiling.keys};
  }

  uint32_t getNextKey() const { return firstKey + (left - 1) * tiling.keys; }

  void request(auto locateSource) {
    getKeys().forEachOwnRow([&](uint32_t index, uint32_t below) {
      repeat(2, [&](uint32_t side) {
        const uint8_t *source =
            locateSource(getNextKey() + Planes::getOwnRow(), below, side);
        const uint32_t column = Planes::getOwnColumn();
        if (tiling.pieces > 1)
          waiting[side][index] = Planes::Floats8::load(source);
        else
          copyChunk(getPlanes(side, stage ^ 1).locateOwn(0, below),
                    source + (Planes::isInHead() ? column * 2 : 0),
                    Planes::isInHead() ? 16 : 0);
      });
    });
    if (tiling.pieces == 1)
      commitChunks();
  }

  CachedHead cache;
  uint32_t firstKey, left, stage = 0;
  Planes::Floats8 waiting[2][Limits::kMaxKeys / 4] = {};
};

//===----------------------------------------------------------------------===//
// A warp's rows
//===----------------------------------------------------------------------===//

/// A warp's rows, in bands of 16. A lane has two rows of each band.
class WarpRows {
public:
  explicit WarpRows(const PromptBlock &block) : block(block) {
    forEachRow(
        [&](uint32_t band, uint32_t half) { largest[band][half] = kNoScore; });
  }

  void score(Planes queries, Planes keys);
  void mask(uint32_t firstKey);
  void weigh();
  void addValues(Planes values);
  void finish();

private:
  static uint32_t countBands() { return tiling.rows / Limits::kWarps / 16; }
  static uint32_t getBandRow(uint32_t band) {
    return (getWarp() * countBands() + band) * 16;
  }
  static uint32_t getRow(uint32_t band, uint32_t half) {
    return getBandRow(band) + half * 8 + getLane() / 4;
  }
  static void forEachRow(auto visit) {
    repeat(2 * countBands(), [&](uint32_t row) { visit(row / 2, row % 2); });
  }
  /// Calls `visit(index, element)` for the lane's share of one row of `width`.
  static void forEachElement(float (*fragments)[4], uint32_t half,
                             uint32_t width, auto visit) {
    repeat(width / 4, [&](uint32_t index) {
      visit(index, fragments[index / 2][2 * half + index % 2]);
    });
  }

  const PromptBlock &block;
  /// A tile's scores, and then its weights.
  float scores[kMaxBands][Limits::kMaxKeys / 8][4];
  float sums[kMaxBands][Limits::kMaxHeadSize / 8][4] = {};
  /// `largest` includes the score factor. `totals` has only this lane's keys.
  float largest[kMaxBands][2], totals[kMaxBands][2] = {}, decays[kMaxBands][2];
};
} // namespace

/// Tensor cores truncate their sums, so the products of the smaller pieces are
/// summed separately and added at the end.
void WarpRows::score(Planes queries, Planes keys) {
  const uint32_t lane = getLane();
  queries = queries.from(getBandRow(0) + lane % 16, lane / 16 * 8);
  keys = keys.from(lane / 16 * 8 + lane % 8, lane / 8 % 2 * 8);
  float small[kMaxBands][Limits::kMaxKeys / 8][4] = {};
  forEachRow([&](uint32_t band, uint32_t half) {
    forEachElement(scores[band], half, tiling.keys,
                   [](uint32_t, float &score) { score = 0; });
  });
  repeat(tiling.columns / 16, [&](uint32_t step) {
    Words<4> a[kMaxBands][kMaxPieces], b[kMaxPieces];
    repeat(countBands() * tiling.pieces, [&](uint32_t at) {
      const uint32_t band = at / tiling.pieces, piece = at % tiling.pieces;
      a[band][piece] =
          loadMatrices<false>(queries.locate(piece, band * 16, step * 16));
    });
    repeat(tiling.keys / 16, [&](uint32_t across) {
      repeat(tiling.pieces, [&](uint32_t piece) {
        b[piece] =
            loadMatrices<false>(keys.locate(piece, across * 16, step * 16));
      });
      forEachProduct([&](uint32_t left, uint32_t right) {
        repeat(2 * countBands(), [&](uint32_t at) {
          multiplyAdd(
              (left + right ? small : scores)[at / 2][2 * across + at % 2],
              a[at / 2][left], b[right], at % 2);
        });
      });
    });
  });
  if (tiling.pieces > 1)
    forEachRow([&](uint32_t band, uint32_t half) {
      forEachElement(scores[band], half, tiling.keys,
                     [&](uint32_t index, float &score) {
                       score += small[band][index / 2][2 * half + index % 2];
                     });
    });
}

void WarpRows::mask(uint32_t firstKey) {
  // A bit for each of this lane's keys in the tile, from `key` on. The lane has
  // two of every eight, and their count from the block's first is the same in
  // every tile. A shift by 32 or more gives 0.
  auto getBitsFrom = [&](uint32_t key) {
    const auto distance =
        int32_t(key - block.getFirstKey() - getLane() % 4 * 2);
    const int32_t before = (distance >> 3) * 2 + min(distance & 7, 2) -
                           int32_t((firstKey - block.getFirstKey()) / 4);
    uint32_t bits;
    asm("shl.b32 %0, %1, %2;" : "=r"(bits) : "r"(~0U), "r"(max(before, 0)));
    return bits;
  };
  forEachRow([&](uint32_t band, uint32_t half) {
    const uint32_t position = block.getPosition(getRow(band, half));
    uint32_t seen = ~getBitsFrom(position + 1);
    if (attention.window < attention.context)
      seen &= getBitsFrom(position + 1 - attention.window);
    forEachElement(scores[band], half, tiling.keys,
                   [&](uint32_t index, float &score) {
                     score = seen >> index & 1 ? score : -__builtin_inff();
                   });
  });
}

void WarpRows::weigh() {
  forEachRow([&](uint32_t band, uint32_t half) {
    float top = -__builtin_inff();
    forEachElement(scores[band], half, tiling.keys,
                   [&](uint32_t, float score) { top = maxScore(top, score); });
    top = maxScore(largest[band][half],
                   reduceLanes(top, 4, maxScore) * getScoreFactor());
    decays[band][half] = flushedExp2(largest[band][half] - top);
    largest[band][half] = top;
    totals[band][half] *= decays[band][half];
    if (tiling.pieces == 1)
      forEachElement(sums[band], half, tiling.columns,
                     [&](uint32_t, float &sum) { sum *= decays[band][half]; });
    forEachElement(
        scores[band], half, tiling.keys, [&](uint32_t, float &score) {
          score = flushedExp2(__builtin_fmaf(score, getScoreFactor(), -top));
          totals[band][half] += score;
        });
  });
}

/// With pieces, each tile is summed from 0 and then joins the decayed sums. So
/// truncation does not build up with the length of the sequence.
void WarpRows::addValues(Planes values) {
  values = values.from(getLane() % 16, getLane() / 16 * 8);
  Words<4> weights[kMaxBands][Limits::kMaxKeys / 16][kMaxPieces] = {};
  forEachRow([&](uint32_t band, uint32_t half) {
    repeat(tiling.keys / 8, [&](uint32_t across) {
      const float *pair = &scores[band][across][2 * half];
      splitPair(pair[0], pair[1], weights[band][across / 2],
                across % 2 * 2 + half);
    });
  });
  repeat(tiling.columns / 16, [&](uint32_t across) {
    float apart[kMaxBands][2][4] = {};
    repeat(tiling.keys / 16, [&](uint32_t step) {
      Words<4> b[kMaxPieces];
      repeat(tiling.pieces, [&](uint32_t piece) {
        b[piece] =
            loadMatrices<true>(values.locate(piece, step * 16, across * 16));
      });
      forEachProduct([&](uint32_t left, uint32_t right) {
        repeat(2 * countBands(), [&](uint32_t at) {
          multiplyAdd(tiling.pieces == 1 ? sums[at / 2][2 * across + at % 2]
                                         : apart[at / 2][at % 2],
                      weights[at / 2][step][left], b[right], at % 2);
        });
      });
    });
    if (tiling.pieces > 1)
      forEachRow([&](uint32_t band, uint32_t half) {
        forEachElement(
            sums[band] + 2 * across, half, 16, [&](uint32_t index, float &sum) {
              sum =
                  __builtin_fmaf(sum, decays[band][half],
                                 apart[band][index / 2][2 * half + index % 2]);
            });
      });
  });
}

void WarpRows::finish() {
  bool isFinite = true;
  forEachRow([&](uint32_t band, uint32_t half) {
    const float total = reduceLanes(totals[band][half], 4,
                                    [](float a, float b) { return a + b; }),
                factor = 1 / block.getDivisor(getRow(band, half), total,
                                              largest[band][half]);
    forEachElement(sums[band], half, attention.headSize,
                   [&](uint32_t, float &sum) {
                     sum *= factor;
                     isFinite &= __builtin_isfinite(sum);
                   });
  });
  if (block.redoUnless(isFinite, countBands() * 16))
    return;
  forEachRow([&](uint32_t band, uint32_t half) {
    if (getRow(band, half) >= block.countRows())
      return;
    auto *pairs =
        reinterpret_cast<Words<2> *>(block.getResult(getRow(band, half)));
    repeat(attention.headSize / 8, [&](uint32_t across) {
      const float *pair = &sums[band][across][2 * half];
      pairs[across * 4 + getLane() % 4] =
          Words<2>{toBits(pair[0]), toBits(pair[1])};
    });
  });
}

extern "C" void slMmaAttention(const Arguments &arguments) {
  const PromptBlock block(arguments, tiling.rows);
  if (!block.hasWork())
    return;
  PlaneStream stream(block);
  const Planes queries = {getSharedBase(), tiling.rows};
  queries.forEachOwnRow([&](uint32_t, uint32_t below) {
    queries.store(below, Planes::Floats8::load(
                             block.getQuery(Planes::getOwnRow() + below)));
  });

  WarpRows rows(block);
  SL_NO_UNROLL
  while (stream.hasMore()) {
    const uint32_t key = stream.take();
    rows.score(queries, stream.getKeys());
    if (key + tiling.keys - 1 > block.getPosition(0) ||
        key < getWindowStart(block.getLastKey()))
      rows.mask(key);
    rows.weigh();
    rows.addValues(stream.getValues());
  }
  rows.finish();
}
