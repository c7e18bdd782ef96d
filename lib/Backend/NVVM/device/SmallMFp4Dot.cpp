//===- SmallMFp4Dot.cpp - Few rows, by swizzled NVFP4 ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// This kernel reads weights in the layout of Blackwell's block-scaled MMAs, so
// a plan for any number of rows stores them once. The chip converts both E2M1
// and E4M3 to f16, which holds every product of the two.
//
// A strip is the 32 rows whose scales are neighbours in the 128x4 layout: eight
// from each quarter of a band of 128. Lane 4g + t copies 32 columns of row g of
// each quarter. An MMA may take K in any order, so its step s is each lane's
// columns from 4s on.
//
//===----------------------------------------------------------------------===//

#include "SmallMMma.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::small_m_mma;

static constexpr uint32_t kBandRows = 128, kQuarters = 4, kLaneColumns = 32;
/// A stage has each quarter's codes, and then 16 bytes of each of two tiles of
/// scales for each g.
static constexpr uint32_t kQuarterBytes = kWarpSize * 16,
                          kScalesStart = kQuarters * kQuarterBytes;

static uint32_t getStripColumn(uint32_t strip, uint32_t quarter, uint32_t g) {
  return strip / kQuarters * kBandRows + quarter * kStripRows +
         strip % kQuarters * 8 + g;
}

static uint32_t multiplyHalves(uint32_t pair, uint32_t factors, bool isHigh) {
  using Halves [[clang::ext_vector_type(2)]] = _Float16;
  return __builtin_bit_cast(uint32_t,
                            __builtin_bit_cast(Halves, pair) *
                                __builtin_bit_cast(Halves, factors)[isHigh]);
}

/// The four pairs of f16 that a word of E2M1 codes holds.
static Words<4> widenCodes(uint32_t codes) {
  uint32_t pairs[4];
  asm("{ .reg .b8 a, b, c, d; mov.b32 {a, b, c, d}, %4; "
      "cvt.rn.f16x2.e2m1x2 %0, a; cvt.rn.f16x2.e2m1x2 %1, b; "
      "cvt.rn.f16x2.e2m1x2 %2, c; cvt.rn.f16x2.e2m1x2 %3, d; }"
      : "=r"(pairs[0]), "=r"(pairs[1]), "=r"(pairs[2]), "=r"(pairs[3])
      : "r"(codes));
  return Words<4>{pairs[0], pairs[1], pairs[2], pairs[3]};
}

/// Copies 16 bytes, or writes zeros.
static void copyUnit(uint32_t target, const uint8_t *source, bool isInside) {
  asm volatile(
      "cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(target),
      "l"(source), "r"(isInside ? 16 : 0)
      : "memory");
}

namespace {
class Fp4Streamer {
public:
  using Sums = StripSums<kMaxRows / kGroupRows>;

  Fp4Streamer(const DotTile &tile, const WarpShare &share)
      : hasRows(tile.contains(0, getStripColumn(share.strip, 0, 0))),
        tile(tile), share(share), asked(share.first), current(share.first) {}

  void start() {
    SL_UNROLL
    for (int stage = 0; stage < fragmentDot.stages; ++stage)
      ask(share.ring + stage * fragmentDot.stageBytes);
  }

  void multiplyNext(Sums &sums, const ActivationWindow &window,
                    uint32_t record) {
    waitForOldest();
    syncWarp();
    const uint32_t stage = share.ring + cursor.stage * fragmentDot.stageBytes;
    multiply(sums, stage, window, record);
    syncWarp();
    ask(stage);
    cursor.advance(fragmentDot.stages);
    current += countWays();
  }

  /// A record is [word of a lane's codes, t, 8 columns]. A load takes 64 bytes
  /// of each of two rows together.
  static ActivationWindow makeWindow(const DotTile &tile) {
    return {tile, kRecordColumns * 2, 64};
  }

  static void store(const Matrix &lhs, const ScaledRun &run, uint32_t record,
                    uint32_t step, uint32_t mask) {
    const Run &codes = run.getCodes();
    const uint32_t scale = __builtin_bit_cast(
        uint16_t, _Float16(run.getProduct(lhs, 0, /*isOffset=*/false)));
    SL_UNROLL
    for (int word = 0; word < 2; ++word) {
      Words<4> pairs = widenCodes(codes.getWord(word));
      SL_UNROLL
      for (int at = 0; at < 4; ++at)
        pairs[at] = multiplyHalves(pairs[at], scale, /*isHigh=*/false) & mask;
      atShared<Words<4>>(record + (step % 2 * 2 + word) * 64 + step / 2 * 16) =
          pairs;
    }
  }

