//===- WarpMmaDot.cpp - Block-scaled mma.sync -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For sm_120 and sm_121. Codes go through a ring of stages by cp.async. Each
// thread brings the scales of one row there: by cp.async if they lie in whole
// words, and otherwise in registers. So any layout will do, and a caller's
// padding is never used.
//
//===----------------------------------------------------------------------===//

#include "BlockScaledEpilogue.h"
#include "TileScheduler.h"
#include "WarpTile.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::warp_mma;

static constexpr uint32_t kSteps = kRowBytes / 32;
static_assert(2 * kMmaTile <= kThreads);

/// A stage holds the left rows, the right rows, and then two words of scales
/// for each.
static uint32_t countRows() { return dot.tileRows + dot.tileColumns; }
static uint32_t getTileK() { return kRowBytes * 8 / getMmaBits(); }
static uint32_t getScalesPerStage() {
  return getTileK() / dot.lhs.levels[0].columns;
}
static uint32_t getStage(uint32_t index) {
  return getSharedBase() + index % kStages * getStageBytes(int(countRows()));
}
static uint32_t getRightRows(uint32_t index) {
  return getStage(index) + dot.tileRows * kRowBytes;
}
static uint32_t locateScales(uint32_t index, uint32_t word, uint32_t row) {
  return getStage(index) + countRows() * kRowBytes +
         (word * countRows() + row) * 4;
}

/// Copies the codes of a chunk of 16 bytes, and leaves any padding as it is.
static void copyChunk(uint32_t target, const uint8_t *source, int bits,
                      bool isInside) {
#define SL_COPY(CACHE, AT, BYTES)                                              \
  asm volatile("cp.async." CACHE ".shared.global [%0], [%1], " #BYTES          \
               ", %2;" ::"r"(target + (AT)),                                   \
               "l"(source + (AT)), "r"(isInside ? (BYTES) : 0)                 \
               : "memory")
  if (bits == 8)
    SL_COPY("cg", 0, 16);
  if (bits == 4)
    SL_COPY("ca", 0, 8);
  SL_UNROLL
  for (int at = 0; at < (bits == 6 ? 12 : 0); at += 4)
    SL_COPY("ca", at, 4);
#undef SL_COPY
}

/// Past the last row or column, it copies zeros.
static void copyCodes(const Matrix &matrix, Row first, uint32_t rows,
                      uint32_t index, uint32_t target) {
  constexpr uint32_t chunks = kRowBytes / 16;
  SL_UNROLL
  for (uint32_t pass = 0; pass < kMmaTile * chunks / kThreads; ++pass) {
    const uint32_t row = (pass * kThreads + getThread()) / chunks,
                   chunk = getThread() % chunks;
    if ((pass + 1) * kThreads > rows * chunks &&
        (pass * kThreads >= rows * chunks || row >= rows))
      continue;
    const uint32_t k = index * getTileK() + chunk * getTileK() / chunks;
    const bool hasColumn =
        matrix.columns % getTileK() == 0 || k < matrix.columns;
    const uint8_t *codes = matrix.locateCodes(
        {first.matrix, min(first.index + row, matrix.rows - 1)}, 0);
    const int bits = getPaddedBits(matrix.format);
    copyChunk(target + locateChunk<kRowBytes>(row, chunk),
              codes + (hasColumn ? (index * chunks + chunk) * 2 * bits : 0),
              bits, hasColumn && first.index + row < matrix.rows);
  }
}

/// Whether each aligned group of `count` scales of a row is an aligned run of
/// bytes.
static bool hasRunsOf(const Matrix &matrix, uint32_t count) {
  const MatrixConfig::Digit &last =
      matrix.format.digits[matrix.format.numDigits - 1];
  return !last.isRow && last.divisor == 1 &&
         (last.modulus ? last.modulus : matrix.getScaleColumns(0)) % count == 0;
}

static Words<2> fetchScales(const Matrix &matrix, Row row, uint32_t index) {
  const uint32_t count = getScalesPerStage(), run = min(count, 4U);
  Words<2> words = {};
  SL_UNROLL
  for (uint32_t at = 0; at < 8; ++at) {
    const uint64_t column = index * count + at;
    if (at >= count || row.index >= matrix.rows ||
        column >= matrix.getScaleColumns(0))
      continue;
    const uint8_t *scale =
        matrix.getScales(0) + matrix.locateScale(0, row, column);
    if (!hasRunsOf(matrix, run)) {
      words[at / 4] |= uint32_t(*scale) << at % 4 * 8;
    } else if (at % run == 0) {
      const uint32_t word = run == 4
                                ? *reinterpret_cast<const uint32_t *>(scale)
                                : *reinterpret_cast<const uint16_t *>(scale);
      words[at / 4] =
          word &
          ~0U >>
              (32 - 8 * min<uint64_t>(matrix.getScaleColumns(0) - column, 4));
    }
  }
  return words;
}

