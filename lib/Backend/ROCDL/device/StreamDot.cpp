//===- StreamDot.cpp - Dots of a few rows, for AMD's GPUs -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A workgroup puts up to eight rows of activations in LDS, through their
// prologue, as words of four int8, two f16 or one f32. Each wave then streams a
// few rows of weights past them, 16 bytes to a lane, and reads each byte once.
// A wave's rows start at addresses in scalar registers, so the loop's loads
// share their vector offsets.
//
//===----------------------------------------------------------------------===//

#include "Dot.h"
#include "Prologue.h"
#include "StreamConfig.h"
#include "Unpack.h"

using namespace scaleloom;
using namespace scaleloom::gpu;

SL_CONFIG(StreamConfig, stream);

static constexpr int kPart = Run::kPart, kWaveSize = StreamConfig::kWaveSize,
                     kMaxRows = StreamConfig::kMaxRows,
                     kMaxColumns = StreamConfig::kMaxColumnsPerWave,
                     kMaxParts = StreamConfig::kMaxParts;

static int getColumns() { return dot.tileColumns / StreamConfig::kWaves; }
static uint32_t getWaveLane() { return getThread() % kWaveSize; }

//===----------------------------------------------------------------------===//
// What the weights become
//===----------------------------------------------------------------------===//

static ByteUnpacker getBytes() { return {dot.rhs}; }
static HalfUnpacker getHalves() { return {dot.rhs}; }

/// What the weights are unpacked to. They can be f16 even if the activations
/// are f32, as v_fma_mix_f32 multiplies the two.
static DotWord getWeightWord() {
  return stream.word == DotWord::Float && getHalves().movesBits()
             ? DotWord::Half
             : stream.word;
}

static int countElements(DotWord word) { return 4 >> int(word); }
static int countCodesPerWord() { return countCodesPerWord(dot.rhs.element); }
/// The words that one word of codes unpacks to.
static int getGroups() {
  return countCodesPerWord() / countElements(getWeightWord());
}

/// The element of a part that is `place`th once its weights are unpacked.
static int getElement(int place) {
  const int perWord = countElements(getWeightWord()),
            inWord = place % countCodesPerWord();
  return place - inWord + inWord / perWord + inWord % perWord * getGroups();
}

//===----------------------------------------------------------------------===//
// The activations, in LDS
//===----------------------------------------------------------------------===//

/// Neighbouring lanes have neighbouring slots, which spreads the banks.
static uint32_t getSlot(uint32_t trip, uint32_t part, uint32_t lane) {
  return (trip * stream.partsPerTrip + part) * kWaveSize + lane;
}

static int countVectors() { return dl::getWordsPerPart(stream.word) / 4; }

static uint32_t locateVector(uint32_t row, int vector, uint32_t slot) {
  return ((row * countVectors() + vector) * stream.getStageParts() + slot) * 16;
}
static uint32_t locateExtra(uint32_t row, int extra, uint32_t slot) {
  return locateVector(dot.tileRows, 0, 0) +
         ((row * StreamConfig::kExtras + extra) * stream.getStageParts() +
          slot) *
             4;
}

static bool hasFactors() {
  return stream.word == DotWord::Half || dot.lhs.numInnerLevels > 0;
}
/// An offset that is not rounded with each weight multiplies a part's total.
static bool hasTotals(const Matrix &rhs) {
  return rhs.hasOffset() && !rhs.format.rounding.bits;
}
static bool hasStarts() {
  return stream.word == DotWord::Int8 && getBytes().getZero() != 0;
}

namespace {

/// One part of the activations, on its way to LDS. Its elements are worth
/// `factor` times what its words hold.
struct StagedPart {
  StagedPart(const Matrix &lhs, const ScaledRun &run) {
    if (stream.word == DotWord::Int8)
      packAsBytes(lhs, run);
    else
      packAsFloats(lhs, run);
  }

  void packAsBytes(const Matrix &lhs, const ScaledRun &run) {
    const bool isPlain =
        lhs.format.element.is(ElementType::I8) && !lhs.format.zero;
    const float unit = ByteUnpacker{lhs.format}.getUnit();
    float steps[kPart];
    run.getCodes().decodePart(lhs, 0, steps);
    SL_UNROLL
    for (int place = 0; place < kPart; ++place) {
      const int at = getElement(place);
      const auto byte = uint8_t(isPlain ? run.getCodes().getCode(lhs, at)
                                        : int32_t(steps[at] / unit));
      words[place / 4] |= uint32_t(byte) << place % 4 * 8;
    }
    int32_t sum = 0;
    SL_UNROLL
    for (int index = 0; index < kPart / 4; ++index)
      sum =
          __builtin_amdgcn_sdot4(int32_t(words[index]), kEachByte, sum, false);
    factor = run.getProduct(lhs, 0, /*isOffset=*/false);
    start = -getBytes().getZero() * sum;
    // The units of both sides are applied to the whole sum, at the end.
    total = float(sum) * factor / getBytes().getUnit();
  }

