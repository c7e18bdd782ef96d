//===- Config.h - What a kernel is specialised for --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The kernels are built once, as bitcode. For each launch in a plan, the
// compiler links in the kernel's configurations as constants, and LLVM folds
// away every test of them. Their bytes are compared to find equal launches, so
// no struct leaves padding.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H

#include "scaleloom/Layout/Enums.h"

namespace scaleloom::gpu {

inline constexpr int kWarpSize = 32;

/// As in FragmentLayout.
inline constexpr int kStripRows = 32, kRecordColumns = 128;

/// A size that is either constant, or a multiple of the call's dynamic extent.
struct Size {
  int64_t factor = 1;
  /// If set, the size is `factor` times the dynamic extent.
  int64_t isDynamic = 0;

  int64_t get(int64_t extent) const {
    return isDynamic ? factor * extent : factor;
  }
};

/// As in ElementInfo.
struct Element {
  int32_t id, bits, mantissaBits, minExponent, maxExponent;
  uint32_t maxCode, nanCode;
  int32_t isFloat;
  float lowest, largest;
  /// The bits that an element takes in memory.
  int32_t storedBits;
  int32_t isTable;
  /// A lookup table's 16 f32 values, by byte: `table[b]` has byte `b` of each,
  /// so that `permuteBytes` can look them up.
  uint32_t table[4][4];

  bool is(ElementType type) const { return id == int32_t(type); }
  bool hasNaNForNegativeZero() const { return nanCode == 1U << (bits - 1); }
};

/// Where the rows of one group are, in the left operand of a ragged dot.
// NOLINTNEXTLINE(performance-enum-size): a config is made of whole words.
enum class Grouping : int32_t { None, Gathered, Sorted };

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
  /// With a grouping, this is one matrix and not a batch. Each gathered row
  /// serves `slots` rows of the result.
  Grouping grouping;
  int32_t slots;
  Level levels[kMaxLevels];
  Digit digits[kMaxDigits];

  /// As in FragmentLayout. `digits` are then those of a record's codes.
  struct Fragments {
    /// 0 if the matrix is not in fragments.
    int32_t recordBytes, trailerBytes;
    int32_t scalesStart[kMaxLevels];
    MmaType mma;
    FragmentScaling scaling;
    uint16_t hasNormalizedScales;
    int32_t codeBits;
  } fragments;
};

/// What every kernel has.
struct LaunchConfig {
  int32_t threads;
  /// The chip has an instruction that widens E2M1.
  int32_t convertsFp4;
};

/// The table of a ragged dot is two buffers of i32: see Groups.h.
struct GroupsConfig {
  /// Sorted rows of swizzled scales start each run on a multiple of this.
  static constexpr uint32_t kScaleRows = 128;
  static constexpr int kThreads = 256, kSharedBytes = 128;

  /// 0 for a dense dot.
  int32_t count;
  int32_t firstBuffer;

  /// Of the first buffer.
  constexpr int64_t countWords() const { return 2 * int64_t(count) + 4; }
};

/// The number of the first tile of the `run`th run of sorted rows, which starts
/// at row `start`. Tiles never span two runs. The formula allows each earlier
/// run a partial tile, so it needs no sum over them, but leaves a few numbers
/// unused.
constexpr uint64_t getFirstTile(uint64_t start, uint64_t run,
                                uint64_t tileRows) {
  return (start + run * (tileRows - 1)) / tileRows;
}

/// What every dot has.
struct DotConfig {
  MatrixConfig lhs, rhs, result;
  /// The first buffer of the epilogue's extra operands.
  int32_t firstExtra;
  /// The part of the result that a block computes.
  int32_t tileRows, tileColumns;
  int32_t sumsIntegers;
  /// The blocks that share a tile's K within this launch, and the buffer of
  /// their partial sums.
  int32_t splits, partialsBuffer;
  /// Blocks go down this many tiles before they go across, so that those rows
  /// of the left operand stay in L2.
  int32_t tilesDown;
  /// Of a ragged dot, or else 0.
  int32_t biasBuffer;
  GroupsConfig groups;
};

namespace small_m {
inline constexpr int kWarps = 4, kColumnsPerWarp = 4, kMaxRows = 4;
} // namespace small_m

/// Its inputs are the first buffers.
struct ScatterConfig {
  MatrixConfig result;
  /// How many rows each thread writes.
  int64_t rows;
};

struct LoopConfig {
  MatrixConfig result;
  /// The threads that compute each element together.
  int64_t lanes;
};

/// For kernels that convert one value to another format or layout.
struct TransferConfig {
  MatrixConfig input, result;
};

struct GatherConfig {
  MatrixConfig table, indices, result;
};

/// For the kernels that write a table of groups from their first buffer.
struct GroupRowsConfig {
  GroupsConfig groups;
  Size rows;
  int64_t byId;
};

/// As in `nn.choose_experts`.
struct ChoiceConfig {
  static constexpr int kMaxExperts = 1024;

  Size tokens;
  int32_t experts, slots, groups, topGroups;
  int32_t hasBias, isSigmoid, normalizes;
  float scale;
};

/// For the kernels that copy a left operand's rows in the order of their
/// groups.
struct SortConfig {
  MatrixConfig input, result;
  GroupsConfig groups;
};

/// The blocks of `slFindMaxima`, each of which writes one maximum.
inline constexpr int kPartialMaxima = kWarpSize;

struct QuantizeConfig {
  MatrixConfig input, result;
  /// A QuantizeRule.
  int32_t rule;
  /// The threads that share one block of the format.
  int32_t lanes;
  /// The buffer of the global scale if `hasGlobal`, and otherwise of the
  /// partial maxima to find it from.
  int32_t globalBuffer, hasGlobal;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_CONFIG_H
