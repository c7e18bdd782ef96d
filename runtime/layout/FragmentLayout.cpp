//===- FragmentLayout.cpp - Weights as MMA operands -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/FragmentLayout.h"

using namespace scaleloom;

std::string_view scaleloom::getName(MmaType mma) {
  return mma == MmaType::I8 ? "i8" : "bf16";
}

FragmentLayout::FragmentLayout(const Format &format, MmaType mma)
    : format(format), mma(mma),
      recordBytes(kRows * kColumns * getCodeBits() / 8) {
  for (size_t level = 0; level < format.levels.size(); ++level) {
    const bool isInner = level < format.getNumInnerLevels();
    int64_t &end = isInner ? recordBytes : trailerBytes;
    scalesStart[level] = end;
    end += kRows * getStorageBytes(format.levels[level].type) *
           (isInner ? kColumns / getBlockColumns(level) : 1);
  }
  trailerBytes += kRows;
}

/// Whether each code, less the zero point, is a signed byte.
static bool holdsSignedBytes(const Format &format) {
  const std::optional<IntegerRange> range = format.getIntegerRange();
  return range && !isFloat(format.element) && !format.rounding &&
         getBitWidth(format.element) <= 8 && range->min >= INT8_MIN &&
         range->max <= INT8_MAX;
}

static bool hasBlocksThatFitRecords(const Format &format) {
  for (const ScaleLevel &level : format.levels)
    if (level.columns % FragmentLayout::kColumns != 0 &&
        (level.columns % 16 != 0 ||
         FragmentLayout::kColumns % level.columns != 0))
      return false;
  return true;
}

std::optional<std::string> FragmentLayout::findFault(const Format &format,
                                                     MmaType mma) {
  using enum ElementType;
  if (!hasBlocksThatFitRecords(format))
    return "a block has neither 16, 32 or 64 elements nor a multiple of 128";
  if (mma == MmaType::I8 && !holdsSignedBytes(format))
    return "the weights' codes are not signed bytes";
  const int bits = getBitWidth(format.element);
  if (format.element == E8M0 || bits < 4 ||
      (bits > 8 && format.element != BF16) ||
      (isTable(format.element) && !format.rounding &&
       !holdsAllValuesOf(BF16, format.element)))
    return "bf16 does not hold the weights' codes";
  if (format.rounding.value_or(BF16) != BF16)
    return "the weights are rounded to a type other than bf16";
  const bool isUnsigned =
      getInfo(format.element).kind == ElementInfo::Kind::Unsigned;
  if (format.zero < 0 || format.zero >= (isUnsigned ? 1 << bits : 1))
    return "the weights' zero point is not one of their unsigned codes";
  return std::nullopt;
}

MmaType FragmentLayout::chooseMma(const Format &lhs, const Format &rhs) {
  const bool isLeftReady = lhs.element == ElementType::I8 && lhs.zero == 0 &&
                           !lhs.rounding && !lhs.hasOffset() &&
                           lhs.getNumInnerLevels() <= 1 &&
                           hasBlocksThatFitRecords(lhs);
  return isLeftReady && holdsSignedBytes(rhs) ? MmaType::I8 : MmaType::BF16;
}

int FragmentLayout::getCodeBits() const {
  return getDeviceBits(format.element);
}

/// From the slowest, the digits select a tile of 16 rows, a 16-byte load, a
/// group of four lanes, a lane of that group, and then a code within the load.
Layout FragmentLayout::getCodeOrder() const {
  const int bits = getCodeBits();
  const char *digits =
      mma == MmaType::I8
          ? (bits == 4 ? "r/16, c/64, r%8, c/4%4, c/16%4, c%4, r/8%2"
                       : "r/16, c/32, r%8, c/4%4, c/16%2, r/8%2, c%4")
      : bits < 8  ? "r/16, c/64, r%8, c/2%4, c/16%4, c%2, c/8%2, r/8%2"
      : bits == 8 ? "r/16, c/32, r%8, c/2%4, c/8%4, c%2, r/8%2"
                  : "r/16, c/16, r%8, c/2%4, c/8%2, r/8%2, c%2";
  std::string error;
  return Layout::parse(digits, error).value_or(Layout());
}

int64_t FragmentLayout::getBlockColumns(size_t level) const {
  return std::min(format.levels[level].getBlockColumns(kColumns), kColumns);
}

bool FragmentLayout::hasNormalizedScales() const {
  return format.element == ElementType::E2M1 && !format.rounding &&
         format.getNumInnerLevels() == 1 && !format.hasOffset() &&
         format.levels[0].type == ElementType::E4M3;
}

FragmentScaling FragmentLayout::getScaling() const {
  if (format.rounding)
    return FragmentScaling::Rounded;
  if (format.getNumInnerLevels() == 0)
    return FragmentScaling::None;
  const bool hasExponents =
      isFloat(format.element) && !isTable(format.element) &&
      getCodeBits() <= 8 && format.getNumInnerLevels() == 1 &&
      !format.hasOffset() && format.levels[0].type == ElementType::E8M0;
  return hasExponents || hasNormalizedScales() ? FragmentScaling::Folded
                                               : FragmentScaling::PerBlock;
}

std::string FragmentLayout::spell() const {
  const bool isWidened = getCodeBits() != getBitWidth(format.element);
  const bool isSplit = getCodeBits() == 6;
  std::string record = "codes " +
                       (isWidened ? "ui8"
                        : isSplit ? "ui4"
                                  : getSignedName(format.element)) +
                       " [" + getCodeOrder().toString() + "]",
              trailer;
  if (isSplit)
    record += "; high_bits ui2 [r/16, r%8, c/2%4, c/32, c%2, c/8%4, r/8%2]";
  for (size_t level = 0; level < format.levels.size(); ++level) {
    const std::string field =
        level == 0 && hasNormalizedScales()
            ? "; scales ui8 per "
            : "; scales " + getSignedName(format.levels[level].type) + " per ";
    if (level < format.getNumInnerLevels())
      record += field + std::to_string(getBlockColumns(level)) +
                " [r/16, r%8, c, r/8%2]";
    else
      trailer += field + "*";
  }
  return "repeat r/32 { repeat c/128 { " + record + " }" + trailer +
         "; is_extreme ui8 per * }";
}
