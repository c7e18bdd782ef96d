//===- Pieces.h - Any values as sums of bf16 --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PIECES_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PIECES_H

#include "Run.h"

namespace scaleloom::gpu {

/// The bytes of one piece of a record's columns, in one row.
inline constexpr uint32_t kPieceBytes = kRecordColumns * 2;

/// A factor that is applied to f32 values before they are split. With it, bf16
/// pieces reach the last bit of the smallest f32, which a softmax or a SiLU may
/// well give.
inline float getPiecesFactor(const MatrixConfig &format) {
  return format.element.is(ElementType::F32) && format.numInnerLevels == 0
             ? 0x1p16F
             : 1;
}

/// Calls `store(piece, half, words)` with each eight of the run's 16 values, in
/// bf16 pieces that sum to them exactly. Where they cannot, below bf16's range,
/// one is NaN, so that the dot sums those results again.
inline void splitToPieces(const Matrix &matrix, const ScaledRun &run,
                          auto store) {
  constexpr int count = Run::kPart;
  constexpr uint32_t kept = 0xFFFF0000, nan = 0x7FFF;
  if (matrix.format.element.is(ElementType::BF16) &&
      matrix.format.numInnerLevels == 0 && !matrix.format.rounding.bits) {
    const Run &codes = run.getCodes();
    SL_UNROLL
    for (int at = 0; at < count / 2; at += 4)
      store(0, at / 4,
            Words<4>{codes.getWord(at), codes.getWord(at + 1),
                     codes.getWord(at + 2), codes.getWord(at + 3)});
    return;
  }
  float rest[count];
  const float factor =
      run.decodePart(matrix, 0, rest) * getPiecesFactor(matrix.format);
  SL_UNROLL
  for (float &value : rest)
    value *= factor;
  SL_UNROLL
  for (int piece = 0; piece < matrix.format.pieces; ++piece) {
    Words<count / 2> words = {};
    uint32_t bits = 0;
    SL_UNROLL
    for (int at = 0; at < count; ++at) {
      words[at / 2] |=
          at % 2 ? toBits(rest[at]) & kept : toBits(rest[at]) >> 16;
      bits |= toBits(rest[at]);
      rest[at] -= toFloat(toBits(rest[at]) & kept);
    }
    if (piece + 1 == matrix.format.pieces && (bits & ~kept) != 0)
      words[0] = nan;
    store(piece, 0, words.lo);
    store(piece, 1, words.hi);
  }
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_PIECES_H
