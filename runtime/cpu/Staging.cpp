//===- Staging.cpp - Activations, in the form that a kernel reads ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Staging.h"
#include "cpu/Range.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

using namespace scaleloom;
using namespace scaleloom::cpu;

/// Calls `body` with a value of the Segment type that `recipe` uses.
template <typename Body>
static auto withSegmentType(const DotRecipe &recipe, Body body) {
  auto withLength = [&]<Method Kind>() {
    return recipe.segment == 32 ? body(Segment<Kind, 32>())
                                : body(Segment<Kind, 16>());
  };
  return recipe.method == Method::Bytes
             ? withLength.template operator()<Method::Bytes>()
         : recipe.method == Method::Words
             ? withLength.template operator()<Method::Words>()
             : withLength.template operator()<Method::Bf16>();
}

int64_t cpu::getStagedBytes(const DotRecipe &recipe, int64_t columns) {
  int64_t segmentBytes =
      recipe.method == Method::Floats
          ? recipe.segment * sizeof(float)
          : withSegmentType(recipe, [](auto type) { return sizeof type; });
  return divideCeil(columns, recipe.segment) * segmentBytes;
}

int64_t cpu::getTotalsBytes(const DotRecipe &recipe, int64_t columns) {
  return recipe.offsetColumns ? divideCeil(columns, recipe.offsetColumns) *
                                    int64_t(sizeof(float))
                              : 0;
}

int64_t cpu::getFactsStart(const DotRecipe &recipe, int64_t columns) {
  return roundUp(getStagedBytes(recipe, columns) +
                     getTotalsBytes(recipe, columns),
                 alignof(RowFacts));
}

int64_t cpu::getRowStride(int64_t bytes) {
  return (divideCeil(bytes, PanelLayout::kAlignment) | 1) *
         PanelLayout::kAlignment;
}

std::string cpu::spellStagedRow(const DotRecipe &recipe) {
  std::string text =
      "repeat c/" + std::to_string(recipe.segment) + " { values ";
  text += recipe.method == Method::Floats  ? "f32"
          : recipe.method == Method::Bytes ? "si8"
          : recipe.method == Method::Bf16  ? "bf16"
                                           : "si16 [r, c/4, c%2, c/2%2]";
  if (recipe.method != Method::Floats)
    text += "; start ui32 per *; scale f32 per *";
  text += " }; ";
  if (recipe.offsetColumns)
    text += "totals f32 per " + std::to_string(recipe.offsetColumns) + "; ";
  return text + "align 8; factor f64 per *; min_exponent si8 per *; "
                "max_exponent si8 per *; align 8";
}

/// Multiplying by a subnormal is very slow. In an ordinary row (see Range.h)
/// only a block of zeros has such a scale, so flushing it changes no value.
static float flushSubnormal(float scale) {
  return std::abs(scale) < 0x1p-126F ? 0 : scale;
}

namespace {
/// Turns a byte that holds a code into the value that is staged.
class CodeReader {
public:
  CodeReader(const Format &format, Method method)
      : isTabled(method == Method::Bf16 || isFloat(format.element)),
        table(getDecodeTable(format.element).data()),
        nibbleValues(getNibbleValues(format)),
        mask(int16_t((1 << getBitWidth(format.element)) - 1)),
        flip(int16_t(isFloat(format.element) ? 0 : -getLowest(format.element))),
        zero(int16_t(format.zero)) {}

  template <Method Kind, int Length, typename Value>
  [[gnu::always_inline]] void read(const uint8_t *__restrict codes,
                                   Value *__restrict values) const {
    if constexpr (Kind == Method::Bf16)
      for (int k = 0; k < Length; ++k)
        values[k] =
            Value(std::bit_cast<uint32_t>(table[codes[k]] - float(zero)) >> 16);
    else if (isTabled)
      for (int k = 0; k < Length; ++k)
        values[k] = nibbleValues[codes[k] & 0xF]; // NOLINT(*-char-misuse)
    else // Flipping the sign makes a code unsigned, so one subtraction serves.
      for (int k = 0; k < Length; ++k)
        values[k] = Value(((codes[k] & mask) ^ flip) - (flip + zero));
  }

private:
  bool isTabled;
  const float *table;
  std::array<int8_t, 16> nibbleValues;
  int16_t mask, flip, zero;
};
} // namespace

/// The value of `Segment::start`.
template <int Length>
static uint32_t getStart(const int8_t (&values)[Length],
                         const DotRecipe &recipe) {
  // The low half of `halves` totals the even bytes, and the high half the odd
  // ones. Each byte has 128 added, to make it unsigned.
  uint32_t halves = 0;
  for (int word = 0; word < Length / 4; ++word) {
    auto bytes =
        uint32_t(loadCode(reinterpret_cast<const uint8_t *>(values), word, 4)) ^
        0x80808080;
    halves += (bytes & 0x00FF00FF) + (bytes >> 8 & 0x00FF00FF);
  }
  const int even = -recipe.codeOffset * (int(halves & 0xFFFF) - 64 * Length),
            odd = -recipe.codeOffset * (int(halves >> 16) - 64 * Length);
  const int bias = recipe.codeBits == 6;
  return recipe.traits.sumsByteQuads
             ? even + odd
             : uint16_t(even - bias) | uint32_t(odd - bias) << 16;
}

