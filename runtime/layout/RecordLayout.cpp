//===- RecordLayout.cpp - Packed matrices, as records of fields -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/RecordLayout.h"
#include "layout/Scanner.h"

#include <bit>
#include <cmath>
#include <cstdio>

using namespace scaleloom;

/// Sizes are summed as doubles, which cannot overflow and are exact below this.
static constexpr double kMaxBytes = 0x1p50;
static constexpr int kMaxDepth = 8;

/// The items that one of KleidiAI's layout names stands for. In a name, `4x8`
/// means panels of 4 rows, which are interleaved 8 bytes at a time.
static std::optional<std::string> expandName(const std::string &name) {
  unsigned rows = 0, run = 0;
  auto matches = [&](const std::string &prefix, const std::string &suffix) {
    // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion)
    return std::sscanf(name.c_str(), (prefix + "%3ux%2u").c_str(), &rows,
                       &run) == 2 &&
           name == prefix + std::to_string(rows) + "x" + std::to_string(run) +
                       suffix &&
           std::has_single_bit(run) && run <= 16;
  };
  auto inPanels = [&](const std::string &items) {
    return "repeat r/" + std::to_string(rows) + " { " + items + " }";
  };
  auto getNibbles = [&] {
    const std::string bytes = std::to_string(run);
    return "codes si4 [c/32, c/" + bytes + "%" + std::to_string(16 / run) +
           ", r, c%" + bytes + ", c/16%2]";
  };
  if (matches("qsi4cxp", ""))
    return inPanels(getNibbles() + "; sums si32 per * * 16; scales f32 per * / "
                                   "16; bias f32 per *");
  if (matches("qsi4c32p", ""))
    return inPanels("repeat c/32 { " + getNibbles() +
                    "; scales bf16 per 32 }; sums f32 per *; bias f32 per *");
  if (matches("qsi4c32p", "scalef16"))
    return inPanels("repeat c/32 { scales f16 per 32; " + getNibbles() + " }");
  if (matches("f32p", "biasf32") && run == 1)
    return inPanels("bias f32 per *; codes f32 [c, r]");
  return std::nullopt;
}

class RecordLayout::Parser : public Scanner {
public:
  using Scanner::Scanner;

  /// The tiles of the enclosing repeats; 0 where there is none.
  using Tiles = std::array<int64_t, 2>;

  std::vector<Item> readItems(Tiles tiles, int depth) {
    std::vector<Item> items;
    do {
      if (consume("repeat"))
        items.push_back(readRepeat(tiles, depth));
      else if (consume("align"))
        items.push_back({.kind = Item::Kind::Align, .size = readNumber()});
      else if (consume("pad"))
        items.push_back({.kind = Item::Kind::Pad, .size = readNumber(0)});
      else
        items.push_back({Item::Kind::Field, readField(tiles)});
    } while (consume(";"));
    return items;
  }

private:
  void checkDivides(int64_t inner, int64_t outer) {
    if (outer % inner != 0)
      fail(std::to_string(inner) + " does not divide the " +
           std::to_string(outer) + " of the repeat around it");
  }

  Item readRepeat(Tiles tiles, int depth) {
    Item item = {Item::Kind::Repeat};
    if (consume("c"))
      item.axis = Axis::Column;
    else if (!consume("r"))
      expected("'r' or 'c'");
    expect("/");
    item.size = readNumber();
    checkDivides(item.size, tiles[int(item.axis)]);
    tiles[int(item.axis)] = item.size;
    expect("{");
    if (depth == kMaxDepth)
      fail("repeats nest at most " + std::to_string(kMaxDepth) + " deep");
    else
      item.items = readItems(tiles, depth + 1);
    expect("}");
    return item;
  }

  Field readField(Tiles tiles) {
    Field field = {std::string(readWord()), std::nullopt};
    if (!consume("ui2"))
      field.type = readType();
    const int64_t tile = tiles[int(Axis::Column)];
    if (consume("per"))
      field.columns = consume("*") ? tile : readNumber();
    if (field.columns != ScaleLevel::kAll)
      checkDivides(field.columns, tile);
    if (consume("[")) {
      std::string problem;
      if (std::optional<Layout> digits = Layout::parse(readUntil(']'), problem))
        field.digits = *digits;
      else
        fail(problem);
    }
    if (consume("*"))
      field.factor = double(readNumber());
    else if (consume("/"))
      field.factor = 1 / double(readNumber());
    return field;
  }
};