  /// The weights' unit is applied here, before a product can underflow.
  void packAsFloats(const Matrix &lhs, const ScaledRun &run) {
    const float unit =
        getWeightWord() == DotWord::Half ? getHalves().getUnit() : 1;
    float values[kPart];
    factor = run.decodePart(lhs, 0, values);
    SL_UNROLL
    for (int place = 0; place < kPart; ++place) {
      const float value = values[getElement(place)];
      total += value;
      if (stream.word == DotWord::Float)
        words[place] = toBits(value * unit);
      else
        words[place / 2] |=
            uint32_t(__builtin_bit_cast(uint16_t, _Float16(value)))
            << place % 2 * 16;
    }
    total *= factor;
    if (stream.word == DotWord::Half)
      factor *= unit;
  }

  /// Past the end of K, all is zero.
  void store(const Matrix &rhs, uint32_t row, uint32_t slot,
             bool isInside) const {
    const uint32_t mask = isInside ? ~0U : 0;
    SL_UNROLL
    for (int vector = 0; vector < countVectors(); ++vector)
      atShared<Words<4>>(locateVector(row, vector, slot)) =
          reinterpret_cast<const Words<4> *>(words)[vector] & mask;
    auto storeExtra = [&](int extra, uint32_t bits) {
      atShared<uint32_t>(locateExtra(row, extra, slot)) = bits & mask;
    };
    if (hasFactors())
      storeExtra(StreamConfig::kFactor, toBits(factor));
    if (hasStarts())
      storeExtra(StreamConfig::kStart, start);
    if (hasTotals(rhs))
      storeExtra(StreamConfig::kTotal, toBits(total));
  }

  alignas(16) uint32_t words[kPart] = {};
  float factor = 1;
  /// An integer sum starts from this, which takes off the weights' zero point.
  int32_t start = 0;
  /// The sum of its values, which the weights' offset multiplies.
  float total = 0;
};

} // namespace

/// Rows past the last repeat it; their sums are never stored.
static void fillStage(const DotTile &tile, const Prologue &left,
                      uint32_t firstK) {
  const uint32_t parts = stream.getStageParts(),
                 last = uint32_t(tile.lhs.columns) - kPart;
  SL_NO_UNROLL
  for (uint32_t item = getThread(); item < dot.tileRows * parts;
       item += StreamConfig::kThreads) {
    const uint32_t part = item % parts, k = firstK + part * kPart,
                   run = part / stream.partsPerTrip;
    Row row = tile.getLeft(item / parts);
    row.index = min(row.index, tile.lhs.rows - 1);
    ScaledRun loaded;
    left.load(loaded, row, min(k, last));
    StagedPart(tile.lhs, loaded)
        .store(tile.rhs, item / parts,
               getSlot(run / kWaveSize, part % stream.partsPerTrip,
                       run % kWaveSize),
               k <= last);
  }
}

//===----------------------------------------------------------------------===//
// The weights, in registers
//===----------------------------------------------------------------------===//

/// Whether one scale of each level serves all the parts of a lane's trip.
static bool sharesScales(const MatrixConfig &format, int level) {
  return format.levels[level].columns % (stream.partsPerTrip * kPart) == 0;
}
static bool sharesScales(const MatrixConfig &format) {
  bool isShared = true;
  SL_UNROLL
  for (int level = 0; level < format.numInnerLevels; ++level)
    isShared &= sharesScales(format, level);
  return isShared;
}

namespace {

/// What a lane reads of one row of weights in a trip. `load` only asks for it.
class WeightRun {
public:
  /// `row` is the same in the whole wave.
  void load(const Matrix &rhs, Row row, uint32_t k) {
    loadCodes(rhs, row, k);
    rhs.forEachLevel([&](int level) {
      if (level < rhs.format.numInnerLevels)
        loadScales(rhs, level, row, k);
    });
  }