template <Method Kind, int Length>
static void stageSegments(const DotRecipe &recipe, const ScaledMatrix &matrix,
                          int64_t row, Segment<Kind, Length> *segments) {
  const Format &format = *matrix.format;
  const CodeReader reader(format, Kind);
  const uint8_t *codes = matrix.getCodes(row);
  const int64_t whole = matrix.columns / Length, rest = matrix.columns % Length;
  for (int64_t index = 0; index < whole; ++index)
    reader.read<Kind, Length>(codes + index * Length, segments[index].values);
  if (rest) {
    uint8_t padded[Length] = {};
    std::memcpy(padded, codes + whole * Length, rest);
    reader.read<Kind, Length>(padded, segments[whole].values);
    std::fill_n(segments[whole].values + rest, Length - rest, 0);
  }
  for (Segment<Kind, Length> &segment :
       std::span(segments, whole + (rest > 0))) {
    if constexpr (Kind == Method::Bytes)
      segment.start = getStart(segment.values, recipe);
    if constexpr (Kind == Method::Words)
      for (int k = 0; k < Length; k += 4)
        std::swap(segment.values[k + 1], segment.values[k + 2]);
    segment.scale = 1;
  }
  if (Kind == Method::Bytes && recipe.scaling == Scaling::None &&
      recipe.traits.sumsByteQuads)
    for (int64_t index = 1; index < whole + (rest > 0); ++index)
      segments[0].start += std::exchange(segments[index].start, 0);

  if (format.getNumInnerLevels() == 0)
    return;
  const int64_t perBlock = format.levels[0].columns / Length;
  matrix.getScales(0, row).forEachValue([&](int64_t block, float scale) {
    int64_t index = 0;
    do
      segments[block * perBlock + index].scale = flushSubnormal(scale);
    while (++index < perBlock);
  });
}

static void addOffsets(const ScaledMatrix &matrix, int64_t row, float *values) {
  constexpr int64_t step = 16;
  for (int64_t begin = 0; begin < matrix.columns; begin += step) {
    float offset = 1;
    for (size_t index = 0; index < matrix.format->levels.size(); ++index)
      if (const ScaleLevel &level = matrix.format->levels[index];
          level.isOffset)
        offset *= matrix.getScales(index, row)
                      .getValue(begin / level.getBlockColumns(matrix.columns));
    for (int64_t k = begin; k < std::min(begin + step, matrix.columns); ++k)
      values[k] += offset;
  }
}

static void stageFloats(const DotRecipe &recipe, const ScaledMatrix &matrix,
                        int64_t row, float *values) {
  const Format &format = *matrix.format;
  matrix.widenRow(row, values);
  for (size_t level = 0;
       level < format.getNumInnerLevels() && !format.levels[level].isOffset;
       ++level) {
    ScaleRow scales = matrix.getScales(level, row);
    int64_t size = format.levels[level].getBlockColumns(matrix.columns);
    for (int64_t block = 0; block < scales.size(); ++block) {
      float scale = flushSubnormal(scales.getValue(block));
      for (int64_t k = block * size; k < (block + 1) * size; ++k)
        values[k] *= scale;
    }
  }
  if (format.hasOffset())
    addOffsets(matrix, row, values);
  if (format.rounding)
    for (int64_t k = 0; k < matrix.columns; ++k)
      values[k] = float(roundTo(*format.rounding, values[k]));
  std::fill(values + matrix.columns,
            values + roundUp(matrix.columns, recipe.segment), 0.0F);
}

static void stageTotals(const DotRecipe &recipe, int64_t columns,
                        uint8_t *staged) {
  auto *totals =
      reinterpret_cast<float *>(staged + getStagedBytes(recipe, columns));
  const int step = recipe.offsetColumns;
  std::fill_n(totals, divideCeil(columns, step), 0.0F);
  if (recipe.method == Method::Floats) {
    for (int64_t k = 0; k < columns; ++k)
      totals[k / step] += reinterpret_cast<const float *>(staged)[k];
    return;
  }
  withSegmentType(recipe, [&]<typename Type>(Type) {
    for (int64_t index = 0; index * recipe.segment < columns; ++index) {
      const Type &segment = reinterpret_cast<const Type *>(staged)[index];
      int total = std::accumulate(std::begin(segment.values),
                                  std::end(segment.values), 0);
      totals[index * recipe.segment / step] +=
          float(total / recipe.unit) * segment.scale;
    }
  });
}

void cpu::stageRow(const DotRecipe &recipe, const ScaledMatrix &matrix,
                   int64_t row, uint8_t *staged) {
  const Format &format = *matrix.format;
  double factor = 1;
  if (recipe.method == Method::Floats) {
    stageFloats(recipe, matrix, row, reinterpret_cast<float *>(staged));
  } else {
    withSegmentType(recipe, [&]<typename Type>(Type) {
      stageSegments(recipe, matrix, row, reinterpret_cast<Type *>(staged));
    });
    if (recipe.method != Method::Bf16)
      factor = format.getIntegerUnit() * recipe.unit;
  }
  if (recipe.offsetColumns)
    stageTotals(recipe, matrix.columns, staged);
  for (size_t level = format.getNumInnerLevels(); level < format.levels.size();
       ++level)
    factor *= matrix.getScales(level, row).getValue(0);
  auto &facts = *reinterpret_cast<RowFacts *>(
      staged + getFactsStart(recipe, matrix.columns));
  facts.factor = factor;
  facts.range = measureRow(matrix, row);
}
