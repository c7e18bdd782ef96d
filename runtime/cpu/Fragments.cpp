//===- Fragments.cpp - Packs weights for a GPU's MMAs ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Addresses are computed from the layout's text, the same that `sl-weights
// layout` reads, so the two cannot disagree.
//
//===----------------------------------------------------------------------===//

#include "cpu/Fragments.h"
#include "cpu/RecordReader.h"
#include "scaleloom/Layout/FragmentCodes.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "scaleloom/Layout/RecordLayout.h"

#include <algorithm>
#include <cmath>
#include <cstring>

using namespace scaleloom;
using namespace scaleloom::cpu;

/// Encodes an E4M3 scale's magnitude as E5M3: see `fragments::kScaleBias`.
static uint8_t normalizeScale(float magnitude) {
  if (magnitude == 0 || std::isnan(magnitude))
    return magnitude == 0 ? 0 : 0xFF;
  return uint8_t((std::bit_cast<uint32_t>(magnitude) >> 20) -
                 ((127 - fragments::kScaleBias) << 3));
}

namespace {
/// Packs a matrix, one row at a time.
class FragmentPacker {
public:
  FragmentPacker(const ScaledMatrix &matrix, MmaType mma)
      : matrix(matrix), format(*matrix.format), layout(format, mma),
        records(parseRecordLayout(layout.spell())),
        fields(records.place(matrix.rows, matrix.columns)),
        columnBits(matrix.columns) {
    for (int64_t k = 0; k < matrix.columns; ++k)
      columnBits[k] = fields.front().getAddress(Axis::Column, k);
    for (int64_t k = 0; hasHighBits() && k < matrix.columns; ++k)
      columnHighBits.push_back(fields[1].getAddress(Axis::Column, k));
    for (int slot = 0; slot < 4; ++slot)
      for (int code = 0; code < 16; ++code)
        for (int bit = 0; bit < 4; ++bit)
          nibbles[slot][code] |= (code >> bit & 1)
                                 << (format.element == ElementType::E2M1
                                         ? fragments::kE2M1Bits[slot][bit]
                                         : 4 * slot + bit);
  }

  /// `number` counts rows across the batch. `packed` is the start of that row's
  /// matrix, whose strip must have been zeroed.
  void packRow(int64_t number, uint8_t *packed) const {
    const int64_t row = number % matrix.rows;
    const uint8_t *source = matrix.getCodes(number);
    std::vector<uint8_t> codes(
        source, source + matrix.columns * getStorageBytes(format.element));
    for (size_t level = 0; level < format.levels.size(); ++level)
      packScales(level, matrix.getScales(level, number), row, codes, packed);
    packCodes(row, codes, packed);
    packed[fields.back().getAddress(row, 0) / 8] = isExtreme(number, codes);
  }

  const FragmentLayout &getLayout() const { return layout; }

private:
  bool hasHighBits() const { return layout.getCodeBits() == 6; }

  /// May change `codes`: see `FragmentLayout::hasNormalizedScales`.
  void packScales(size_t level, const ScaleRow &scales, int64_t row,
                  std::span<uint8_t> codes, uint8_t *packed) const {
    const RecordLayout::Placement &field = fields[1 + hasHighBits() + level];
    const int64_t block = format.levels[level].getBlockColumns(matrix.columns),
                  step = level < format.getNumInnerLevels()
                             ? layout.getBlockColumns(level)
                             : matrix.columns,
                  start = field.getAddress(Axis::Row, row);
    for (int64_t k = 0; k < matrix.columns; k += step) {
      uint64_t code = scales.getCode(k / block);
      if (level == 0 && layout.hasNormalizedScales()) {
        const float scale = scales.getValue(k / block);
        code = normalizeScale(std::abs(scale));
        if (scale <= 0)
          for (uint8_t &value : codes.subspan(k, step))
            value = scale == 0 ? 0 : value ^ 8;
      }
      storeCode(packed + (start + field.getAddress(Axis::Column, k)) / 8, 0,
                getStorageBytes(format.levels[level].type), code);
    }
  }