/// Whether both operands' scales lie in whole words.
static bool copiesScales(const DotTile &tile) {
  return hasRunsOf(tile.lhs, 4) && hasRunsOf(tile.rhs, 4) &&
         tile.lhs.getScaleColumns(0) % 4 == 0;
}

/// Copies the words that have a stage's scales of this thread's row. A scale's
/// offset is the sum of its row's and its column's.
static void copyScales(const DotTile &tile, uint32_t index) {
  const bool isLeft = getThread() < uint32_t(dot.tileRows);
  const Row left = tile.getLeft(getThread()),
            right = tile.getRight(getThread() - dot.tileRows);
  auto locateRow = [](const Matrix &matrix, Row row) {
    return matrix.getScales(0) +
           matrix.locateScale(0, {row.matrix, min(row.index, matrix.rows - 1)},
                              0);
  };
  const uint8_t *row =
      isLeft ? locateRow(tile.lhs, left) : locateRow(tile.rhs, right);
  const bool hasRow =
      isLeft ? left.index < tile.lhs.rows : right.index < tile.rhs.rows;
  const uint64_t columns = tile.lhs.getScaleColumns(0);
  SL_UNROLL
  for (uint32_t word = 0; word < 2; ++word) {
    const uint32_t column = (index * getScalesPerStage() / 4 + word) * 4;
    const bool hasColumn = word == 0 || columns % 8 == 0 || column < columns;
    const auto offset =
        uint32_t(isLeft ? tile.lhs.locateStoredScale(0, {}, column)
                        : tile.rhs.locateScale(0, {}, column));
    if (word * 4 < getScalesPerStage())
      asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(
                       locateScales(index, word, getThread())),
                   "l"(row + (hasColumn ? offset : 0)),
                   "r"(hasRow && hasColumn ? 4 : 0)
                   : "memory");
  }
}

static bool hasScaleRow() {
  return countRows() == kThreads || getThread() < countRows();
}

/// Starts the copies of a stage, and returns the scales that this thread must
/// still store there.
static Words<2> fetchStage(const DotTile &tile, uint32_t index) {
  copyCodes(tile.lhs, tile.getLeft(0), dot.tileRows, index, getStage(index));
  copyCodes(tile.rhs, tile.getRight(0), dot.tileColumns, index,
            getRightRows(index));
  if (!hasScaleRow())
    return {};
  if (copiesScales(tile)) {
    copyScales(tile, index);
    return {};
  }
  return getThread() < uint32_t(dot.tileRows)
             ? fetchScales(tile.lhs, tile.getLeft(getThread()), index)
             : fetchScales(tile.rhs, tile.getRight(getThread() - dot.tileRows),
                           index);
}

static void storeScales(const DotTile &tile, uint32_t index, Words<2> words) {
  if (copiesScales(tile) || !hasScaleRow())
    return;
  atShared<uint32_t>(locateScales(index, 0, getThread())) = words[0];
  if (getScalesPerStage() > 4)
    atShared<uint32_t>(locateScales(index, 1, getThread())) = words[1];
}

/// The OR of this thread's row of NVFP4 scales, for the test of their signs.
static uint32_t joinScales(uint32_t index) {
  if (!hasSignedScales() || !hasScaleRow())
    return 0;
  return atShared<uint32_t>(locateScales(index, 0, getThread())) |
         atShared<uint32_t>(locateScales(index, 1, getThread()));
}

/// One block-scaled MMA (PTX ISA, "mma"). Each `{0, 0}` is the `{byte-id,
/// thread-id}` selector of a scale operand. It stays zero, because the caller
/// shifts the scales into place.
static void multiplyScaled(float *d, const uint32_t *a, const uint32_t *b,
                           uint32_t aScales, uint32_t bScales) {
#define SL_MMA(KIND, SHAPE, TYPES, SCALE)                                      \
  asm volatile("mma.sync.aligned.kind::" KIND "." SHAPE ".row.col.f32." TYPES  \
               ".f32." SCALE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
               "{%0, %1, %2, %3}, %10, {0, 0}, %11, {0, 0};"                   \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),        \
                 "r"(b[1]), "r"(aScales), "r"(bScales))
#define SL_MMA_IF(RIGHT, TYPES)                                                \
  if (right.is(RIGHT))                                                         \
  SL_MMA("mxf8f6f4.block_scale.scale_vec::1X", "m16n8k32", TYPES, "ue8m0")
