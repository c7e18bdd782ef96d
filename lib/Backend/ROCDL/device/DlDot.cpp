//===- DlDot.cpp - A tiled GEMM for chips with no matrix cores ------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Operands are decoded to words of four int8, two f16 or one f32 on their way
// to one of two stages in LDS. Each thread sums up to 8 x 8 results in
// registers, by v_dot4_i32_i8, v_dot2_f32_f16 or FMA, and applies the scales
// once for each block.
//
// The instructions are in AMD's "Vega" 7nm Instruction Set Architecture: the
// dot products under "VOP3P Instructions", and v_perm_b32 under "VOP3A & VOP3B
// Instructions". A `side` is 0 for the left operand, and 1 for the right.
//
//===----------------------------------------------------------------------===//

#include "DlDotConfig.h"
#include "Dot.h"
#include "Run.h"
#include "Unpack.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::dl;

SL_CONFIG(DlDotConfig, gemm);

static constexpr int kPart = Run::kPart;

static bool hasBytes() { return gemm.word == DotWord::Int8; }
static int getWords() { return getWordsPerPart(gemm.word); }
static int getTileRows(int side) {
  return side ? dot.tileColumns : dot.tileRows;
}
static int getPerThread(int side) { return getTileRows(side) / kSide; }

/// What one step of an operand's bytes is worth. Twice an E2M1 value is an
/// integer.
static float getUnit(const Matrix &matrix) {
  return hasBytes() && matrix.format.element.is(ElementType::E2M1) ? 0.5F : 1;
}

/// The LDS address of one row's word in a line of a stage.
static uint32_t locate(uint32_t stage, int side, uint32_t line, uint32_t row) {
  const uint32_t left = getOperandBytes(gemm.word, dot.tileRows),
                 right = getOperandBytes(gemm.word, dot.tileColumns);
  return stage * (left + right) + side * left +
         line * getLineBytes(getTileRows(side)) + row * 4;
}

static uint32_t getFactorLine(uint32_t part) {
  return kParts * getWords() + part;
}
static uint32_t getOffsetLine(uint32_t part) {
  return getFactorLine(part) + kParts;
}

/// The row of the tile that is the `index`th of the thread at `position`. A
/// thread's rows come in fours, so that one load reads four words.
static uint32_t getOwnRow(int side, uint32_t position, uint32_t index) {
  const uint32_t group = min(getPerThread(side), 4);
  return (index / group * kSide + position) * group + index % group;
}

/// The thread's row (side 0) or column (side 1) in the square of threads.
static uint32_t getPosition(int side) {
  return side ? getThread() % kSide : getThread() / kSide;
}

/// Subtracts byte by byte. Each top bit is set aside, so that no byte borrows
/// from its neighbour.
static uint32_t subtractBytes(uint32_t a, uint32_t b) {
  constexpr uint32_t tops = 0x80 * kEachByte;
  return ((a | tops) - (b & ~tops)) ^ ((a ^ ~b) & tops);
}

/// Four neighbouring codes, less the zero point, as signed bytes.
static uint32_t getSignedBytes(const Matrix &matrix, const Run &run,
                               int index) {
  const Element &element = matrix.format.element;
  uint32_t bytes = run.getWord(element.bits == 4 ? index / 2 : index);
  // Interleave the low and high nibbles of half of the word.
  if (element.bits == 4)
    bytes =
        selectBytes(bytes, bytes >> 4,
                    index % 2 ? packBytes(2, 6, 3, 7) : packBytes(0, 4, 1, 5));
  bytes &= ((1U << element.bits) - 1) * kEachByte;
  if (element.is(ElementType::E2M1))
    return lookUpE2M1(bytes);
  if (element.is(ElementType::IQ4))
    return lookUpIQ4(bytes);
  // Flipping its sign bit makes a signed nibble an unsigned one that is 8 more.
  const uint32_t bias = element.is(ElementType::I4) ? 8 : 0,
                 zero = uint8_t(matrix.format.zero + bias) * kEachByte;
  bytes ^= bias * kEachByte;
  return zero == 0 ? bytes : subtractBytes(bytes, zero);
}

