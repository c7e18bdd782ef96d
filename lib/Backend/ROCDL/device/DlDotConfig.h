//===- DlDotConfig.h - What a DL GEMM is specialised for --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_DLDOTCONFIG_H
#define SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_DLDOTCONFIG_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

namespace scaleloom::gpu {

/// What 32 bits of an operand hold: four int8, two f16 or one f32.
// NOLINTNEXTLINE(performance-enum-size)
enum class DotWord : int32_t { Int8, Half, Float };

struct DlDotConfig {
  DotWord word;
  /// Nothing is scaled until the whole of K has been summed.
  int32_t sumsWholeK;
  /// If not 0, K is split this many ways, and `partialSums` is the buffer for
  /// each part's sums.
  int32_t splits, partialSums;
};

namespace dl {
/// The threads stand in a square. A stage has two parts of 16 elements of each
/// row.
inline constexpr int kSide = 16, kThreads = kSide * kSide, kParts = 2,
                     kTileK = 32;
/// The most rows, and the most columns, that one thread sums.
inline constexpr int kMaxPerThread = 8;

constexpr int getWordsPerPart(DotWord word) { return 4 << int(word); }

/// For one operand, a stage is lines of a word for each row: those of the
/// codes, and then a factor and an offset for each part. The padding spreads
/// the banks.
constexpr int getLineBytes(int rows) { return (rows + 4) * 4; }
constexpr int getOperandBytes(DotWord word, int rows) {
  return kParts * (getWordsPerPart(word) + 2) * getLineBytes(rows);
}
} // namespace dl

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_DLDOTCONFIG_H
