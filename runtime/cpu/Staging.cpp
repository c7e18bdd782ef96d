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

using namespace scaleloom;
using namespace scaleloom::cpu;

/// Calls `body` with a value of the Segment type that `recipe` uses.
template <typename Body>
static auto withSegmentType(const DotRecipe &recipe, Body body) {
  using enum DotKernel;
  if (recipe.kernel == Int4)
    return recipe.segment == 32 ? body(Segment<Int4, 32>())
                                : body(Segment<Int4, 16>());
  return recipe.segment == 32 ? body(Segment<Int8, 32>())
                              : body(Segment<Int8, 16>());
}

int64_t cpu::getStagedBytes(const DotRecipe &recipe, int64_t columns) {
  int64_t segmentBytes =
      recipe.kernel == DotKernel::Fma
          ? recipe.segment * sizeof(float)
          : withSegmentType(recipe, [](auto type) { return sizeof type; });
  return divideCeil(columns, recipe.segment) * segmentBytes;
}

int64_t cpu::getTotalsBytes(const DotRecipe &recipe, int64_t columns) {
  return recipe.offsetColumns ? divideCeil(columns, recipe.offsetColumns) *
                                    int64_t(sizeof(float))
                              : 0;
}

/// In an ordinary row only a block of zeros has a subnormal scale, and
/// multiplying by one is very slow.
static float flushSubnormal(float scale) {
  return std::abs(scale) < 0x1p-126F ? 0 : scale;
}

template <DotKernel Kernel, int Length>
static void fillSegment(const int16_t (&values)[Length],
                        const DotRecipe &recipe,
                        Segment<Kernel, Length> &segment) {
  if constexpr (Kernel == DotKernel::Int4) {
    int16_t sums[4] = {};
    for (int k = 0; k < Length; k += 4)
      for (int j = 0; j < 4; ++j)
        sums[j] = int16_t(sums[j] + values[k + j]);
    for (int k = 0; k < Length; ++k)
      segment.values[k] = int8_t(values[k]);
    int even = -recipe.codeOffset * (sums[0] + sums[1]),
        odd = -recipe.codeOffset * (sums[2] + sums[3]);
    int bias = recipe.codeBits == 6;
    segment.start = recipe.sumsByteQuads
                        ? even + odd
                        : uint16_t(even - bias) | uint32_t(odd - bias) << 16;
  } else {
    for (int k = 0; k < Length; k += 4)
      for (int j = 0; j < 4; ++j)
        segment.values[k + j] = values[k + j / 2 + j % 2 * 2];
  }
}

template <DotKernel Kernel, int Length>
static void stageIntegers(const DotRecipe &recipe, const ScaledMatrix &matrix,
                          int64_t row, Segment<Kernel, Length> *segments) {
  const Format &format = *matrix.format;
  const bool isNibbles = getBitWidth(format.element) == 4;
  const std::array<int8_t, 16> nibbleValues = getNibbleValues(format);
  // Makes a signed byte unsigned, so that one subtraction serves both.
  const int flip = format.element == ElementType::I8 ? 0x80 : 0;
  const int zero = format.zero + flip;
  const int mask = (1 << getBitWidth(format.element)) - 1;

  const uint8_t *codes = matrix.getCodes(row);
  const int64_t count = divideCeil(matrix.columns, Length);
  for (int64_t index = 0; index < count; ++index, codes += Length) {
    int64_t valid = matrix.columns - index * Length;
    uint8_t padded[Length] = {};
    if (valid >= Length)
      std::memcpy(padded, codes, Length);
    else
      std::memcpy(padded, codes, valid);

    int16_t values[Length];
    if (isNibbles)
      for (int k = 0; k < Length; ++k)
        values[k] = nibbleValues[padded[k] & 0xF]; // NOLINT(*-char-misuse)
    else
      for (int k = 0; k < Length; ++k)
        values[k] = int16_t(((padded[k] & mask) ^ flip) - zero);
    if (valid < Length)
      std::fill(values + valid, values + Length, 0);
    fillSegment(values, recipe, segments[index]);
    segments[index].scale = 1;
  }

  if (format.getNumInnerLevels() == 0)
    return;
  ScaleRow scales = matrix.getScales(0, row);
  int64_t perBlock = format.levels[0].columns / Length;
  for (int64_t block = 0; block < scales.size(); ++block) {
    float scale = flushSubnormal(scales.getValue(block));
    for (int64_t index = 0; index < perBlock; ++index)
      segments[block * perBlock + index].scale = scale;
  }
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
  if (recipe.kernel == DotKernel::Fma) {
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

RowFacts cpu::stageRow(const DotRecipe &recipe, const ScaledMatrix &matrix,
                       int64_t row, uint8_t *staged) {
  const Format &format = *matrix.format;
  double factor = 1;
  if (recipe.kernel == DotKernel::Fma) {
    stageFloats(recipe, matrix, row, reinterpret_cast<float *>(staged));
  } else {
    withSegmentType(recipe, [&]<typename Type>(Type) {
      stageIntegers(recipe, matrix, row, reinterpret_cast<Type *>(staged));
    });
    factor = format.getIntegerUnit() * recipe.unit;
  }
  if (recipe.offsetColumns)
    stageTotals(recipe, matrix.columns, staged);
  for (size_t level = format.getNumInnerLevels(); level < format.levels.size();
       ++level)
    factor *= matrix.getScales(level, row).getValue(0);
  return {factor, measureRow(matrix, row)};
}
