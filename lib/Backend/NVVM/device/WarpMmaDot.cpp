//===- WarpMmaDot.cpp - Block-scaled mma.sync -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For sm_120 and sm_121. Codes go through a ring of stages by cp.async. Each
// thread carries the scales of one row there in registers, so any layout will
// do, and a caller's padding is never used.
//
//===----------------------------------------------------------------------===//

#include "WarpTile.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::warp_mma;

/// A stage holds the left rows, the right rows, and then two words of scales
/// for each.
static constexpr uint32_t kRows = 2 * kMmaTile,
                          kScalesOffset = kRows * kRowBytes,
                          kSteps = kRowBytes / 32;
static_assert(kRows == kThreads && kStagedSumsBytes <= kSharedBytes);

static uint32_t getTileK() { return kRowBytes * 8 / dot.lhs.element.bits; }
static uint32_t getScalesPerStage() {
  return getTileK() / dot.lhs.levels[0].columns;
}
static uint32_t getStage(uint64_t index) {
  return getSharedBase() + uint32_t(index % kStages) * kStageBytes;
}

/// Past the last row or column, it copies zeros.
static void copyCodes(const Matrix &matrix, Row first, uint64_t index,
                      uint32_t target) {
  constexpr uint32_t chunks = kRowBytes / 16;
  SL_UNROLL
  for (uint32_t pass = 0; pass < kMmaTile * chunks / kThreads; ++pass) {
    const uint32_t row = (pass * kThreads + getThread()) / chunks,
                   chunk = getThread() % chunks;
    const uint64_t k = index * getTileK() + chunk * getTileK() / chunks;
    const bool isInside = first.index + row < matrix.rows && k < matrix.columns;
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
            target + locateChunk<kRowBytes>(row, chunk)),
        "l"(isInside ? matrix.locateCodes({first.matrix, first.index + row}, k)
                     : matrix.getCodes()),
        "r"(isInside ? 16 : 0)
        : "memory");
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

static Words<2> fetchScales(const Matrix &matrix, Row row, uint64_t index) {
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

/// Starts the copies of a stage, and returns this thread's scales for it.
static Words<2> fetchStage(const DotTile &tile, uint64_t index) {
  copyCodes(tile.lhs, tile.getLeft(0), index, getStage(index));
  copyCodes(tile.rhs, tile.getRight(0), index,
            getStage(index) + kMmaTile * kRowBytes);
  return getThread() < kMmaTile
             ? fetchScales(tile.lhs, tile.getLeft(getThread()), index)
             : fetchScales(tile.rhs, tile.getRight(getThread() - kMmaTile),
                           index);
}

static uint32_t locateScales(uint64_t index, uint32_t word, uint32_t row) {
  return getStage(index) + kScalesOffset + (word * kRows + row) * 4;
}

/// Returns the union of their bits.
static uint32_t storeScales(uint64_t index, Words<2> words) {
  atShared<uint32_t>(locateScales(index, 0, getThread())) = words[0];
  if (getScalesPerStage() > 4)
    atShared<uint32_t>(locateScales(index, 1, getThread())) = words[1];
  return words[0] | words[1];
}

/// The selectors are zero: a scale word is shifted into place instead.
static void multiplyScaled(float *d, const uint32_t *a, const uint32_t *b,
                           uint32_t aScales, uint32_t bScales) {
#define SL_MMA(KIND, SHAPE, TYPES, SCALE)                                      \
  asm volatile("mma.sync.aligned.kind::" KIND "." SHAPE ".row.col.f32." TYPES  \
               ".f32." SCALE " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, " \
               "{%0, %1, %2, %3}, %10, {0, 0}, %11, {0, 0};"                   \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),        \
                 "r"(b[1]), "r"(aScales), "r"(bScales))
#define SL_MMA_FP8(TYPES)                                                      \
  SL_MMA("mxf8f6f4.block_scale.scale_vec::1X", "m16n8k32", TYPES, "ue8m0")
  using enum ElementType;
  const Element &left = dot.lhs.element, &right = dot.rhs.element;
  // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
  if (dot.lhs.levels[0].element.is(E4M3))
    SL_MMA("mxf4nvf4.block_scale.scale_vec::4X", "m16n8k64", "e2m1.e2m1",
           "ue4m3");
  else if (left.is(E2M1))
    SL_MMA("mxf4.block_scale.scale_vec::2X", "m16n8k64", "e2m1.e2m1", "ue8m0");
  else if (left.is(E4M3) && right.is(E4M3))
    SL_MMA_FP8("e4m3.e4m3");
  else if (left.is(E4M3))
    SL_MMA_FP8("e4m3.e5m2");
  else if (right.is(E4M3))
    SL_MMA_FP8("e5m2.e4m3");
  else
    SL_MMA_FP8("e5m2.e5m2");
// NOLINTEND(bugprone-branch-clone)
#undef SL_MMA_FP8
#undef SL_MMA
}

static void multiplyStage(WarpTile &warp, uint64_t index) {
  SL_UNROLL
  for (uint32_t step = 0; step < kSteps; ++step) {
    const uint32_t first = step * getScalesPerStage() / kSteps;
    auto loadScales = [&](uint32_t row) {
      return atShared<uint32_t>(locateScales(index, first / 4, row)) >>
             first % 4 * 8;
    };
    // Of each four lanes, the first two give a left row's scales and the first
    // a right row's.
    uint32_t left[WarpTile::kCount], right[WarpTile::kCount];
    SL_UNROLL
    for (int at = 0; at < WarpTile::kCount; ++at) {
      left[at] =
          loadScales(warp.getRow(at) + getLane() / 4 + getLane() % 2 * 8);
      right[at] = loadScales(kMmaTile + warp.getColumn(at) + getLane() / 4);
    }
    warp.multiply<kRowBytes>(
        getStage(index), getStage(index) + kMmaTile * kRowBytes, int(step),
        [&](float *d, const uint32_t *a, const uint32_t *b, int down,
            int across) {
          multiplyScaled(d, a, b, left[down], right[across]);
        });
  }
}

extern "C" void slWarpMmaDot(const Arguments &arguments) {
  const DotTile tile(arguments);
  const uint64_t count = divideCeil(tile.lhs.columns, getTileK());
  uint32_t scaleBits = 0;
  auto commit = [] { asm volatile("cp.async.commit_group;" ::: "memory"); };
  SL_UNROLL
  for (uint64_t index = 0; index < kStages - 1; ++index) {
    if (index < count)
      scaleBits |= storeScales(index, fetchStage(tile, index));
    commit();
  }

  WarpTile warp;
  SL_NO_UNROLL
  for (uint64_t index = 0; index < count; ++index) {
    // Past the barrier, this stage is full and the previous one is free.
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    syncThreads();
    const uint64_t next = index + kStages - 1;
    const Words<2> scales = next < count ? fetchStage(tile, next) : Words<2>{};
    commit();
    multiplyStage(warp, index);
    scaleBits |= storeScales(next, scales);
  }
  const bool hasNegative =
      syncThreadsOr(scaleBits & kScaleSigns) && hasSignedScales();
  warp.stage();
  syncThreads();
  finishStaged(tile, kStagedStride, [&](float) { return hasNegative; });
}
