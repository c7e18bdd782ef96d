//===- Layout.cpp - A matrix layout as a list of index digits -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Layout.h"
#include "scaleloom/Layout/Format.h"

#include <algorithm>
#include <charconv>

using namespace scaleloom;

/// Keeps every product of digits far from overflow.
static constexpr int64_t kMaxTileExtent = 1 << 30;

Layout Layout::getSwizzled128x4() {
  Layout layout;
  layout.digits = {{Axis::Row, 128},
                   {Axis::Column, 4},
                   {Axis::Row, 1, 32},
                   {Axis::Row, 32, 4},
                   {Axis::Column, 1, 4}};
  return layout;
}

Layout Layout::getSwizzled32x8() {
  Layout layout;
  layout.digits = {{Axis::Row, 32},      {Axis::Column, 8},
                   {Axis::Column, 1, 4}, {Axis::Row, 1, 16},
                   {Axis::Column, 4, 2}, {Axis::Row, 16, 2}};
  return layout;
}

static bool coversAxis(std::vector<Digit> digits, Axis axis) {
  std::erase_if(digits, [&](const Digit &digit) { return digit.axis != axis; });
  std::ranges::sort(digits, {}, &Digit::divisor);
  int64_t covered = 1;
  for (const Digit &digit : digits) {
    if (digit.divisor != covered)
      return false;
    covered *= digit.modulus;
  }
  // The product is 0 only if the slowest digit has no modulus, as it must.
  return covered == Digit::kNoModulus;
}

std::optional<Layout> Layout::get(std::span<const Digit> digits,
                                  std::string &error) {
  Layout layout;
  layout.digits.clear();
  for (const Digit &digit : digits) {
    if (digit.divisor < 1 || digit.modulus < 0 ||
        std::max(digit.divisor, digit.modulus) > kMaxTileExtent) {
      error =
          "divisors and moduli run from 1 to " + std::to_string(kMaxTileExtent);
      return std::nullopt;
    }
    if (digit.modulus == 1)
      continue;
    // Neighbours such as r/32%4, r%32 are the single digit r%128.
    Digit *last = layout.digits.empty() ? nullptr : &layout.digits.back();
    if (last && last->axis == digit.axis &&
        last->modulus != Digit::kNoModulus && last->modulus <= kMaxTileExtent &&
        last->divisor == digit.divisor * digit.modulus)
      *last = {digit.axis, digit.divisor, last->modulus * digit.modulus};
    else
      layout.digits.push_back(digit);
  }
  if (layout.digits.size() > kMaxDigits) {
    error = "a layout has at most " + std::to_string(kMaxDigits) + " digits";
    return std::nullopt;
  }
  for (Axis axis : {Axis::Row, Axis::Column}) {
    if (coversAxis(layout.digits, axis))
      continue;
    std::string name = axis == Axis::Row ? "r" : "c";
    error = "the digits of '" + name + "' must cover it exactly once, as '" +
            name + "/128, " + name + "/32%4, " + name + "%32' do";
    return std::nullopt;
  }
  return layout;
}

/// Reads `r`, `r/8`, `r%8` or `r/8%4`.
static std::optional<Digit> parseDigit(std::string_view text) {
  if (!text.starts_with('r') && !text.starts_with('c'))
    return std::nullopt;
  Digit digit{text.front() == 'r' ? Axis::Row : Axis::Column};
  text.remove_prefix(1);
  auto parseOperand = [&](char op, int64_t &value) {
    if (!text.starts_with(op))
      return true;
    auto [end, status] =
        std::from_chars(text.data() + 1, text.data() + text.size(), value);
    text.remove_prefix(end - text.data());
    return status == std::errc() && value > 0;
  };
  if (parseOperand('/', digit.divisor) && parseOperand('%', digit.modulus) &&
      text.empty())
    return digit;
  return std::nullopt;
}

std::optional<Layout> Layout::parse(std::string_view text, std::string &error) {
  if (text == "row_major")
    return Layout();
  if (text == "swizzled_128x4" || text == "scale_vec_1x")
    return getSwizzled128x4();
  if (text == "swizzled_32x8")
    return getSwizzled32x8();

  std::string compact(text);
  std::erase(compact, ' ');
  std::vector<Digit> digits;
  for (size_t begin = 0; begin <= compact.size();) {
    size_t end = std::min(compact.find(',', begin), compact.size());
    std::string item = compact.substr(begin, end - begin);
    std::optional<Digit> digit = parseDigit(item);
    if (!digit) {
      error = "unknown layout '" + item +
              "'; write row_major, swizzled_128x4, swizzled_32x8, or digits "
              "such as \"r/8, c, r%8\"";
      return std::nullopt;
    }
    digits.push_back(*digit);
    begin = end + 1;
  }
  return get(digits, error);
}

std::optional<std::string_view> Layout::getName() const {
  if (isRowMajor())
    return "row_major";
  if (*this == getSwizzled128x4())
    return "swizzled_128x4";
  if (*this == getSwizzled32x8())
    return "swizzled_32x8";
  return std::nullopt;
}

std::string Layout::toString() const {
  std::string text;
  for (const Digit &digit : digits) {
    text += text.empty() ? "" : ", ";
    text += digit.axis == Axis::Row ? 'r' : 'c';
    if (digit.divisor != 1)
      text += "/" + std::to_string(digit.divisor);
    if (digit.modulus != Digit::kNoModulus)
      text += "%" + std::to_string(digit.modulus);
  }
  return text;
}

bool Layout::isRowMajor() const {
  return digits.size() == 2 && digits.front().axis == Axis::Row;
}

int64_t Layout::getPaddedExtent(Axis axis, int64_t extent) const {
  auto tiles = std::ranges::find_if(digits, [&](const Digit &digit) {
    return digit.axis == axis && digit.modulus == Digit::kNoModulus;
  });
  return roundUp(extent, tiles->divisor);
}

int64_t Layout::getSize(int64_t rows, int64_t columns) const {
  return getPaddedExtent(Axis::Row, rows) *
         getPaddedExtent(Axis::Column, columns);
}

Addressing::Addressing(const Layout &layout, int64_t rows, int64_t columns)
    : digits(layout.getDigits()), strides() {
  int64_t stride = 1;
  for (size_t index = digits.size(); index-- > 0;) {
    const Digit &digit = digits[index];
    strides[index] = stride;
    int64_t extent = digit.axis == Axis::Row ? rows : columns;
    stride *= digit.modulus != Digit::kNoModulus
                  ? digit.modulus
                  : divideCeil(extent, digit.divisor);
  }
}

int64_t Addressing::getOffset(Axis axis, int64_t index) const {
  int64_t offset = 0;
  for (size_t position = 0; position < digits.size(); ++position) {
    const Digit &digit = digits[position];
    if (digit.axis != axis)
      continue;
    int64_t value = index / digit.divisor;
    if (digit.modulus != Digit::kNoModulus)
      value %= digit.modulus;
    offset += value * strides[position];
  }
  return offset;
}
