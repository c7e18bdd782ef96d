//===- RecordLayout.h - Packed matrices, as records of fields -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A kernel's weights keep codes, scales and more together. A record layout
// lists them in order, and each field is a small matrix with digits of its own:
//
//   repeat r/4 { repeat c/32 { scales f16 per 32;
//                              codes si4 [c/8%2, r, c%8, c/16] } }
//
//   repeat r/N { ITEMS }   one record for each N rows, or with c/N columns. The
//                          last is padded. Inside, r or c counts from its start
//   NAME TYPE              a field with an entry for each element, row-major.
//                          These may follow:
//     per N, per *         one entry for each N columns, or for each row
//     [DIGITS]             another order than row-major
//     * N, / N             the entries are stored multiplied or divided by N
//   align N, pad N         unused bytes
//
// Entries narrower than a byte fill it from the low bits up.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_RECORDLAYOUT_H
#define SCALELOOM_LAYOUT_RECORDLAYOUT_H

#include "scaleloom/Layout/Format.h"
#include "scaleloom/Layout/Layout.h"

namespace scaleloom {

class RecordLayout {
public:
  struct Field {
    std::string name;
    /// Nothing for `ui2`, the high bits of a code.
    std::optional<ElementType> type;
    /// The columns that share one entry, or ScaleLevel::kAll.
    int64_t columns = 1;
    Layout digits = {};
    /// An entry is stored multiplied by this.
    double factor = 1;

    int getBits() const { return type ? getBitWidth(*type) : 2; }
  };

  /// Where the entries of one field are, in a matrix of one size.
  class Placement {
  public:
    const Field &getField() const { return *field; }

    /// In bits. An entry's address is the sum of its row's, which includes the
    /// field's start, and its column's. `column` counts elements, not entries.
    int64_t getAddress(Axis axis, int64_t index) const;
    int64_t getAddress(int64_t row, int64_t column) const {
      return getAddress(Axis::Row, row) + getAddress(Axis::Column, column);
    }

  private:
    friend class RecordLayout;
    struct Repeat {
      Axis axis;
      int64_t tile, bytes;
    };

    const Field *field = nullptr;
    std::vector<Repeat> repeats;
    int64_t start = 0;
    /// The field's size within the innermost record, in entries.
    int64_t rows = 0, columns = 0;
  };

  /// `text` is a list of items, or a name. Returns nothing, and says why in
  /// `error`, if it is neither.
  static std::optional<RecordLayout> parse(std::string_view text,
                                           std::string &error);
  /// Whether `text` is meant as a RecordLayout, and not as a Layout.
  static bool isRecordText(std::string_view text);

  /// The items, with a name spelled out.
  const std::string &toString() const { return text; }

  /// The size of a packed matrix, or nothing if that is more than 2^50.
  std::optional<int64_t> getBytes(int64_t rows, int64_t columns) const;

  /// Places every field, in order. `getBytes` must accept the shape. The
  /// results point into this layout, which must outlive them.
  std::vector<Placement> place(int64_t rows, int64_t columns) const;

private:
  struct Item {
    enum class Kind : uint8_t { Field, Repeat, Align, Pad } kind;
    Field field = {};
    Axis axis = Axis::Row;
    /// A repeat's tile, or else bytes.
    int64_t size = 0;
    std::vector<Item> items = {};
  };
  class Parser;

  static double measure(std::span<const Item> items, int64_t rows,
                        int64_t columns, std::vector<Placement> *placements);

  std::string text;
  std::vector<Item> items;
};

/// The text of the field that holds one level's scales, without `[DIGITS]`.
std::string spellScalesField(const ScaleLevel &level);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_RECORDLAYOUT_H