  /// The `index`th of the words that its codes unpack to.
  uint32_t unpack(const Matrix &rhs, int index) const {
    const uint32_t word =
        getCodeWord(dot.rhs.element, words, index / getGroups());
    const int group = index % getGroups();
    if (getWeightWord() == DotWord::Int8)
      return getBytes().unpack(word, group);
    if (getWeightWord() == DotWord::Half)
      return getHalves().unpack(word, group);
    float value =
        decodeInWord(rhs.format.element, word, group) - float(rhs.format.zero);
    if (!rhs.format.rounding.bits)
      return toBits(value);
    return toBits(rhs.applyScales(
        value, [&](int level) { return getScale(rhs, level, index / kPart); }));
  }

  uint32_t markNaNs() const {
    uint32_t marks = 0;
    SL_UNROLL
    for (int index = 0; index < countWords(); ++index)
      marks |= getHalves().markNaNs(words[index]);
    return getWeightWord() == DotWord::Half ? marks : 0;
  }

  /// The product of the scales that `unpack` leaves, or of the offset's.
  float getProduct(const Matrix &rhs, int part, bool isOffset) const {
    float product = 1;
    rhs.forEachLevel([&](int level) {
      if (level < rhs.format.numInnerLevels && !rhs.format.rounding.bits &&
          bool(rhs.format.levels[level].isOffset) == isOffset)
        product *= getScale(rhs, level, part);
    });
    return product;
  }

private:
  /// As they are in memory.
  static int countWords() {
    return stream.partsPerTrip * kPart * dot.rhs.element.storedBits / 32;
  }

  /// Whether the scales of both parts are the two bytes of one load.
  static bool pairsScales(const MatrixConfig &format, int level) {
    return stream.partsPerTrip == 2 && format.levels[level].columns == kPart &&
           format.levels[level].element.bits == 8;
  }

  float getScale(const Matrix &rhs, int level, int part) const {
    const Element &element = rhs.format.levels[level].element;
    if (pairsScales(rhs.format, level)) {
      const FloatPair pair = decodePair(element, scales[level][0]);
      return part == 0 ? pair.low : pair.high;
    }
    const uint32_t code =
        scales[level][sharesScales(rhs.format, level) ? 0 : part];
    // This turns E8M0's NaN into infinity. That is harmless, as any sum that is
    // not finite is computed again slowly.
    constexpr uint32_t smallest = 0x400000;
    return element.is(ElementType::E8M0) && !rhs.format.rounding.bits
               ? toFloat(max(code << 23, smallest))
               : decode(element, code);
  }

  void loadCodes(const Matrix &rhs, Row row, uint32_t k) {
    if (rhs.format.isTransposed)
      return gatherCodes(rhs, row, k);
    if (rhs.format.element.storedBits == 6) {
      // Their three words are one load, which needs only a word's alignment.
      const uint8_t *codes = rhs.locateCodes(row, 0) + k / 4 * 3;
      SL_UNROLL
      for (int index = 0; index < countWords(); ++index)
        words[index] = reinterpret_cast<const uint32_t *>(codes)[index];
      return;
    }
    const uint8_t *codes =
        rhs.locateCodes(row, 0) + k / countCodesPerWord() * 4;
    if (countWords() == 2)
      *reinterpret_cast<Words<2> *>(words) =
          *reinterpret_cast<const Words<2> *>(codes);
    SL_UNROLL
    for (int vector = 0; vector < countWords() / 4; ++vector)
      reinterpret_cast<Words<4> *>(words)[vector] =
          reinterpret_cast<const Words<4> *>(codes)[vector];
  }

  /// Loads transposed codes one word at a time. Otherwise the separate bytes
  /// would take all the registers.
  void gatherCodes(const Matrix &rhs, Row row, uint32_t k) {
    SL_UNROLL
    for (int index = 0; index < countWords(); ++index) {
      words[index] = 0;
      SL_UNROLL
      for (int at = 0; at < countCodesPerWord(); ++at)
        words[index] |= rhs.getCode(row, k + index * countCodesPerWord() + at)
                        << at * rhs.format.element.storedBits;
      __builtin_amdgcn_sched_barrier(0);
    }
  }

  /// The scales are in rows.
  void loadScales(const Matrix &rhs, int level, Row row, uint32_t k) {
    const Matrix::Level &blocks = rhs.format.levels[level];
    const uint32_t bytes = blocks.element.storedBits / 8;
    const uint8_t *first =
        rhs.getScales(level) +
        bytes * rhs.locateScale(
                    level,
                    {row.matrix, blocks.rows ? row.index / blocks.rows : 0}, 0);
    if (pairsScales(rhs.format, level)) {
      scales[level][0] = *reinterpret_cast<const uint16_t *>(first + k / kPart);
      return;
    }
    SL_UNROLL
    for (int part = 0;
         part < (sharesScales(rhs.format, level) ? 1 : stream.partsPerTrip);
         ++part) {
      const uint32_t column =
          blocks.columns ? (k + part * kPart) / blocks.columns : 0;
      scales[level][part] =
          uint32_t(loadCode(first + column * bytes, blocks.element, 0));
    }
  }

