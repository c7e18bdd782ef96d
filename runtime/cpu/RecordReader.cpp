//===- RecordReader.cpp - Weights in any stated record layout -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/RecordReader.h"
#include "support/Error.h"

using namespace scaleloom;

RecordLayout scaleloom::parseRecordLayout(std::string_view text) {
  std::string error;
  std::optional<RecordLayout> layout = RecordLayout::parse(text, error);
  if (!layout)
    fail("invalid layout: ", error);
  return std::move(*layout);
}

int64_t scaleloom::getRecordBytes(const RecordLayout &layout, int64_t rows,
                                  int64_t columns) {
  std::optional<int64_t> bytes = layout.getBytes(rows, columns);
  if (!bytes)
    fail("a matrix of ", rows, " x ", columns,
         " has a negative extent, or takes more than 2^50 bytes");
  return *bytes;
}

RecordReader::Field::Field(RecordLayout::Placement given, int64_t columns)
    : placement(std::move(given)) {
  const int64_t step = placement.getField().columns;
  for (int64_t column = 0; column < columns;
       column += step == ScaleLevel::kAll ? columns : step)
    columnAddresses.push_back(placement.getAddress(Axis::Column, column));
}

template <typename Body>
void RecordReader::Field::forEach(const uint8_t *data, int64_t row,
                                  Body body) const {
  const int bits = placement.getField().getBits();
  const int64_t start = placement.getAddress(Axis::Row, row);
  for (size_t index = 0; index < columnAddresses.size(); ++index) {
    const int64_t address = start + columnAddresses[index];
    // An entry of 6 bits may end in the next byte.
    body(int64_t(index),
         bits < 8 ? (data[address / 8] | data[(address + bits - 1) / 8] << 8) >>
                            address % 8 &
                        ((1U << bits) - 1)
                  : loadCode(data + address / 8, 0, bits / 8));
  }
}

uint64_t RecordReader::Field::unscale(uint64_t code) const {
  const RecordLayout::Field &field = placement.getField();
  return field.factor == 1
             ? code
             : encode(*field.type, decode(*field.type, code) / field.factor);
}

/// Whether `stored` is the signed type whose values are the format's `code -
/// zero`, as si4 is for ui4 with a zero point of 8.
static bool isSignedTwin(std::optional<ElementType> stored,
                         const Format &format) {
  using enum ElementType;
  return (stored == I4 && format.element == U4 && format.zero == 8) ||
         (stored == I8 && format.element == U8 && format.zero == 128);
}

RecordReader::RecordReader(const Format &format, const RecordLayout &layout,
                           int64_t rows, int64_t columns)
    : format(format) {
  getRecordBytes(layout, rows, columns);
  for (RecordLayout::Placement &placement : layout.place(rows, columns)) {
    const std::string &name = placement.getField().name;
    std::optional<Field> *single = name == "codes"       ? &codes
                                   : name == "high_bits" ? &highBits
                                   : name == "bias"      ? &bias
                                                         : nullptr;
    if (single && *single)
      fail("the layout has two fields called '", name, "'");
    if (single)
      single->emplace(std::move(placement), columns);
    else if (name == "scales")
      scales.emplace_back(std::move(placement), columns);
  }

  auto holds = [&](const std::optional<Field> &field,
                   std::optional<ElementType> type) {
    const auto *stated = field ? &field->placement.getField() : nullptr;
    return stated && stated->type == type && stated->columns == 1 &&
           stated->factor == 1;
  };
  const int bits = getBitWidth(format.element);
  ElementType element = format.element;
  if (codes && isSignedTwin(codes->placement.getField().type, format)) {
    element = *codes->placement.getField().type;
    flip = uint64_t(1) << (bits - 1);
  }
  if ((bits == 5 || bits == 6) && highBits
          ? !holds(codes, ElementType::U4) || !holds(highBits, std::nullopt)
          : !holds(codes, element) || highBits)
    fail("the layout does not hold the codes of ", format.toString(),
         ", which are '",
         bits == 5 || bits == 6 ? "codes ui4; high_bits ui2"
                                : "codes " + getSignedName(format.element),
         "'");
  if (scales.size() != format.levels.size())
    fail("the layout has ", scales.size(), " fields of scales, and ",
         format.toString(), " has ", format.levels.size());
  for (size_t index = 0; index < scales.size(); ++index) {
    const RecordLayout::Field &stated = scales[index].placement.getField();
    const ScaleLevel &level = format.levels[index];
    if (stated.type != level.type || stated.columns != level.columns ||
        (stated.factor != 1 && !isFloat(level.type)))
      fail("the layout does not hold the scales of ", format.toString(),
           ", which are '", spellScalesField(level), "'");
  }
  if (bias &&
      (bias->placement.getField().columns != ScaleLevel::kAll ||
       !isFloat(bias->placement.getField().type.value_or(ElementType::U8))))
    fail("a bias is one float for each row, as in 'bias f32 per *'");
}

void RecordReader::readRow(const uint8_t *data, int64_t row,
                           const RowBytes &out) const {
  const int bytes = getStorageBytes(format.element);
  codes->forEach(data, row, [&](int64_t column, uint64_t code) {
    storeCode(out.codes, column, bytes, code ^ flip);
  });
  if (highBits)
    highBits->forEach(data, row, [&](int64_t column, uint64_t code) {
      out.codes[column] |= code << 4;
    });
  for (size_t level = 0; level < scales.size(); ++level)
    scales[level].forEach(data, row, [&](int64_t block, uint64_t code) {
      storeCode(out.scales[level], block,
                getStorageBytes(format.levels[level].type),
                scales[level].unscale(code));
    });
}

float RecordReader::readBias(const uint8_t *data, int64_t row) const {
  const RecordLayout::Field &field = bias->placement.getField();
  double value = 0;
  bias->forEach(data, row, [&](int64_t, uint64_t code) {
    value = decode(*field.type, code) / field.factor;
  });
  return float(value);
}