static uint32_t multiplyAdd(uint32_t a, uint32_t b, uint32_t sum) {
  if (hasBytes())
    return __builtin_amdgcn_sdot4(int32_t(a), int32_t(b), int32_t(sum), false);
  if (gemm.word == DotWord::Half)
    return toBits(__builtin_amdgcn_fdot2(__builtin_bit_cast(HalfPair, a),
                                         __builtin_bit_cast(HalfPair, b),
                                         toFloat(sum), false));
  return toBits(__builtin_fmaf(toFloat(a), toFloat(b), toFloat(sum)));
}

namespace {

/// One thread's part of a row, on its way to LDS.
template <int Side> class Stager {
public:
  void fetch(const DotTile &tile, uint32_t step) {
    const Matrix &matrix = Side ? tile.rhs : tile.lhs;
    // Rows past the last repeat it; their sums are never stored.
    Row row = Side ? tile.getRight(getRow()) : tile.getLeft(getRow());
    row.index = min(row.index, matrix.rows - 1);
    const uint32_t k = step * kTileK + getPart() * kPart,
                   columns = uint32_t(matrix.columns);
    run = {};
    count = columns % kTileK == 0 ? kPart
                                  : min<int32_t>(kPart, int32_t(columns - k));
    if (hasWork() && count > 0)
      run.load(matrix, row, k, kPart);
  }

  void store(const DotTile &tile, uint32_t stage) const {
    const Matrix &matrix = Side ? tile.rhs : tile.lhs;
    if (!hasWork())
      return;
    float values[kPart];
    const float factor = run.decodePart(matrix, 0, values);
    uint32_t total = 0;
    SL_UNROLL
    for (int index = 0; index < getWords(); ++index) {
      uint32_t word =
          hasBytes() ? getSignedBytes(matrix, run.getCodes(), index)
          : gemm.word == DotWord::Half
              ? __builtin_bit_cast(uint32_t,
                                   HalfPair{_Float16(values[2 * index]),
                                            _Float16(values[2 * index + 1])})
              : toBits(values[index]);
      // Past the end of K, all is zero.
      const int32_t bits = count * (2 * getWords()) - 32 * index;
      word &= bits >= 32 ? ~0U : bits <= 0 ? 0 : (1U << bits) - 1;
      write(stage, getPart() * getWords() + index, word);
      total = __builtin_amdgcn_sdot4(int32_t(word), kEachByte, int32_t(total),
                                     false);
    }
    if (gemm.sumsWholeK)
      return;
    const float unit = hasBytes()
                           ? run.getProduct(matrix, 0, false) * getUnit(matrix)
                           : factor;
    write(stage, getFactorLine(getPart()), toBits(unit));
    // A weight's offset multiplies the sum of the activations.
    if (hasBytes() && tile.rhs.hasOffset())
      write(stage, getOffsetLine(getPart()),
            toBits(Side ? run.getProduct(matrix, 0, true)
                        : unit * float(int32_t(total))));
  }

private:
  /// The two sides start from opposite ends, to share the work of a small tile.
  static uint32_t getIndex() {
    return Side ? kThreads - 1 - getThread() : getThread();
  }
  /// A tile with few rows has fewer parts to stage than there are threads.
  static bool hasWork() {
    return getTileRows(Side) * kParts >= kThreads ||
           getIndex() < uint32_t(getTileRows(Side) * kParts);
  }

  // Neighbouring threads read neighbouring bytes.
  static bool isTransposed() { return (Side ? dot.rhs : dot.lhs).isTransposed; }
  static uint32_t getRow() {
    return isTransposed() ? getIndex() % getTileRows(Side)
                          : getIndex() / kParts;
  }
  static uint32_t getPart() {
    return isTransposed() ? getIndex() / getTileRows(Side)
                          : getIndex() % kParts;
  }

  static void write(uint32_t stage, uint32_t line, uint32_t word) {
    atShared<uint32_t>(locate(stage, Side, line, getRow())) = word;
  }

  ScaledRun run;
  /// How many of the part's elements lie within K.
  int32_t count;
};

/// A thread's words of one line, from each side.
struct Line {
  Line(uint32_t stage, uint32_t line) {
    SL_UNROLL
    for (int side = 0; side < 2; ++side) {
      SL_UNROLL
      for (int index = 0; index < getPerThread(side);
           index += getPerThread(side) < 4 ? 1 : 4) {
        const uint32_t address = locate(
            stage, side, line, getOwnRow(side, getPosition(side), index));
        if (getPerThread(side) < 4)
          words[side][index] = atShared<uint32_t>(address);
        else
          *reinterpret_cast<Words<4> *>(&words[side][index]) =
              atShared<Words<4>>(address);
      }
    }
  }

