//===- PanelLayout.h - The packed form of a CPU weight --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A matrix is cut into panels of 16 rows, so that a row is a vector lane. A
// panel is a record of these fields, each a small matrix with its own digits:
//
//   exponents   c, r%16                      two i8 per row: ExponentRange
//   scales      c, r%16                      one field per level, in its type
//   codes       c/8, r%16, c%4, c/4%2        4-bit codes
//               c/4, r%16, c%4               8-bit integers
//               c, r%16                      wider floats
//   bias        r%16                         f32, if there is one
//
// Codes of 5 and 6 bits take 6. Each 16 columns are their low four bits as
// above, and then their high two in the order r%16, c%4, c/4%4.
//
// Scales that rows share are repeated for each row. Codes start on a cache
// line and are padded to 32 columns. All padding is zero bytes.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_PANELLAYOUT_H
#define SCALELOOM_LAYOUT_PANELLAYOUT_H

#include "scaleloom/Layout/Format.h"
#include "scaleloom/Layout/Layout.h"

#include <array>

namespace scaleloom {

/// Bounds on the binary exponents of one row's nonzero values. They tell a
/// kernel whether f32 has the range for a dot with that row.
struct ExponentRange {
  /// Marks a row that must be summed in f64, whatever the other operand is.
  static constexpr ExponentRange getExtreme() { return {-128, 127}; }

  int8_t min = 0;
  int8_t max = 0;
};

/// Where each field of a packed matrix is. Never allocates.
class PanelLayout {
public:
  static constexpr int64_t kRows = 16;
  static constexpr int64_t kColumnMultiple = 32;
  static constexpr int64_t kAlignment = 64;

  PanelLayout(const Format &format, int64_t rows, int64_t columns,
              bool hasBias = false);

  /// The same layout as the text of a RecordLayout.
  static std::string spell(const Format &format, bool hasBias = false);

  int64_t getNumPanels() const { return numPanels; }
  int64_t getPanelBytes() const { return panelBytes; }
  int64_t getBytes() const { return numPanels * panelBytes; }

  /// Where each field starts, in bytes from the start of its panel.
  static constexpr int64_t getExponentsStart() { return 0; }
  int64_t getScalesStart(size_t level) const { return scalesStart[level]; }
  int64_t getCodesStart() const { return codesStart; }
  int64_t getBiasStart() const { return biasStart; }

  static int getCodeBits(ElementType element) {
    return element == ElementType::U5 ? 6 : getBitWidth(element);
  }

  /// The digits of the codes field, or of its low four bits.
  static Layout getCodeOrder(ElementType element);

  /// Addresses in bits from the start of the matrix.
  int64_t getCodeAddress(int64_t row, int64_t column) const;
  int64_t getHighBitsAddress(int64_t row, int64_t column) const;
  int64_t getScaleAddress(size_t level, int64_t row, int64_t block) const;

private:
  ElementType element;
  int64_t paddedColumns;
  int64_t numPanels;
  std::array<ElementType, Format::kMaxLevels> scaleTypes = {};
  std::array<int64_t, Format::kMaxLevels> scalesStart = {};
  int64_t codesStart, biasStart;
  int64_t panelBytes;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_PANELLAYOUT_H
