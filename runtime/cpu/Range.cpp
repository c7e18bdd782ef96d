//===- Range.cpp - Whether f32 has the range for a dot --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Range.h"

#include <algorithm>
#include <cmath>

using namespace scaleloom;
using namespace scaleloom::cpu;

namespace {
/// Like ExponentRange, but wide enough for sums that overflow an i8.
struct Bounds {
  int min = 0;
  int max = 0;

  Bounds operator+(Bounds other) const {
    return {min + other.min, max + other.max};
  }
  bool isOrdinary() const {
    return min >= -kMaxOrdinaryExponent && max <= kMaxOrdinaryExponent;
  }
};
} // namespace

static constexpr Bounds kNotFinite = {-1000, 1000};

static Bounds getBounds(float smallest, float largest) {
  if (!std::isfinite(largest))
    return kNotFinite;
  return largest == 0 ? Bounds()
                      : Bounds{std::ilogb(smallest), std::ilogb(largest) + 1};
}

/// The code of the largest magnitude. Without their signs, float codes order as
/// their values do, and NaN is the largest.
template <typename Code>
static Code findLargestCode(const uint8_t *codes, int64_t count) {
  Code largest = 0;
  for (int64_t k = 0; k < count; ++k)
    largest = std::max<Code>(largest, loadCode(codes, k, sizeof(Code)) &
                                          std::numeric_limits<Code>::max());
  return largest;
}

static Bounds measureCodes(const ScaledMatrix &matrix, int64_t row) {
  ElementType element = matrix.format->element;
  const ElementInfo &info = getInfo(element);
  const uint8_t *codes = matrix.getCodes(row);
  if (info.bits > 8) {
    // Whatever is far below the largest element may underflow harmlessly.
    auto largest = float(
        decode(element, info.bits == 16
                            ? findLargestCode<int16_t>(codes, matrix.columns)
                            : findLargestCode<int32_t>(codes, matrix.columns)));
    return getBounds(largest, largest);
  }
  if (info.nanCode &&
      uint64_t(findLargestCode<int8_t>(codes, matrix.columns)) > info.maxCode)
    return kNotFinite;
  if (info.hasNaNForNegativeZero() &&
      std::memchr(codes, int(info.nanCode), matrix.columns))
    return kNotFinite;
  return {getTiniestExponent(element), info.maxExponent + 1};
}

static bool isZeroBlock(const ScaledMatrix &matrix, int64_t row,
                        int64_t block) {
  const Format &format = *matrix.format;
  int64_t size = format.levels[0].getBlockColumns(matrix.columns);
  const uint8_t *codes = matrix.getCodes(row);
  int bytes = getStorageBytes(format.element);
  for (int64_t k = block * size; k < (block + 1) * size; ++k)
    if (decode(format.element, loadCode(codes, k, bytes)) != format.zero)
      return false;
  return true;
}

/// The smallest magnitude but zero, and the largest, of a run of codes that
/// order as their values do. This vectorises, where decoding each does not.
template <typename Code>
static std::array<Code, 2> findExtremeCodes(const ScaleRow &scales, Code mask) {
  const uint8_t *codes = scales.getRun();
  Code belowSmallest = std::numeric_limits<Code>::max(), largest = 0;
  for (int64_t block = 0, count = scales.size(); block < count; ++block) {
    const Code magnitude = loadCode(codes, block, sizeof(Code)) & mask;
    belowSmallest = std::min(belowSmallest, Code(magnitude - 1));
    largest = std::max(largest, magnitude);
  }
  return {Code(belowSmallest + 1), largest};
}

static Bounds measureScales(const ScaledMatrix &matrix, size_t level,
                            int64_t row) {
  const ScaleRow scales = matrix.getScales(level, row);
  // Magnitudes order as their bits do, and NaN is the largest. Subtracting one
  // wraps zero to the top, so that the minimum skips it.
  uint32_t belowSmallest = UINT32_MAX, largest = 0;
  auto take = [&](int64_t, float scale) {
    const uint32_t magnitude = std::bit_cast<uint32_t>(scale) & INT32_MAX;
    belowSmallest = std::min(belowSmallest, magnitude - 1);
    largest = std::max(largest, magnitude);
  };
  const ElementType type = matrix.format->levels[level].type;
  if (scales.getRun() && type == ElementType::F16)
    for (uint16_t code : findExtremeCodes<uint16_t>(scales, 0x7FFF))
      take(0, widenF16(code));
  else if (scales.getRun() && type == ElementType::U8)
    for (uint8_t code : findExtremeCodes<uint8_t>(scales, 0xFF))
      take(0, code);
  else
    scales.forEachValue(take);

  // MX quantizers give a block of zeros the smallest scale there is. Ignore
  // such scales, or any row with a zero block would be summed in f64.
  constexpr float tiny = 0x1p-60F;
  if (level == 0 && belowSmallest < std::bit_cast<uint32_t>(tiny) - 1) {
    belowSmallest = UINT32_MAX;
    largest = 0;
    scales.forEachValue([&](int64_t block, float scale) {
      if (!(std::abs(scale) < tiny && isZeroBlock(matrix, row, block)))
        take(block, scale);
    });
  }
  return getBounds(std::bit_cast<float>(belowSmallest + 1),
                   std::bit_cast<float>(largest));
}

ExponentRange cpu::measureRow(const ScaledMatrix &matrix, int64_t row) {
  Bounds bounds = measureCodes(matrix, row);
  const Format &format = *matrix.format;
  // The kernels multiply the levels together before they apply them.
  Bounds offset, allScales;
  for (size_t level = 0; level < format.getNumInnerLevels(); ++level) {
    const bool isOffset = format.levels[level].isOffset;
    Bounds &product = isOffset ? offset : bounds;
    Bounds scales = measureScales(matrix, level, row);
    if (!isOffset)
      allScales = allScales + scales;
    if (!product.isOrdinary() || !scales.isOrdinary() ||
        !allScales.isOrdinary())
      return ExponentRange::getExtreme();
    product = product + scales;
  }
  if (format.hasOffset())
    bounds = {std::min(bounds.min, offset.min),
              std::max(bounds.max, offset.max) + 1};
  if (!bounds.isOrdinary())
    return ExponentRange::getExtreme();
  return {int8_t(bounds.min), int8_t(bounds.max)};
}
