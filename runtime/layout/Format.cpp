//===- Format.cpp - What the codes of a scaled tensor mean ----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Format.h"
#include "layout/Scanner.h"
#include "support/Spelling.h"

#include <algorithm>
#include <limits>

using namespace scaleloom;
using enum ElementType;

static bool isOneOf(ElementType type, std::initializer_list<ElementType> set) {
  return std::ranges::find(set, type) != set.end();
}

std::optional<std::string> Format::findFault() const {
  auto quoted = [](ElementType type) {
    return "'" + std::string(getName(type)) + "'";
  };
  if (isFloat(element) ? isOneOf(element, {E8M0, F64})
                       : !isOneOf(element, {I4, U4, U5, U6, I8, U8}))
    return quoted(element) +
           " cannot be a code; use si4, ui4, ui5, ui6, si8, ui8, "
           "nf4, or a signed float of 4 to 32 bits";
  if (zero != 0 && isFloat(element))
    return "only integer codes have a zero point; remove 'zero'";
  if (zero < getLowest(element) || zero > getMax(element))
    return "the zero point " + std::to_string(zero) + " is no " +
           quoted(element) + " code; use one from " +
           std::to_string(int(getLowest(element))) + " to " +
           std::to_string(int(getMax(element)));
  if (levels.size() > kMaxLevels)
    return "a format has at most " + std::to_string(kMaxLevels) +
           " scale levels; multiply some of them together";
  for (const ScaleLevel &level : levels) {
    if (!isOneOf(level.type, {E8M0, E4M3, E5M2, F16, BF16, F32, I8, U8}))
      return quoted(level.type) +
             " cannot be a scale; use f8E8M0FNU, "
             "f8E4M3FN, f8E5M2, f16, bf16, f32, si8 or ui8";
    if (level.rows < 0 || level.columns < 0)
      return "a block extent is positive, or '*' for the whole axis";
  }
  if (!std::ranges::is_sorted(levels, {}, &ScaleLevel::isOffset) ||
      (hasOffset() && levels.front().isOffset))
    return "an offset goes with scales; write 'scales' first";
  if (rounding && !isOneOf(*rounding, {F16, BF16}))
    return "values are rounded to f16 or bf16, not " + quoted(*rounding) +
           "; remove 'round' for exact values";
  return std::nullopt;
}

double Format::getValue(double code, std::span<const double> scales) const {
  double value = code - zero, offset = 1;
  for (size_t level = 0; level < scales.size(); ++level) {
    double &product = levels[level].isOffset ? offset : value;
    product *= scales[level];
    if (rounding)
      product = roundTo(F32, product);
  }
  if (hasOffset())
    value += offset;
  return rounding ? roundTo(*rounding, roundTo(F32, value)) : value;
}

size_t Format::getNumInnerLevels() const {
  size_t count = levels.size();
  while (count > 0 && !rounding && !hasOffset() &&
         !levels[count - 1].variesAlongK())
    --count;
  return count;
}

Format Format::perRow() const {
  Format format = *this;
  for (ScaleLevel &level : format.levels)
    level.rows = level.isGlobal() ? level.rows : 1;
  return format;
}

std::string Format::toString() const {
  for (const NamedFormat &named : getNamedFormats())
    if (named.format == *this)
      return std::string(named.name);
  return spell(*this);
}

std::string scaleloom::spell(const Format &format) {
  auto spellExtent = [](int64_t extent) {
    return extent == ScaleLevel::kAll ? "*" : std::to_string(extent);
  };
  std::string text = getSignedName(format.element);
  if (format.zero != 0)
    text += ", zero = " + std::to_string(format.zero);
  for (bool isOffset : {false, true}) {
    std::string list;
    for (const ScaleLevel &level : format.levels)
      if (level.isOffset == isOffset)
        list += (list.empty() ? "" : ", ") + getSignedName(level.type) +
                " per [" + spellExtent(level.rows) + ", " +
                spellExtent(level.columns) + "]";
    if (!list.empty())
      text += (isOffset ? ", offset = [" : ", scales = [") + list + "]";
  }
  return format.rounding ? text + ", round = " + getSignedName(*format.rounding)
                         : text;
}

static void readLevels(Scanner &scanner, bool isOffset, Format &format) {
  auto readExtent = [&] {
    return scanner.consume("*") ? ScaleLevel::kAll : scanner.readNumber();
  };
  scanner.expect("[");
  do {
    ScaleLevel level = {scanner.readType(), 0, 0, isOffset};
    scanner.expect("per");
    scanner.expect("[");
    level.rows = readExtent();
    scanner.expect(",");
    level.columns = readExtent();
    scanner.expect("]");
    format.levels.push_back(level);
  } while (scanner.consume(","));
  scanner.expect("]");
}