  /// Calls `visit(row, column, left word, right word)` for each of the thread's
  /// sums.
  void forEachPair(auto visit) const {
    SL_UNROLL
    for (int row = 0; row < getPerThread(0); ++row) {
      SL_UNROLL
      for (int column = 0; column < getPerThread(1); ++column)
        visit(row, column, words[0][row], words[1][column]);
    }
  }

  alignas(16) uint32_t words[2][kMaxPerThread];
};

} // namespace

/// The bits of i32 or of f32 values.
using Sums = uint32_t[kMaxPerThread][kMaxPerThread];

static void multiplyParts(uint32_t stage, int first, int count, Sums &sums) {
  SL_UNROLL
  for (int line = first * getWords(); line < (first + count) * getWords();
       ++line) {
    Line(stage, line)
        .forEachPair([&](int row, int column, uint32_t a, uint32_t b) {
          sums[row][column] = multiplyAdd(a, b, sums[row][column]);
        });
    // Left to itself, LLVM would load so far ahead that it spills.
    __builtin_amdgcn_sched_barrier(0);
  }
}

/// Whether one factor of each row serves both parts of a stage.
static bool hasLongBlocks(const Matrix &matrix) {
  bool isLong = matrix.columns % kTileK == 0;
  matrix.forEachLevel([&](int level) {
    isLong &= matrix.format.levels[level].columns % kTileK == 0;
  });
  return isLong;
}

static void multiplyStage(const DotTile &tile, uint32_t stage, Sums &sums) {
  if (gemm.sumsWholeK)
    return multiplyParts(stage, 0, kParts, sums);
  auto accumulate = [&](int row, int column, float a, float b) {
    sums[row][column] =
        toBits(__builtin_fmaf(a, b, toFloat(sums[row][column])));
  };
  const int together =
      hasLongBlocks(tile.lhs) && hasLongBlocks(tile.rhs) ? kParts : 1;
  SL_UNROLL
  for (int part = 0; part < kParts; part += together) {
    Sums block = {};
    multiplyParts(stage, part, together, block);
    Line(stage, getFactorLine(part))
        .forEachPair([&](int row, int column, uint32_t a, uint32_t b) {
          accumulate(row, column,
                     hasBytes() ? float(int32_t(block[row][column]))
                                : toFloat(block[row][column]),
                     toFloat(a) * toFloat(b));
        });
  }
  SL_UNROLL
  for (int part = 0; part < (hasBytes() && tile.rhs.hasOffset() ? kParts : 0);
       ++part)
    Line(stage, getOffsetLine(part))
        .forEachPair([&](int row, int column, uint32_t a, uint32_t b) {
          accumulate(row, column, toFloat(a), toFloat(b));
        });
}

static bool hasIntegerSums() { return hasBytes() && gemm.sumsWholeK; }

