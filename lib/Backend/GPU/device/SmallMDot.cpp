//===- SmallMDot.cpp - Dots that are bound by memory ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A warp streams four rows of weights, each lane a run of codes at a time. Each
// weight is loaded and decoded once for up to four rows of activations, which
// are never narrowed.
//
//===----------------------------------------------------------------------===//

#include "Dot.h"
#include "Prologue.h"

using namespace scaleloom::gpu;
using namespace scaleloom::gpu::small_m;

static constexpr int kPart = Run::kPart;

static float multiply(const float (&x)[kPart], const float (&w)[kPart]) {
  float sum = x[0] * w[0];
  SL_UNROLL
  for (int at = 1; at < kPart; ++at)
    sum = __builtin_fmaf(x[at], w[at], sum);
  return sum;
}

extern "C" void slSmallMDot(const Arguments &arguments) {
  const DotTile tile(arguments);
  if (tile.isIdle())
    return;
  const Matrix &lhs = tile.lhs, &rhs = tile.rhs;
  const uint32_t firstColumn = getWarp() * kColumnsPerWarp;
  const Prologue input(lhs, arguments, getSharedBase());
  input.prepare(tile.getLeft(0), dot.tileRows, getWarp(), kWarps, syncThreads);
  // A lane reads 32 elements at a time if they fit its registers, and otherwise
  // 16.
  const bool isLong = !prologue.isPresent && lhs.columns % 32 == 0 &&
                      !ScaledRun::hasShortBlocks(lhs) &&
                      !ScaledRun::hasShortBlocks(rhs) &&
                      rhs.format.element.bits <= 8 &&
                      (dot.tileRows == 1 || lhs.format.element.bits <= 16);
  const int count = isLong ? 2 * kPart : kPart;

  float sums[kMaxRows][kColumnsPerWarp] = {};
  SL_NO_UNROLL
  for (uint64_t first = 0; first < lhs.columns;
       first += uint64_t(kWarpSize) * count) {
    const uint64_t k = first + uint64_t(getLane()) * count;
    ScaledRun left[kMaxRows], right[kColumnsPerWarp];
    // A prologue needs the lanes past the end of K too.
    SL_UNROLL
    for (int row = 0; row < dot.tileRows; ++row)
      if (prologue.isPresent && tile.contains(row, 0))
        input.load(left[row], tile.getLeft(row), min(k, lhs.columns - kPart));
    if (k >= lhs.columns)
      continue;
    SL_UNROLL
    for (int column = 0; column < kColumnsPerWarp; ++column)
      if (tile.contains(0, firstColumn + column))
        right[column].load(rhs, tile.getRight(firstColumn + column), k, count);
    SL_UNROLL
    for (int row = 0; row < dot.tileRows; ++row)
      if (!prologue.isPresent && tile.contains(row, 0))
        left[row].load(lhs, tile.getLeft(row), k, count);

    SL_UNROLL
    for (int part = 0; part < count / kPart; ++part) {
      float x[kMaxRows][kPart], factors[kMaxRows];
      SL_UNROLL
      for (int row = 0; row < dot.tileRows; ++row)
        factors[row] = left[row].decodePart(lhs, part, x[row]);
      SL_UNROLL
      for (int column = 0; column < kColumnsPerWarp; ++column) {
        float w[kPart];
        const float factor = right[column].decodePart(rhs, part, w);
        SL_UNROLL
        for (int row = 0; row < dot.tileRows; ++row)
          sums[row][column] = __builtin_fmaf(
              multiply(x[row], w), factors[row] * factor, sums[row][column]);
      }
    }
  }

  // Each of the first lanes takes one sum to the epilogue.
  float own = 0;
  SL_UNROLL
  for (int at = 0; at < dot.tileRows * kColumnsPerWarp; ++at) {
    const float total =
        sumWarp(sums[at / kColumnsPerWarp][at % kColumnsPerWarp]);
    own = int(getLane()) == at ? total : own;
  }
  if (int(getLane()) >= dot.tileRows * kColumnsPerWarp)
    return;
  const uint32_t row = getLane() / kColumnsPerWarp,
                 column = firstColumn + getLane() % kColumnsPerWarp;
  // A product of two extreme scales can overflow where the sum does not.
  tile.finish(row, column, own,
              !__builtin_isfinite(own) &&
                  lhs.format.numInnerLevels + rhs.format.numInnerLevels > 0,
              input);
}