std::optional<Format> Format::parse(std::string_view text, std::string &error) {
  if (std::optional<Format> named = lookupFormat(text))
    return named;
  Scanner scanner(text);
  Format format = {scanner.readType()};
  if (!scanner.getError().empty()) {
    error = "unknown format '" + std::string(text) + "'; the formats are ";
    std::vector<std::string> names;
    for (const NamedFormat &named : getNamedFormats())
      error += names.emplace_back(named.name) + ", ";
    error += "or a type with its scales" + suggest(text, names);
    return std::nullopt;
  }
  while (scanner.consume(",")) {
    std::string_view key = scanner.readWord();
    scanner.expect("=");
    if (key == "zero")
      format.zero = int32_t(scanner.readNumber(-Scanner::kMaxNumber));
    else if (key == "round")
      format.rounding = scanner.readType();
    else if (key == "scales" || key == "offset")
      readLevels(scanner, key == "offset", format);
    else
      scanner.fail("expected 'zero', 'scales', 'offset' or 'round', not '" +
                   std::string(key) + "'");
  }
  if (!scanner.isAtEnd())
    scanner.expected("','");
  error = scanner.getError().empty() ? format.findFault().value_or("")
                                     : scanner.getError();
  return error.empty() ? std::optional(std::move(format)) : std::nullopt;
}

std::optional<IntegerRange> Format::getIntegerRange() const {
  if (rounding || (isFloat(element) && !isOneOf(element, {E2M1, IQ4})))
    return std::nullopt;
  return IntegerRange{int64_t((getLowest(element) - zero) / getIntegerUnit()),
                      int64_t((getMax(element) - zero) / getIntegerUnit())};
}

bool Format::variesAlongK() const {
  return std::ranges::any_of(levels, &ScaleLevel::variesAlongK);
}

int64_t Format::getStoredBytes(int64_t rows, int64_t columns) const {
  int64_t bytes = divideCeil(rows * columns * getBitWidth(element), 8);
  for (const ScaleLevel &level : levels)
    bytes += level.getScaleRows(rows) * level.getScaleColumns(columns) *
             getStorageBytes(level.type);
  return bytes;
}

bool scaleloom::sumFitsInt32(const Format &lhs, const Format &rhs, int64_t k) {
  std::optional<IntegerRange> a = lhs.getIntegerRange();
  std::optional<IntegerRange> b = rhs.getIntegerRange();
  return a && b &&
         k <= std::numeric_limits<int32_t>::max() /
                  (a->getMagnitude() * b->getMagnitude());
}

bool Format::hasSuperBlocks() const {
  if (std::ranges::count(levels, false, &ScaleLevel::isOffset) != 2 ||
      getBitWidth(element) >= 8 || rounding)
    return false;
  const ScaleLevel &fine = levels[0], &coarse = levels[1];
  return (fine.type == U8 || fine.type == I8) &&
         (fine.columns == 16 || fine.columns == 32) && !coarse.isOffset &&
         coarse.type == F16 && coarse.columns == kSuperBlockColumns;
}

std::span<const NamedFormat> scaleloom::getNamedFormats() {
  constexpr int64_t all = ScaleLevel::kAll;
  constexpr ScaleLevel ggmlOffset = {F16, 1, 32, true};
  static const std::vector<ScaleLevel> superBlocks = {
      {U8, 1, 32}, {F16, 1, 256}, {U8, 1, 32, true}, {F16, 1, 256, true}};
  static const std::vector<NamedFormat> formats = {
      {"nvfp4", {E2M1, {{E4M3, 1, 16}, {F32, all, all}}}},
      {"nvfp4_no_global", {E2M1, {{E4M3, 1, 16}}}},
      {"mxfp4", {E2M1, {{E8M0, 1, 32}}}},
      {"mxfp6_e2m3", {E2M3, {{E8M0, 1, 32}}}},
      {"mxfp6_e3m2", {E3M2, {{E8M0, 1, 32}}}},
      {"mxfp8", {E4M3, {{E8M0, 1, 32}}}},
      {"mxfp8_e5m2", {E5M2, {{E8M0, 1, 32}}}},
      {"q4_0", {U4, {{F16, 1, 32}}, 8}},
      {"q8_0", {I8, {{F16, 1, 32}}}},
      {"q4_1", {U4, {{F16, 1, 32}, ggmlOffset}}},
      {"q5_0", {U5, {{F16, 1, 32}}, 16}},
      {"q5_1", {U5, {{F16, 1, 32}, ggmlOffset}}},
      {"q4_k", {U4, superBlocks}},
      {"q5_k", {U5, superBlocks}},
      {"q6_k", {U6, {{I8, 1, 16}, {F16, 1, 256}}, 32}},
      {"fp8_128x128", {E4M3, {{F32, 128, 128}}}},
      {"int8_channel", {I8, {{F32, 1, all}}}},
      {"int4_g32", {I4, {{F16, 1, 32}}}},
      {"int4_g128", {I4, {{F16, 1, 128}}}},
      {"nf4_g64", {NF4, {{F32, 1, 64}}}},
      {"iq4_nl", {IQ4, {{F16, 1, 32}}}},
      {"iq4_xs", {IQ4, {{I8, 1, 32}, {F16, 1, 256}}}},
      {"q2_k",
       {U4,
        {{U8, 1, 16}, {F16, 1, 256}, {U8, 1, 16, true}, {F16, 1, 256, true}}}},
      {"q3_k", {U4, {{I8, 1, 16}, {F16, 1, 256}}, 4}},
  };
  return formats;
}

std::optional<Format> scaleloom::lookupFormat(std::string_view name) {
  for (const NamedFormat &named : getNamedFormats())
    if (named.name == name)
      return named.format;
  return std::nullopt;
}
