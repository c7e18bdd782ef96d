//===- Config.h - What a kernel is specialised for --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The kernels are built once, as bitcode. For each launch in a plan, the
// compiler links in one `Config` as a constant, and LLVM folds away every test
// of it.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H

#include "scaleloom/Layout/Enums.h"

namespace scaleloom::gpu {

struct Size {
  int64_t factor = 1;
  /// It is `factor` times the dynamic extent.
  int64_t isDynamic = 0;

  int64_t get(int64_t extent) const {
    return isDynamic ? factor * extent : factor;
  }
};

/// As in ElementInfo. No member here or below leaves padding, as their bytes
/// are compared.
struct Element {
  int32_t id, bits, mantissaBits, minExponent, maxExponent;
  uint32_t maxCode, nanCode;
  int32_t isFloat;
  float lowest, largest;

  bool is(ElementType type) const { return id == int32_t(type); }
};

/// A batch of matrices, plain or scaled, with the fields of Format and Layout.
struct MatrixConfig {
  static constexpr int kMaxLevels = 4, kMaxDigits = 12;

  struct Level {
    Element element;
    /// 0 spans the axis.
    int32_t rows, columns;
    int64_t isOffset;
  };
  struct Digit {
    int64_t isRow, divisor, modulus;
  };

  Size batch, rows, columns;
  /// `rounding` has no bits if there is none.
  Element element, rounding;
  int32_t zero, firstBuffer, numLevels, numInnerLevels;
  int32_t numDigits;
  /// How many bf16 values it takes to sum to any one of its elements.
  int32_t pieces;
  /// Its codes are stored as [batch, columns, rows].
  int64_t isTransposed;
  Level levels[kMaxLevels];
  Digit digits[kMaxDigits];
};

// NOLINTNEXTLINE(performance-enum-size)
enum class MmaUnit : int32_t { Warp, WarpGroup };

/// What 32 bits of an operand hold in a DL GEMM: four, two or one.
// NOLINTNEXTLINE(performance-enum-size)
enum class DotWord : int32_t { Int8, Half, Float };

struct Config {
  /// A dot's operands, or else a kernel's inputs.
  MatrixConfig first, second, result;
  int32_t threads;
  /// Where the generated function's buffers start.
  int32_t firstGenerated;
  int32_t convertsFp4;

  /// Dots: the part of the result that a block computes.
  int32_t tileRows, tileColumns;
  int32_t sumsIntegers;
  MmaUnit unit;
  DotWord word;
  /// Nothing is scaled until the whole of K has been summed.
  int32_t sumsWholeK;
  /// If not 0, K is split this many ways, and `partialSums` is a buffer for
  /// each part's sums.
  int32_t splits, partialSums;

  /// Loops and quantizers: the lanes that share one element or one block.
  int32_t lanes;
  int32_t rule;
  /// The global scale is given, or else there are partial maxima to find it
  /// from.
  int32_t hasGlobal;

  /// Attention.
  int32_t context, window;
  float scale;
  int32_t unused;
};

inline constexpr int kWarpSize = 32;
/// The blocks of `slFindMaxima`.
inline constexpr int kPartialMaxima = kWarpSize;

/// The tensor-core kernels compute square tiles, which pass through shared
/// memory on their way to the epilogue.
inline constexpr int kMmaTile = 128;
inline constexpr int kStagedSumsBytes = kMmaTile * (kMmaTile + 8) * 4;

namespace naive {
inline constexpr int kRows = 8, kColumns = 32;
} // namespace naive

namespace small_m {
inline constexpr int kWarps = 4, kColumnsPerWarp = 4, kMaxRows = 4;
} // namespace small_m
namespace decoded_mma {
inline constexpr int kThreads = 256, kSharedBytes = kStagedSumsBytes;
} // namespace decoded_mma
namespace warp_mma {
inline constexpr int kThreads = 256, kStages = 4, kRowBytes = 64;
inline constexpr int kStageBytes = 2 * kMmaTile * (kRowBytes + 8),
                     kSharedBytes = kStages * kStageBytes;
} // namespace warp_mma
namespace tcgen05 {
/// Two blocks fit an SM, so that one's epilogue overlaps the other's MMAs.
inline constexpr int kThreads = 192, kStages = 3, kRowBytes = 128;
inline constexpr int kStageBytes = 2 * kMmaTile * (kRowBytes + 16),
                     kSharedBytes = kStages * kStageBytes + 128;
} // namespace tcgen05
namespace dl {
/// The threads stand in a square. A stage has two parts of 16 elements of each
/// row.
inline constexpr int kSide = 16, kThreads = kSide * kSide, kParts = 2,
                     kTileK = 32;

constexpr int getWordsPerPart(DotWord word) { return 4 << int(word); }

/// For one operand, a stage is lines of a word for each row: those of the
/// codes, and then a factor and an offset for each part. The padding spreads
/// the banks.
constexpr int getLineBytes(int rows) { return (rows + 4) * 4; }
constexpr int getOperandBytes(DotWord word, int rows) {
  return kParts * (getWordsPerPart(word) + 2) * getLineBytes(rows);
}
} // namespace dl

namespace attention {
inline constexpr int kWarps = 4, kMaxHeadSize = 512;
inline constexpr int kSharedBytes = kWarps * (kMaxHeadSize + 2) * 4;
} // namespace attention

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H