  alignas(16) uint32_t words[kPart];
  uint32_t scales[MatrixConfig::kMaxLevels][kMaxParts];
};

/// A lane's share of the sums of its wave's columns. It keeps no reference to a
/// Matrix, because LLVM could not fold the format of a member next to arrays.
class WaveSums {
public:
  /// `trip` counts from the start of the stage, and `k` is the lane's.
  void runTrip(const DotTile &tile, uint32_t firstColumn, uint32_t trip,
               uint32_t k) {
    SL_UNROLL
    for (int column = 0; column < getColumns(); ++column) {
      // Rows past the last repeat it.
      Row row = tile.getRight(firstColumn + column);
      row.index = min(uint32_t(row.index), uint32_t(tile.rhs.rows - 1));
      weights[column].load(tile.rhs, row, k);
    }
    __builtin_amdgcn_sched_barrier(0);
    const int together = sharesScales(dot.lhs) && sharesScales(dot.rhs)
                             ? stream.partsPerTrip
                             : 1;
    SL_UNROLL
    for (int part = 0; part < stream.partsPerTrip; part += together)
      addBlock(tile.rhs, trip, part, together);
    SL_UNROLL
    for (int column = 0; column < getColumns(); ++column)
      nanMarks |= weights[column].markNaNs();
  }

  /// Gives the wave's total of one sum to each of its first lanes.
  float reduce() const {
    const bool hasNaN = nanMarks & HalfUnpacker::kNaNMarks;
    float own = 0;
    forEachSum([&](int row, int column) {
      const float total =
          sumWave(hasNaN ? __builtin_nanf("") : sums[row][column]);
      own = int(getWaveLane()) == row * getColumns() + column ? total : own;
    });
    return stream.word == DotWord::Int8
               ? own * (ByteUnpacker{dot.lhs}.getUnit() * getBytes().getUnit())
               : own;
  }

private:
  /// The bits of i32 or of f32 values.
  using BlockSums = uint32_t[kMaxRows][kMaxColumns];

  static void forEachSum(auto visit) {
    SL_UNROLL
    for (int row = 0; row < dot.tileRows; ++row) {
      SL_UNROLL
      for (int column = 0; column < getColumns(); ++column)
        visit(row, column);
    }
  }

  static float sumWave(float value) {
    SL_UNROLL
    for (uint32_t mask = 1; mask <= 2; mask *= 2)
      value += shuffleXor(value, mask);
    value += toFloat(dpp::move<dpp::kMirrorHalfRow>(toBits(value)));
    value += toFloat(dpp::move<dpp::kMirrorRow>(toBits(value)));
    // The rows 1 and 3 add the row before them, and then the last two add
    // row 1.
    value += toFloat(dpp::move<dpp::kBroadcast15, 0b1010>(toBits(value)));
    value += toFloat(dpp::move<dpp::kBroadcast31, 0b1100>(toBits(value)));
    return toFloat(__builtin_amdgcn_readlane(toBits(value), kWaveSize - 1));
  }

  /// Adds the products of one word of weights and the activations at `x`.
  static uint32_t multiplyAdd(uint32_t w, const uint32_t *x, uint32_t sum) {
    const auto halves = __builtin_bit_cast(HalfPair, w);
    if (stream.word == DotWord::Int8)
      return __builtin_amdgcn_sdot4(int32_t(w), int32_t(*x), int32_t(sum),
                                    false);
    if (stream.word == DotWord::Half)
      return toBits(__builtin_amdgcn_fdot2(
          halves, __builtin_bit_cast(HalfPair, *x), toFloat(sum), false));
    if (getWeightWord() == DotWord::Float)
      return toBits(__builtin_fmaf(toFloat(w), toFloat(*x), toFloat(sum)));
    return toBits(__builtin_fmaf(
        float(halves.y), toFloat(x[1]),
        __builtin_fmaf(float(halves.x), toFloat(x[0]), toFloat(sum))));
  }

