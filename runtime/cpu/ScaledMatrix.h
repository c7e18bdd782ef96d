//===- ScaledMatrix.h - A view of an unpacked operand ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_SCALEDMATRIX_H
#define SCALELOOM_RUNTIME_CPU_SCALEDMATRIX_H

#include "scaleloom/Layout/Layout.h"
#include "scaleloom/Layout/PanelLayout.h"

#include <bit>
#include <optional>

namespace scaleloom::cpu {

inline float widenBF16(uint32_t code) {
  return std::bit_cast<float>(code << 16);
}

inline float widenF16(uint32_t code) {
  uint32_t magnitude = std::bit_cast<uint32_t>(
      std::bit_cast<float>((code & 0x7FFF) << 13) * 0x1p112F);
  uint32_t notFinite = (code & 0x7C00) == 0x7C00 ? 0x7F800000 : 0;
  return std::bit_cast<float>((code & 0x8000) << 16 | magnitude | notFinite);
}

/// The scales that one row has at one level.
class ScaleRow {
public:
  ScaleRow(ElementType type, uint8_t *matrix, const Layout &layout,
           int64_t rows, int64_t columns, int64_t row);

  int64_t size() const { return columns; }
  /// The codes, if they are side by side; otherwise null.
  const uint8_t *getRun() const { return isRowMajor ? data : nullptr; }
  uint64_t getCode(int64_t block) const {
    return loadCode(data, getOffset(block), bytes);
  }
  void setCode(int64_t block, uint64_t code) const {
    storeCode(data, getOffset(block), bytes, code);
  }
  void setCodes(const uint32_t *codes) const;
  float getValue(int64_t block) const {
    auto code = uint32_t(getCode(block));
    if (table)
      return table[code];
    if (type == ElementType::F32)
      return std::bit_cast<float>(code);
    return type == ElementType::F16 ? widenF16(code) : widenBF16(code);
  }
  /// Calls `body(block, value)` for every block.
  template <typename Body> void forEachValue(Body body) const {
    auto loop = [&, count = columns](auto read) {
      for (int64_t block = 0; block < count; ++block)
        body(block, read(block));
    };
    if (isRowMajor && table)
      loop([codes = data, values = table](int64_t block) {
        return values[codes[block]];
      });
    else if (isRowMajor && type == ElementType::F32)
      loop([codes = data](int64_t block) {
        return std::bit_cast<float>(uint32_t(loadCode(codes, block, 4)));
      });
    else if (isRowMajor && type == ElementType::F16)
      loop([codes = data](int64_t block) {
        return widenF16(uint32_t(loadCode(codes, block, 2)));
      });
    else
      loop([&](int64_t block) { return getValue(block); });
  }

private:
  int64_t getOffset(int64_t block) const {
    return addressing ? addressing->getOffset(Axis::Column, block) : block;
  }

  ElementType type;
  int bytes;
  bool isRowMajor;
  int64_t columns;
  const float *table;
  /// Nothing if the scales are row-major.
  std::optional<Addressing> addressing;
  uint8_t *data;
};

/// A batch of matrices whose codes are row-major. A plain tensor is
/// one whose format has no scales. Rows are numbered across the whole batch.
struct ScaledMatrix {
  const Format *format;
  /// The layout of the first level's scales. The other levels are row-major.
  const Layout *scaleLayout;
  int64_t batch, rows, columns;
  uint8_t *codes;
  std::array<uint8_t *, Format::kMaxLevels> scales = {};
  /// Bytes from one row's codes to the next, if they are not dense.
  int64_t codeStride = 0;
  /// If not 0, each row has its own scales, this many bytes from the next's.
  int64_t scaleStride = 0;

  int64_t getTotalRows() const { return batch * rows; }
  uint8_t *getCodes(int64_t row) const {
    return codes + row * (codeStride
                              ? codeStride
                              : columns * getStorageBytes(format->element));
  }
  ScaleRow getScales(size_t level, int64_t row) const;
  /// The bytes of one level's scales for the whole batch, padding included.
  int64_t getScaleBytes(size_t level) const;

  /// The values of a run of one row's elements.
  void decodeRow(int64_t row, int64_t begin, std::span<double> values) const;
  /// One row's codes less the zero point, with no scale applied.
  void widenRow(int64_t row, float *values) const;

  /// Copies a row's codes and scales to a row of `output`, whose levels have
  /// the same types and block columns.
  void copyRow(int64_t row, const ScaledMatrix &output,
               int64_t outputRow) const;
  void copyScales(int64_t row, const ScaledMatrix &output,
                  int64_t outputRow) const;
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_SCALEDMATRIX_H
