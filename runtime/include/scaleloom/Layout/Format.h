//===- Format.h - What the codes of a scaled tensor mean ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A format says nothing of where bytes are stored; that is a layout's job.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LAYOUT_FORMAT_H
#define SCALELOOM_LAYOUT_FORMAT_H

#include "scaleloom/Layout/ElementType.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace scaleloom {

constexpr int64_t divideCeil(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t roundUp(int64_t value, int64_t multiple) {
  return divideCeil(value, multiple) * multiple;
}

/// One scale for each block of `rows` x `columns` elements of a matrix.
struct ScaleLevel {
  /// A block extent that spans its whole axis, written `*`.
  static constexpr int64_t kAll = 0;

  ElementType type;
  int64_t rows;
  int64_t columns;
  /// Whether the level is a factor of the offset that is added to each element,
  /// and not a scale of the codes. Such levels come last.
  bool isOffset = false;

  /// A global level is one scalar, shared by every matrix of a batch.
  bool isGlobal() const { return rows == kAll && columns == kAll; }
  bool variesAlongK() const { return columns != kAll; }

  int64_t getScaleRows(int64_t matrixRows) const {
    return rows == kAll ? 1 : divideCeil(matrixRows, rows);
  }
  int64_t getScaleColumns(int64_t matrixColumns) const {
    return columns == kAll ? 1 : matrixColumns / columns;
  }
  int64_t getBlockColumns(int64_t matrixColumns) const {
    return columns == kAll ? matrixColumns : columns;
  }

  bool operator==(const ScaleLevel &) const = default;
};

/// The closed range of a format's codes, read as integers.
struct IntegerRange {
  int64_t min;
  int64_t max;

  int64_t getMagnitude() const { return -min > max ? -min : max; }
};

/// An element is worth `(code - zero)` times its scale at every level, plus the
/// product of the offset levels if there are any.
struct Format {
  static constexpr int64_t kSuperBlockColumns = 256;
  static constexpr size_t kMaxLevels = 4;

  ElementType element;
  std::vector<ScaleLevel> levels = {};
  int32_t zero = 0;
  /// Without this the product is exact. With it, the levels are multiplied in
  /// one by one in f32 and the result is rounded to this type, as in a graph
  /// that dequantizes to f16 or bf16.
  std::optional<ElementType> rounding = std::nullopt;

  /// Reads what `toString` writes. Returns nothing, and says why in `error`,
  /// unless that is a valid format.
  static std::optional<Format> parse(std::string_view text, std::string &error);

  /// Why this is no valid format, or nothing if it is one.
  std::optional<std::string> findFault() const;

  /// The value of one element, given its decoded code and scales.
  double getValue(double code, std::span<const double> scales) const;

  /// The range of `(code - zero) / getIntegerUnit()`, if that is always an
  /// integer. That includes IQ4, and E2M1, whose unit is one half.
  std::optional<IntegerRange> getIntegerRange() const;
  double getIntegerUnit() const {
    return element == ElementType::E2M1 ? 0.5 : 1;
  }

  bool variesAlongK() const;

  /// GGUF's K-quants: codes narrower than a byte, a byte of scale for each 16
  /// or 32, and an f16 for each super-block. They may have an offset too.
  bool hasSuperBlocks() const;
  bool hasOffset() const { return !levels.empty() && levels.back().isOffset; }

  /// How many of the first levels a kernel applies as it goes along K. The rest
  /// multiply the finished sum.
  size_t getNumInnerLevels() const;

  /// The format in which each row has its own copy of any scales that rows
  /// share. Global scales stay shared.
  Format perRow() const;

  /// The format's name, or else what stands inside `#sl.format<>`.
  std::string toString() const;
  /// Whether this is more than plain f16, bf16 or f32.
  bool isQuantized() const {
    return getBitWidth(element) <= 8 || !levels.empty();
  }

  /// The bytes of a matrix with packed codes and no padding, as in a file.
  int64_t getStoredBytes(int64_t rows, int64_t columns) const;

  bool operator==(const Format &) const = default;
};

/// What stands inside `#sl.format<>`, written the long way.
std::string spell(const Format &format);

/// Whether a sum of `k` products of codes always fits an i32.
bool sumFitsInt32(const Format &lhs, const Format &rhs, int64_t k);

struct NamedFormat {
  std::string_view name;
  Format format;
};

std::span<const NamedFormat> getNamedFormats();
std::optional<Format> lookupFormat(std::string_view name);

} // namespace scaleloom

#endif // SCALELOOM_LAYOUT_FORMAT_H