bool RecordLayout::isRecordText(std::string_view text) {
  return text.find("codes") != std::string_view::npos ||
         expandName(std::string(text));
}

std::optional<RecordLayout> RecordLayout::parse(std::string_view text,
                                                std::string &error) {
  RecordLayout layout;
  layout.text = expandName(std::string(text)).value_or(std::string(text));
  Parser parser(layout.text);
  if (layout.text.find(' ') == std::string::npos)
    parser.fail("unknown layout '" + layout.text +
                "'; state its fields, or use a name such as qsi4cxp8x8, "
                "qsi4c32p4x8, qsi4c32p4x8scalef16 or f32p8x1biasf32");
  layout.items = parser.readItems({}, 0);
  if (!parser.isAtEnd())
    parser.expected("';'");
  error = parser.getError();
  return error.empty() ? std::optional(std::move(layout)) : std::nullopt;
}

double RecordLayout::measure(std::span<const Item> items, int64_t rows,
                             int64_t columns,
                             std::vector<Placement> *placements) {
  double end = 0;
  for (const Item &item : items) {
    const auto size = double(item.size);
    if (item.kind == Item::Kind::Align) {
      end = std::ceil(end / size) * size;
    } else if (item.kind == Item::Kind::Pad) {
      end += size;
    } else if (item.kind == Item::Kind::Field) {
      const Field &field = item.field;
      const int64_t entries = field.columns == ScaleLevel::kAll
                                  ? 1
                                  : divideCeil(columns, field.columns);
      if (placements) {
        Placement &placement = placements->emplace_back();
        placement.field = &field;
        placement.start = int64_t(end);
        placement.rows = rows;
        placement.columns = entries;
      }
      end += std::ceil(
          double(field.digits.getPaddedExtent(Axis::Row, rows)) *
          double(field.digits.getPaddedExtent(Axis::Column, entries)) *
          field.getBits() / 8);
    } else {
      const bool isRows = item.axis == Axis::Row;
      const size_t first = placements ? placements->size() : 0;
      const double bytes = measure(item.items, isRows ? item.size : rows,
                                   isRows ? columns : item.size, placements);
      for (size_t at = first; placements && at < placements->size(); ++at) {
        Placement &inner = (*placements)[at];
        inner.start += int64_t(end);
        inner.repeats.insert(inner.repeats.begin(),
                             {item.axis, item.size, int64_t(bytes)});
      }
      end += bytes * double(divideCeil(isRows ? rows : columns, item.size));
      if (bytes > kMaxBytes)
        return bytes;
    }
  }
  return end;
}

std::optional<int64_t> RecordLayout::getBytes(int64_t rows,
                                              int64_t columns) const {
  if (std::min(rows, columns) < 0 ||
      double(std::max(rows, columns)) > kMaxBytes)
    return std::nullopt;
  const double bytes = measure(items, rows, columns, nullptr);
  return bytes <= kMaxBytes ? std::optional(int64_t(bytes)) : std::nullopt;
}

std::vector<RecordLayout::Placement>
RecordLayout::place(int64_t rows, int64_t columns) const {
  std::vector<Placement> placements;
  measure(items, rows, columns, &placements);
  return placements;
}

int64_t RecordLayout::Placement::getAddress(Axis axis, int64_t index) const {
  int64_t bytes = axis == Axis::Row ? start : 0;
  for (const Repeat &repeat : repeats)
    if (repeat.axis == axis) {
      bytes += index / repeat.tile * repeat.bytes;
      index %= repeat.tile;
    }
  if (axis == Axis::Column)
    index = field->columns == ScaleLevel::kAll ? 0 : index / field->columns;
  return bytes * 8 +
         Addressing(field->digits, rows, columns).getOffset(axis, index) *
             field->getBits();
}

std::string scaleloom::spellScalesField(const ScaleLevel &level) {
  return "scales " + getSignedName(level.type) + " per " +
         (level.variesAlongK() ? std::to_string(level.columns) : "*");
}
