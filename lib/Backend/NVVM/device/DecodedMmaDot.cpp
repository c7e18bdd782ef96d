//===- DecodedMmaDot.cpp - bf16 tensor cores ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For any operands that block-scaled MMAs do not take. That includes FP8 on
// Hopper, whose FP8 instructions accumulate only 13 bits. Threads decode codes
// times block scales to bf16, into one of two buffers while the tensor cores
// read the other. A value that bf16 cannot hold is split into pieces that sum
// to it, so nothing is narrowed.
//
//===----------------------------------------------------------------------===//

#include "Run.h"
#include "WarpTile.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::decoded_mma;

SL_CONFIG(DecodedMmaConfig, decodedMma);

static constexpr int kPart = Run::kPart, kTileK = 64, kRowBytes = 2 * kTileK,
                     kSteps = kRowBytes / 32;
static constexpr int kPartsPerRow = kTileK / kPart,
                     kPartsPerThread = kMmaTile * kPartsPerRow / kThreads;
static constexpr uint32_t kOperandBytes = kMmaTile * kRowBytes,
                          kHighHalf = 0xFFFF0000;
static_assert(4 * kOperandBytes <= kSharedBytes);

namespace {
/// One thread's share of an operand's tile, on its way to shared memory. It
/// keeps no reference to its Matrix, because LLVM could not fold the format of
/// a member next to an array until it had unrolled the loops.
class Decoder {
public:
  void fetch(const Matrix &matrix, Row first, uint64_t firstK) {
    SL_UNROLL
    for (int index = 0; index < kPartsPerThread; ++index) {
      const Row row = {first.matrix,
                       first.index + getPart(index) / kPartsPerRow};
      const uint64_t k =
          firstK + uint64_t(getPart(index) % kPartsPerRow) * kPart;
      runs[index] = {};
      if (row.index < matrix.rows && k < matrix.columns)
        runs[index].load(matrix, row, k, kPart);
    }
  }

  /// Returns false if bits were lost, which happens only below bf16's range.
  bool store(const Matrix &matrix, uint32_t buffer, int piece) const {
    uint32_t lost = 0;
    SL_UNROLL
    for (int index = 0; index < kPartsPerThread; ++index) {
      float values[kPart];
      const float factor = runs[index].decodePart(matrix, 0, values);
      auto getPiece = [&](int at) {
        float rest = values[at] * factor;
        SL_UNROLL
        for (int earlier = 0; earlier < 2; ++earlier)
          if (earlier + 1 < matrix.format.pieces && earlier < piece)
            rest -= toFloat(toBits(rest) & kHighHalf);
        lost |= toBits(rest);
        return toBits(rest) & kHighHalf;
      };
      SL_UNROLL
      for (int half = 0; half < 2; ++half) {
        Words<4> words;
        SL_UNROLL
        for (int at = 0; at < 4; ++at)
          words[at] = getPiece(8 * half + 2 * at) >> 16 |
                      getPiece(8 * half + 2 * at + 1);
        atShared<Words<4>>(
            buffer + locateChunk<kRowBytes>(getPart(index) / kPartsPerRow,
                                            getPart(index) % kPartsPerRow * 2 +
                                                half)) = words;
      }
    }
    return piece + 1 < matrix.format.pieces || (lost & ~kHighHalf) == 0;
  }

private:
  static uint32_t getPart(int index) { return getThread() + index * kThreads; }

  ScaledRun runs[kPartsPerThread];
};

class WarpMultiplier {
public:
  void multiply(uint32_t left, uint32_t right) {
    SL_UNROLL
    for (int step = 0; step < kSteps; ++step)
      tile.multiply<kRowBytes>(
          left, right, step,
          [](float *d, const uint32_t *a, const uint32_t *b, int, int) {
            asm volatile(
                "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, "
                "%2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]),
                  "r"(b[1]));
          });
  }
  void wait() {}
  void stage() const { tile.stage(); }

private:
  WarpTile tile;
};

/// Each of two groups of four warps sums 64 x 128, while its threads go on
/// decoding.
class WarpGroupMultiplier {
public:
  void multiply(uint32_t left, uint32_t right) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
    SL_UNROLL
    for (int step = 0; step < kSteps; ++step)
      issue(describe(left + getWarp() / 4 * 64 * kRowBytes + step * 32),
            describe(right + step * 32));
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }

