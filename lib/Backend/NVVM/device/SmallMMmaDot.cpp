//===- SmallMMmaDot.cpp - Few rows, by weights in fragments ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A record is one bulk copy. In a row of the window, each record has its bf16
// pieces, or its int8 codes and then their scales.
//
//===----------------------------------------------------------------------===//

#include "Pieces.h"
#include "SmallMMma.h"
#include "WarpMultiplier.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::small_m_mma;

static bool isStacked() { return fragmentDot.stackedPieces > 1; }
static uint32_t locatePiece(uint32_t piece) {
  return piece * getPieceStride(dot.tileRows, isStacked());
}

namespace {
/// One record of the window, for a WarpMultiplier.
struct WindowRecord {
  uint32_t locateChunk(int group, int piece, int chunk) const {
    const uint32_t row = min<uint32_t>(
        group * kGroupRows + getLane() % kGroupRows, countMmaRows() - 1);
    return window.locate(row % dot.tileRows, index) +
           locatePiece(piece + row / dot.tileRows) +
           getLane() / kGroupRows * 16 + chunk * kChunkBytes;
  }
  uint32_t locateScales(int group, int row) const {
    return window.locate(group * kGroupRows + getLane() % 4 * 2 + row, index) +
           kRecordColumns;
  }

  const ActivationWindow &window;
  uint32_t index;
};

class FragmentStreamer {
public:
  using Sums = WarpMultiplier<kMaxRows / kGroupRows>;

  FragmentStreamer(const DotTile &tile, const WarpShare &share)
      : hasRows(tile.contains(0, share.strip * kStripRows)),
        source(getStrip(tile, share.strip)
                   .getRecord(uint64_t(share.first) * kRecordColumns)),
        unasked(hasRows ? int32_t(share.countRecords()) : 0), ring(share.ring),
        barriers(getSharedBase() + fragmentDot.barriersStart +
                 share.warp * fragmentDot.stages * kBarrierBytes) {}

  void start() {
    if (electOne()) {
      SL_UNROLL
      for (int stage = 0; stage < fragmentDot.stages; ++stage)
        initBarrier(barriers + stage * kBarrierBytes, 1);
      publishBarriers();
    }
    syncWarp();
    SL_UNROLL
    for (int stage = 0; stage < fragmentDot.stages; ++stage)
      ask(stage);
  }

  void multiplyNext(Sums &sums, const ActivationWindow &window,
                    uint32_t record) {
    waitForPhase(barriers + cursor.stage * kBarrierBytes, cursor.parity);
    sums.multiply(ring + cursor.stage * fragmentDot.stageBytes,
                  WindowRecord{window, record});
    finishReading();
    ask(cursor.stage);
    cursor.advance(fragmentDot.stages);
  }

  static ActivationWindow makeWindow(const DotTile &tile) {
    // ldmatrix reads 16 bytes of each of eight rows together.
    return {tile,
            multipliesIntegers()
                ? kRecordColumns + kMaxLeftScales * 4
                : uint32_t(getPiecesBytes(dot.tileRows, dot.lhs.pieces,
                                          isStacked())),
            16};
  }

  static void store(const Matrix &lhs, const ScaledRun &run, uint32_t record,
                    uint32_t step, uint32_t mask) {
    if (!multipliesIntegers())
      return splitToPieces(lhs, run, [&](int piece, int half, Words<4> words) {
        atShared<Words<4>>(record + locatePiece(piece) + step * 32 +
                           half * 16) = words & mask;
      });
    const Run &codes = run.getCodes();
    atShared<Words<4>>(record + step * 16) =
        Words<4>{codes.getWord(0), codes.getWord(1), codes.getWord(2),
                 codes.getWord(3)} &
        mask;
    if (const int block = getLeftBlock();
        block && step * kStepColumns % block == 0)
      atShared<float>(record + kRecordColumns +
                      step * kStepColumns / block * 4) =
          run.getProduct(lhs, 0, /*isOffset=*/false);
  }

  static void stage(const Sums &sums, const DotTile &tile,
                    const WarpShare &share) {
    sums.stageStrip(tile, share.strip, share.way);
  }

  const bool hasRows;

private:
  void ask(uint32_t stage) {
    const uint32_t bytes = fragmentDot.stageBytes;
    if (unasked > 0)
      copyBytesOnce(ring + stage * bytes, source, bytes,
                    barriers + stage * kBarrierBytes);
    source += uint64_t(countWays()) * bytes;
    --unasked;
  }

  const uint8_t *source;
  int32_t unasked;
  const uint32_t ring, barriers;
  RingCursor cursor;
};
} // namespace

extern "C" void slSmallMMmaDot(const Arguments &arguments) {
  computeTile<FragmentStreamer>(arguments);
}
