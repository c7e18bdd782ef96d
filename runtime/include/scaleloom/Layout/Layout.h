//===- Layout.h - A matrix layout as a list of index digits ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Split the row index r and the column index c into digits, then put the
// digits in some order, slowest first. Read as one mixed-radix number, they
// are the offset of element (r, c):
//
//   row_major        r, c
//   swizzled_128x4   r/128, c/4, r%32, r/32%4, c%4
//   swizzled_32x8    r/32, c/8, c%4, r%16, c/4%2, r/16%2
//
// Each axis has one digit with no modulus, which counts whole tiles. The axis
// is padded to a multiple of that digit's divisor.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_LAYOUT_H
#define SCALELOOM_LAYOUT_LAYOUT_H

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace scaleloom {

enum class Axis : uint8_t { Row, Column };

/// `index / divisor % modulus`, for the index along `axis`.
struct Digit {
  static constexpr int64_t kNoModulus = 0;

  Axis axis;
  int64_t divisor = 1;
  int64_t modulus = kNoModulus;

  bool operator==(const Digit &) const = default;
};

/// Names are aliases: two layouts are equal if their digits are.
class Layout {
public:
  static constexpr size_t kMaxDigits = 12;

  /// Row-major.
  Layout() : digits{{Axis::Row}, {Axis::Column}} {}
  static Layout getSwizzled128x4();
  /// What AMD's gfx950 reads: PyTorch's SWIZZLE_32_8.
  static Layout getSwizzled32x8();

  /// Both return nothing, and say why in `error`, unless the digits number
  /// every element exactly once. `text` is a name or a list of digits.
  static std::optional<Layout> get(std::span<const Digit> digits,
                                   std::string &error);
  static std::optional<Layout> parse(std::string_view text, std::string &error);

  std::span<const Digit> getDigits() const { return digits; }
  std::optional<std::string_view> getName() const;
  /// The digits, as `parse` reads them.
  std::string toString() const;

  bool isRowMajor() const;
  int64_t getPaddedExtent(Axis axis, int64_t extent) const;
  /// The number of elements that a matrix occupies, padding included.
  int64_t getSize(int64_t rows, int64_t columns) const;

  bool operator==(const Layout &) const = default;

private:
  std::vector<Digit> digits;
};

/// A layout's strides for one matrix size. Never allocates.
class Addressing {
public:
  Addressing(const Layout &layout, int64_t rows, int64_t columns);

  /// In elements. An element's offset is the sum of its row's and its column's.
  int64_t getOffset(Axis axis, int64_t index) const;
  int64_t getOffset(int64_t row, int64_t column) const {
    return getOffset(Axis::Row, row) + getOffset(Axis::Column, column);
  }

private:
  std::span<const Digit> digits;
  std::array<int64_t, Layout::kMaxDigits> strides;
};

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_LAYOUT_H