  void wait() { asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory"); }

  void stage() {
    // The compiler does not know that the wait wrote these.
    SL_UNROLL
    for (float &sum : d)
      asm volatile("" : "+f"(sum) : : "memory");
    SL_UNROLL
    for (int across = 0; across < kMmaTile / 8; ++across)
      stageSums(getWarp() * 16, across * 8, d + 4 * across);
  }

private:
  /// A matrix descriptor for rows of 128 bytes (PTX ISA, "Matrix Descriptor
  /// Format"). The start address is at bit 0, the leading byte offset at 16 and
  /// the stride byte offset at 32, each in units of 16 bytes. The swizzle mode
  /// is at bit 62, where 1 means 128 bytes.
  static uint64_t describe(uint32_t address) {
    constexpr uint64_t swizzle128 = uint64_t(1) << 62,
                       groupStride = uint64_t(8 * kRowBytes / 16) << 32;
    return swizzle128 | groupStride | 1 << 16 | (address & 0x3FFFF) >> 4;
  }

#define SL_EIGHT(i)                                                            \
  "+f"(d[i]), "+f"(d[(i) + 1]), "+f"(d[(i) + 2]), "+f"(d[(i) + 3]),            \
      "+f"(d[(i) + 4]), "+f"(d[(i) + 5]), "+f"(d[(i) + 6]), "+f"(d[(i) + 7])
  /// The last five operands: add to the sums, negate neither factor, and
  /// transpose neither (PTX ISA, "wgmma.mma_async").
  void issue(uint64_t a, uint64_t b) {
    asm volatile("wgmma.mma_async.sync.aligned.m64n128k16.f32.bf16.bf16 {"
                 "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, "
                 "%14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, "
                 "%26, %27, %28, %29, %30, %31, "
                 "%32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "
                 "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, "
                 "%56, %57, %58, %59, %60, %61, %62, %63"
                 "}, %64, %65, 1, 1, 1, 0, 0;"
                 : SL_EIGHT(0), SL_EIGHT(8), SL_EIGHT(16), SL_EIGHT(24),
                   SL_EIGHT(32), SL_EIGHT(40), SL_EIGHT(48), SL_EIGHT(56)
                 : "l"(a), "l"(b)
                 : "memory");
  }
#undef SL_EIGHT

  float d[kMmaTile / 2] = {};
};
} // namespace

template <typename Multiplier> static void compute(const DotTile &tile) {
  if (tile.isIdle())
    return;
  Decoder left, right;
  auto fetch = [&](uint64_t k) {
    left.fetch(tile.lhs, tile.getLeft(0), k);
    right.fetch(tile.rhs, tile.getRight(0), k);
  };
  Multiplier multiplier;
  bool isExact = true;
  fetch(0);
  const uint32_t pairs = dot.lhs.pieces * dot.rhs.pieces;
  SL_NO_UNROLL
  for (uint32_t round = 0; round < divideCeil(tile.lhs.columns, kTileK) * pairs;
       ++round) {
    const uint32_t buffer = getSharedBase() + round % 2 * 2 * kOperandBytes;
    isExact &=
        left.store(tile.lhs, buffer, int(round % pairs / dot.rhs.pieces));
    isExact &= right.store(tile.rhs, buffer + kOperandBytes,
                           int(round % dot.rhs.pieces));
    if (round % pairs == pairs - 1)
      fetch(uint64_t(round / pairs + 1) * kTileK);
    // Past the barrier, this buffer is full and the other one is free.
    multiplier.wait();
    fenceAsyncProxy();
    syncThreads();
    multiplier.multiply(buffer, buffer + kOperandBytes);
  }
  multiplier.wait();
  const bool hasLoss = syncThreadsOr(!isExact);
  multiplier.stage();
  syncThreads();
  // A value can overflow where the sum does not.
  finishStaged(tile, kStagedStride,
               [&](float sum) { return hasLoss || !__builtin_isfinite(sum); });
}

extern "C" void slDecodedMmaDot(const Arguments &arguments) {
  if (decodedMma.usesWarpGroups)
    compute<WarpGroupMultiplier>(DotTile(arguments));
  else
    compute<WarpMultiplier>(DotTile(arguments));
}
