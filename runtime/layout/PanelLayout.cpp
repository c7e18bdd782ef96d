//===- PanelLayout.cpp - The packed form of a CPU weight ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/PanelLayout.h"
#include "scaleloom/Layout/RecordLayout.h"

using namespace scaleloom;

PanelLayout::PanelLayout(const Format &format, int64_t rows, int64_t columns,
                         bool hasBias)
    : element(format.element), paddedColumns(roundUp(columns, kColumnMultiple)),
      numPanels(divideCeil(rows, kRows)) {
  int64_t end = kRows * sizeof(ExponentRange);
  for (size_t index = 0; index < format.levels.size(); ++index) {
    const ScaleLevel &level = format.levels[index];
    scaleTypes[index] = level.type;
    scalesStart[index] = end;
    end += kRows * level.getScaleColumns(columns) * getStorageBytes(level.type);
  }
  codesStart = roundUp(end, kAlignment);
  biasStart = codesStart + kRows * paddedColumns * getCodeBits(element) / 8;
  panelBytes = biasStart + (hasBias ? kRows * int64_t(sizeof(float)) : 0);
}

std::string PanelLayout::spell(const Format &format, bool hasBias) {
  std::string text = "repeat r/16 { min_exponent si8 per *; max_exponent si8 "
                     "per *; ";
  for (const ScaleLevel &level : format.levels)
    text +=
        spellScalesField(level) + (level.variesAlongK() ? " [c, r]; " : "; ");
  const std::string codes = "codes " + getSignedName(format.element);
  const int bits = getCodeBits(format.element);
  text += "align 64; repeat c/32 { ";
  text += bits == 6 ? "repeat c/16 { codes ui4 [c/8, r, c%4, c/4%2]; high_bits "
                      "ui2 [r, c%4, c/4] }"
          : bits == 4               ? codes + " [c/8, r, c%4, c/4%2]"
          : isFloat(format.element) ? codes + " [c, r]"
                                    : codes + " [c/4, r, c%4]";
  return text + (hasBias ? " }; bias f32 per * }" : " } }");
}

Layout PanelLayout::getCodeOrder(ElementType element) {
  const char *digits = getBitWidth(element) < 8 ? "r/16, c/8, r%16, c%4, c/4%2"
                       : isFloat(element)       ? "r/16, c, r%16"
                                                : "r/16, c/4, r%16, c%4";
  std::string error;
  return Layout::parse(digits, error).value_or(Layout());
}

int64_t PanelLayout::getCodeAddress(int64_t row, int64_t column) const {
  Layout order = getCodeOrder(element);
  int64_t offset =
      Addressing(order, kRows, paddedColumns).getOffset(row % kRows, column);
  int64_t bits = getCodeBits(element) == 6
                     ? offset * 4 + column / 16 * kRows * 16 * 2
                     : offset * getBitWidth(element);
  return (row / kRows * panelBytes + codesStart) * 8 + bits;
}

int64_t PanelLayout::getHighBitsAddress(int64_t row, int64_t column) const {
  int64_t group = getCodeAddress(row / kRows * kRows, column / 16 * 16);
  return group + kRows * 16 * 4 +
         ((row % kRows * 4 + column % 4) * 4 + column / 4 % 4) * 2;
}

int64_t PanelLayout::getScaleAddress(size_t level, int64_t row,
                                     int64_t block) const {
  return (row / kRows * panelBytes + scalesStart[level]) * 8 +
         (block * kRows + row % kRows) * getBitWidth(scaleTypes[level]);
}