#define SL_MMA_WITH(LEFT, NAME)                                                \
  if (left.is(LEFT)) {                                                         \
    SL_MMA_IF(E4M3, NAME ".e4m3");                                             \
    SL_MMA_IF(E5M2, NAME ".e5m2");                                             \
    SL_MMA_IF(E2M3, NAME ".e2m3");                                             \
    SL_MMA_IF(E3M2, NAME ".e3m2");                                             \
    SL_MMA_IF(E2M1, NAME ".e2m1");                                             \
  }
  using enum ElementType;
  const Element &left = dot.lhs.element, &right = dot.rhs.element;
  // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
  if (dot.lhs.levels[0].element.is(E4M3)) {
    SL_MMA("mxf4nvf4.block_scale.scale_vec::4X", "m16n8k64", "e2m1.e2m1",
           "ue4m3");
  } else if (getMmaBits() == 4) {
    SL_MMA("mxf4.block_scale.scale_vec::2X", "m16n8k64", "e2m1.e2m1", "ue8m0");
  } else {
    SL_MMA_WITH(E4M3, "e4m3")
    SL_MMA_WITH(E5M2, "e5m2")
    SL_MMA_WITH(E2M3, "e2m3")
    SL_MMA_WITH(E3M2, "e3m2")
    SL_MMA_WITH(E2M1, "e2m1")
  }
// NOLINTEND(bugprone-branch-clone)
#undef SL_MMA_WITH
#undef SL_MMA_IF
#undef SL_MMA
}

/// The stage's scales start at byte `firstByte` of their word.
static void multiplyStage(WarpTile &warp, uint32_t index, uint32_t firstByte) {
  // Of each four lanes, the first two give a left row's scales and the first a
  // right row's.
  const auto *scales = &atShared<uint32_t>(locateScales(index, 0, 0)),
             *leftRow =
                 scales + (warp.getRow(0) + getLane() / 4 + getLane() % 2 * 8),
             *rightRow =
                 scales + (dot.tileRows + warp.getColumn(0) + getLane() / 4);
  SL_UNROLL
  for (uint32_t step = 0; step < kSteps; ++step) {
    const uint32_t first = step * getScalesPerStage() / kSteps;
    auto loadScales = [&](const auto *row, uint32_t further) {
      return row[first / 4 * countRows() + further] >>
             (firstByte + first % 4) * 8;
    };
    uint32_t left[WarpTile::kMaxDown], right[WarpTile::kMaxAcross];
    SL_UNROLL
    for (int at = 0; at < WarpTile::kMaxAcross; ++at) {
      if (at < WarpTile::kMaxDown && at < WarpTile::countDown())
        left[at] = loadScales(leftRow, at * 16);
      if (at < WarpTile::countAcross())
        right[at] = loadScales(rightRow, at * 8);
    }
    warp.multiply<kRowBytes>(
        getStage(index), getRightRows(index), int(step),
        [&](float *d, const uint32_t *a, const uint32_t *b, int down,
            int across) { multiplyScaled(d, a, b, left[down], right[across]); },
        getPaddedBits(dot.lhs), getPaddedBits(dot.rhs));
  }
}

extern "C" void slWarpMmaDot(const Arguments &arguments) {
  const auto stages = uint32_t(divideCeil(dot.lhs.columns.factor, getTileK()));
  const Work work = TileSchedule(arguments, stages).get(getBlock());
  const DotTile &tile = work.tile;
  if (tile.isIdle())
    return;
  auto commit = [] { asm volatile("cp.async.commit_group;" ::: "memory"); };
  SL_UNROLL
  for (uint32_t ahead = 0; ahead < kStages - 1; ++ahead) {
    if (const uint32_t index = work.begin + ahead; index < work.end)
      storeScales(tile, index, fetchStage(tile, index));
    commit();
  }

  WarpTile warp;
  uint32_t scaleBits = 0;
  SL_NO_UNROLL
  for (uint32_t index = work.begin; index < work.end; ++index) {
    // Past the barrier, this stage is full and the previous one is free.
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    syncThreads();
    const uint32_t next = index + kStages - 1;
    const Words<2> scales =
        next < work.end ? fetchStage(tile, next) : Words<2>{};
    commit();
    scaleBits |= joinScales(index);
    multiplyStage(warp, index,
                  copiesScales(tile) ? index * getScalesPerStage() % 4 : 0);
    storeScales(tile, next, scales);
  }
  const bool hasNegative =
      syncThreadsOr(scaleBits & kScaleSigns) && hasSignedScales();
  warp.stage();
  syncThreads();
  finishBlockScaled(tile, {getSharedBase(), kStagedStride}, kThreads,
                    syncThreadsOr, hasNegative);
}