/// An integer sum becomes a float, by value, before any scale or epilogue sees
/// it.
static void finish(const DotTile &tile, uint32_t row, uint32_t column,
                   uint32_t bits) {
  const float sum =
      hasIntegerSums() && !dot.sumsIntegers
          ? float(int32_t(bits)) * (getUnit(tile.lhs) * getUnit(tile.rhs))
          : toFloat(bits);
  // A product of two extreme scales can overflow where the sum does not.
  tile.finish(row, column, sum, !gemm.sumsWholeK && !__builtin_isfinite(sum));
}

static uint32_t &locatePartialSum(const DotTile &tile, uint32_t split,
                                  uint32_t row, uint32_t column) {
  const uint64_t number = split * tile.lhs.batch * tile.lhs.rows +
                          tile.lhs.getNumber(tile.getLeft(row));
  return reinterpret_cast<uint32_t *>(
      tile.arguments.buffers[gemm.partialSums])[number * tile.rhs.rows +
                                                tile.firstColumn + column];
}

/// One row of each thread's sums at a time passes through LDS, so that stores
/// coalesce.
static void writeSums(const DotTile &tile, const Sums &sums) {
  SL_NO_UNROLL
  for (int pass = 0; pass < getPerThread(0); ++pass) {
    SL_UNROLL
    for (int column = 0; column < getPerThread(1); ++column) {
      uint32_t sum = 0;
      SL_UNROLL
      for (int row = 0; row < getPerThread(0); ++row)
        sum = row == pass ? sums[row][column] : sum;
      atShared<uint32_t>((getPosition(0) * dot.tileColumns +
                          getOwnRow(1, getPosition(1), column)) *
                         4) = sum;
    }
    syncThreads();
    SL_NO_UNROLL
    for (uint32_t at = getThread(); at < uint32_t(kSide * dot.tileColumns);
         at += kThreads) {
      const uint32_t row = getOwnRow(0, at / dot.tileColumns, pass),
                     column = at % dot.tileColumns,
                     sum = atShared<uint32_t>(at * 4);
      if (!gemm.splits)
        finish(tile, row, column, sum);
      else if (tile.contains(row, column))
        locatePartialSum(tile, tile.split, row, column) = sum;
    }
    syncThreads();
  }
}

extern "C" void slDlDot(const Arguments &arguments) {
  const DotTile tile(arguments, gemm.splits > 0);
  if (tile.isIdle())
    return;
  const uint64_t steps = divideCeil(tile.lhs.columns, kTileK),
                 splits = max(gemm.splits, 1);
  const auto first = uint32_t(steps * tile.split / splits),
             end = uint32_t(steps * (tile.split + 1) / splits);

  Stager<0> left;
  Stager<1> right;
  Sums sums = {};
  left.fetch(tile, first);
  right.fetch(tile, first);
  SL_NO_UNROLL
  for (uint32_t step = first; step < end; ++step) {
    left.store(tile, step % 2);
    right.store(tile, step % 2);
    // Past the barrier, this stage is full and the other one is free.
    syncThreads();
    left.fetch(tile, min(step + 1, end - 1));
    right.fetch(tile, min(step + 1, end - 1));
    multiplyStage(tile, step % 2, sums);
  }
  syncThreads();
  writeSums(tile, sums);
}

/// Adds the parts of a split K, in order, and runs the epilogue once. Each
/// thread takes one sum.
extern "C" void slFinishSplitDot(const Arguments &arguments) {
  const DotTile tile(arguments);
  const uint32_t row = getThread() / dot.tileColumns,
                 column = getThread() % dot.tileColumns;
  if (!tile.contains(row, column))
    return;
  uint32_t sum = 0;
  for (int split = 0; split < gemm.splits; ++split) {
    const uint32_t part = locatePartialSum(tile, split, row, column);
    sum = hasIntegerSums() ? sum + part : toBits(toFloat(sum) + toFloat(part));
  }
  finish(tile, row, column, sum);
}