  static void stage(const Sums &sums, const DotTile &, const WarpShare &share) {
    sums.stage(
        share.way,
        [&](int quarter) {
          return getStripColumn(share.strip, quarter, getLane() / 4);
        },
        [](int) { return 1.0F; });
  }

  const bool hasRows;

private:
  bool isInsideK(uint32_t record, uint32_t column) const {
    return tile.rhs.columns % kRecordColumns == 0 ||
           record * kRecordColumns + column < tile.rhs.columns;
  }

  void ask(uint32_t stage) {
    const Matrix &rhs = tile.rhs;
    const uint32_t lane = getLane(), column = lane % 4 * kLaneColumns;
    if (hasRows && asked < share.range.end) {
      SL_UNROLL
      for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
        const uint32_t row = getStripColumn(share.strip, quarter, lane / 4);
        copyUnit(stage + quarter * kQuarterBytes + lane * 16,
                 rhs.locateCodes(tile.getRight(row), column) +
                     uint64_t(asked) * (kRecordColumns / 2),
                 (rhs.rows % kBandRows == 0 || tile.contains(0, row)) &&
                     isInsideK(asked, column));
      }
      // Each tile of scales has 64 columns, and 512 bytes.
      if (lane < 16)
        copyUnit(
            stage + kScalesStart + lane * 16,
            rhs.getScales(0) +
                rhs.locateScale(
                    0, tile.getRight(getStripColumn(share.strip, 0, lane % 8)),
                    uint64_t(lane / 8) * 4) +
                uint64_t(asked) * 2 * 512,
            isInsideK(asked, lane / 8 * 64));
    }
    asm volatile("cp.async.commit_group;" ::: "memory");
    asked += countWays();
  }

  static void waitForOldest() {
    // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
    if (fragmentDot.stages >= 4)
      asm volatile("cp.async.wait_group 3;" ::: "memory");
    else if (fragmentDot.stages == 3)
      asm volatile("cp.async.wait_group 2;" ::: "memory");
    else if (fragmentDot.stages == 2)
      asm volatile("cp.async.wait_group 1;" ::: "memory");
    else
      asm volatile("cp.async.wait_group 0;" ::: "memory");
    // NOLINTEND(bugprone-branch-clone)
  }

  void multiply(Sums &sums, uint32_t stage, const ActivationWindow &window,
                uint32_t record) const {
    const uint32_t g = getLane() / 4, t = getLane() % 4;
    // A word for each quarter. Past the end of K, padding may hold anything.
    const Words<4> scaleWords =
        atShared<Words<4>>(stage + kScalesStart + (t / 2 * 8 + g) * 16) &
        (isInsideK(current, t * kLaneColumns) ? ~0U : 0);
    Words<4> codes[kQuarters];
    uint32_t scales[kQuarters];
    SL_UNROLL
    for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
      codes[quarter] =
          atShared<Words<4>>(stage + quarter * kQuarterBytes + getLane() * 16);
      scales[quarter] = convertE4M3Pair(scaleWords[quarter] >> t % 2 * 16);
    }
    SL_UNROLL
    for (int word = 0; word < 4; ++word) {
      Words<4> pairs[kQuarters];
      SL_UNROLL
      for (uint32_t quarter = 0; quarter < kQuarters; ++quarter) {
        pairs[quarter] = widenCodes(codes[quarter][word]);
        SL_UNROLL
        for (int at = 0; at < 4; ++at)
          pairs[quarter][at] =
              multiplyHalves(pairs[quarter][at], scales[quarter], word / 2);
      }
      SL_UNROLL
      for (int group = 0; group < countGroups(); ++group) {
        const Words<4> b = atShared<Words<4>>(
            window.locate(group * kGroupRows + g, record) + word * 64 + t * 16);
        SL_UNROLL
        for (int at = 0; at < 2 * kTilesPerStrip; ++at) {
          const int first = at / 2 * 2, low = at % 2 * 2;
          float (&d)[4] = sums.sums[at % 2][group];
          asm volatile(
              "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, "
              "%3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
              : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
              : "r"(pairs[low][first]), "r"(pairs[low + 1][first]),
                "r"(pairs[low][first + 1]), "r"(pairs[low + 1][first + 1]),
                "r"(b[first]), "r"(b[first + 1]));
        }
      }
    }
  }

  const DotTile &tile;
  const WarpShare &share;
  /// The next record to ask for, and the next to multiply.
  uint32_t asked, current;
  RingCursor cursor;
};
} // namespace

extern "C" void slSmallMFp4Dot(const Arguments &arguments) {
  computeTile<Fp4Streamer>(arguments);
}