  void packCodes(int64_t row, std::span<const uint8_t> codes,
                 uint8_t *packed) const {
    const int64_t start = fields.front().getAddress(Axis::Row, row);
    const int bits = layout.getCodeBits(),
              mask = (1 << getBitWidth(format.element)) - 1;
    for (int64_t k = 0; k < matrix.columns; ++k) {
      const int64_t bit = start + columnBits[k];
      if (bits < 8)
        storeCode(packed, bit / 16, 2,
                  loadCode(packed, bit / 16, 2) |
                      nibbles[bit / 4 % 4][codes[k] & 0xF]);
      else if (bits == 8)
        packed[bit / 8] = codes[k] & mask;
      else
        std::memcpy(packed + bit / 8, &codes[2 * k], 2);
    }
    if (!hasHighBits())
      return;
    const int64_t highStart = fields[1].getAddress(Axis::Row, row);
    for (int64_t k = 0; k < matrix.columns; ++k) {
      const int64_t bit = highStart + columnHighBits[k];
      packed[bit / 8] |= (codes[k] >> 4 & 3) << bit % 8;
    }
  }

  /// Whether kernels must sum the row on their slow path: see FragmentLayout.h.
  bool isExtreme(int64_t number, std::span<const uint8_t> codes) const {
    if (!isFloat(format.element) || layout.getCodeBits() > 8)
      return false;
    const int magnitude = (1 << (getBitWidth(format.element) - 1)) - 1;
    auto findLargest = [&](std::span<const uint8_t> some) {
      uint8_t largest = 0;
      for (uint8_t code : some)
        largest = std::max<uint8_t>(largest, code & magnitude);
      return largest;
    };
    const ElementInfo &info = getInfo(format.element);
    if (findLargest(codes) > info.maxCode ||
        (info.hasNaNForNegativeZero() &&
         std::ranges::count(codes, info.nanCode)))
      return true;
    if (layout.getScaling() != FragmentScaling::Folded ||
        layout.hasNormalizedScales())
      return false;
    const ScaleRow scales = matrix.getScales(0, number);
    const int64_t size = format.levels[0].columns;
    for (int64_t block = 0; block < scales.size(); ++block)
      if (const uint64_t scale = scales.getCode(block);
          scale > fragments::kMaxFoldedScale ||
          (scale < fragments::kMinFoldedScale &&
           findLargest(codes.subspan(block * size, size)) != 0))
        return true;
    return false;
  }

  const ScaledMatrix &matrix;
  const Format &format;
  const FragmentLayout layout;
  const RecordLayout records;
  /// The codes, any high bits, each level's scales, and the flags.
  const std::vector<RecordLayout::Placement> fields;
  std::vector<int64_t> columnBits, columnHighBits;
  /// Four 4-bit codes share 16 bits. These are the bits that each code sets in
  /// each of the four slots.
  uint16_t nibbles[4][16] = {};
};
} // namespace

void cpu::packFragments(const ScaledMatrix &matrix, MmaType mma,
                        uint8_t *packed, ThreadPool &pool) {
  constexpr int64_t height = FragmentLayout::kRows;
  const FragmentPacker packer(matrix, mma);
  const int64_t strips = divideCeil(matrix.rows, height),
                stripBytes = packer.getLayout().getStripBytes(matrix.columns);
  pool.forEach(matrix.batch * strips, [&](int64_t task, int) {
    std::memset(packed + task * stripBytes, 0, stripBytes);
    const int64_t index = task / strips, first = task % strips * height;
    for (int64_t row = first; row < std::min(first + height, matrix.rows);
         ++row)
      packer.packRow(index * matrix.rows + row,
                     packed + index * strips * stripBytes);
  });
}