  /// A step is four words of each column's unpacked weights.
  void multiplyStep(const Matrix &rhs, uint32_t slot, int part, int step,
                    BlockSums &block) const {
    const int steps = dl::getWordsPerPart(getWeightWord()) / 4,
              vectors = countVectors() / steps;
    SL_UNROLL
    for (int row = 0; row < dot.tileRows; ++row) {
      alignas(16) uint32_t x[8];
      SL_UNROLL
      for (int vector = 0; vector < vectors; ++vector)
        reinterpret_cast<Words<4> *>(x)[vector] = atShared<Words<4>>(
            locateVector(row, step * vectors + vector, slot));
      SL_UNROLL
      for (int index = 0; index < 4; ++index) {
        SL_UNROLL
        for (int column = 0; column < getColumns(); ++column)
          block[row][column] = multiplyAdd(
              weights[column].unpack(rhs, (part * steps + step) * 4 + index),
              x + index * vectors, block[row][column]);
      }
      // Left to itself, LLVM would load so far ahead that it spills.
      SL_UNROLL
      for (int column = 0; column < getColumns(); ++column)
        block[row][column] = makeOpaque(block[row][column]);
      __builtin_amdgcn_sched_barrier(0);
    }
  }

  /// Adds `count` parts that have the same scales.
  void addBlock(const Matrix &rhs, uint32_t trip, int first, int count) {
    auto readExtra = [&](int row, int extra, int part) -> uint32_t {
      return atShared<uint32_t>(
          locateExtra(row, extra, getSlot(trip, part, getWaveLane())));
    };
    BlockSums block = {};
    SL_UNROLL
    for (int part = first; part < first + count; ++part)
      if (hasStarts())
        forEachSum([&](int row, int column) {
          block[row][column] += readExtra(row, StreamConfig::kStart, part);
        });
    SL_UNROLL
    for (int part = first; part < first + count; ++part) {
      SL_UNROLL
      for (int step = 0; step < dl::getWordsPerPart(getWeightWord()) / 4;
           ++step)
        multiplyStep(rhs, getSlot(trip, part, getWaveLane()), part, step,
                     block);
    }

    forEachSum([&](int row, int column) {
      const uint32_t bits = block[row][column];
      float sum =
          stream.word == DotWord::Int8 ? float(int32_t(bits)) : toFloat(bits);
      float factor = weights[column].getProduct(rhs, first, false);
      if (hasFactors())
        factor *= toFloat(readExtra(row, StreamConfig::kFactor, first));
      sum = __builtin_fmaf(sum, factor, sums[row][column]);
      if (hasTotals(rhs)) {
        float total = toFloat(readExtra(row, StreamConfig::kTotal, first));
        if (count > 1)
          total += toFloat(readExtra(row, StreamConfig::kTotal, first + 1));
        sum = __builtin_fmaf(weights[column].getProduct(rhs, first, true),
                             total, sum);
      }
      sums[row][column] = sum;
    });
  }

  WeightRun weights[kMaxColumns];
  float sums[kMaxRows][kMaxColumns] = {};
  uint32_t nanMarks = 0;
};

} // namespace

extern "C" void slStreamDot(const Arguments &arguments) {
  const DotTile tile(arguments);
  if (tile.isIdle())
    return;
  const Prologue left(tile.lhs, arguments, stream.getStageBytes(dot.tileRows));
  left.prepare(tile.getLeft(0), dot.tileRows, getWarp(),
               StreamConfig::kThreads / kWarpSize, syncThreads);

  const uint32_t firstColumn =
      __builtin_amdgcn_readfirstlane(getThread() / kWaveSize) * getColumns();
  const uint32_t size = uint32_t(tile.lhs.columns),
                 run = stream.partsPerTrip * kPart, perTrip = run * kWaveSize,
                 trips = uint32_t(divideCeil(size, perTrip));
  WaveSums sums;
  SL_NO_UNROLL
  for (uint32_t first = 0; first < trips; first += stream.tripsPerStage) {
    if (first > 0)
      syncThreads();
    fillStage(tile, left, first * perTrip);
    syncThreads();
    SL_NO_UNROLL
    for (uint32_t trip = first; trip < min(first + stream.tripsPerStage, trips);
         ++trip) {
      // Past the end of K, the last run meets zeros. If LLVM could see through
      // `k`, it would give each load its own counter of 64 bits.
      const uint32_t k =
          makeOpaque(min(trip * perTrip + getWaveLane() * run, size - run));
      sums.runTrip(tile, firstColumn, trip - first, k);
    }
  }

  const float own = sums.reduce();
  // A scale or a unit can overflow where the sum does not, and a NaN among the
  // weights has spoiled all the wave's sums.
  if (int(getWaveLane()) < dot.tileRows * getColumns())
    tile.finish(getWaveLane() / getColumns(),
                firstColumn + getWaveLane() % getColumns(), own,
                !__builtin_isfinite(own), left);
}
