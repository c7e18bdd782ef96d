//===- FragmentReader.h - One element of fragments --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For gathers and slow sums. The MMA kernels read whole registers instead.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_FRAGMENTREADER_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_FRAGMENTREADER_H

#include "Elements.h"
#include "scaleloom/Layout/FragmentCodes.h"

namespace scaleloom::gpu {

/// Where a level's scale is among a record's, for a row of the strip and one of
/// the record's `blocks` blocks.
inline uint32_t locateRecordScale(uint32_t row, uint32_t block,
                                  uint32_t blocks) {
  return ((row / 16 * 8 + row % 8) * blocks + block) * 2 + row / 8 % 2;
}

/// The columns of a record that share a scale of an inner level.
inline int getRecordBlock(const MatrixConfig::Level &level) {
  return level.columns ? min(level.columns, kRecordColumns) : kRecordColumns;
}

/// Where the high two bits of FP6 codes start in a record, after the low four.
inline constexpr uint32_t kHighBitsStart = kStripRows * kRecordColumns / 2;

/// Reads one row of a matrix in the FragmentLayout.
class FragmentReader {
public:
  /// `strip` counts through the batch, and `row` within the strip.
  FragmentReader(const MatrixConfig &format, uint8_t *data, uint64_t columns,
                 uint64_t strip, uint32_t row)
      : format(format), row(row),
        recordsBytes(divideCeil(columns, kRecordColumns) *
                     format.fragments.recordBytes),
        start(data + strip * (recordsBytes + format.fragments.trailerBytes)) {}

  /// The record of the strip that has column `k`.
  uint8_t *getRecord(uint64_t k) const {
    return start + k / kRecordColumns * format.fragments.recordBytes;
  }

  /// Its position among the codes of that record.
  uint32_t locateCode(uint64_t k) const {
    uint32_t index = 0;
    SL_UNROLL
    for (int at = 0; at < format.numDigits; ++at) {
      const MatrixConfig::Digit &digit = format.digits[at];
      const auto size =
          uint32_t(digit.modulus ? digit.modulus
                                 : (digit.isRow ? kStripRows : kRecordColumns) /
                                       digit.divisor);
      index = index * size + (digit.isRow ? row : uint32_t(k)) /
                                 uint32_t(digit.divisor) % size;
    }
    return index;
  }

  uint32_t getCode(uint64_t k) const {
    const uint32_t index = locateCode(k);
    if (format.fragments.codeBits == 6)
      return (getRecord(k)[index / 2] >> index % 2 * 4 & 0xF) | getHighBits(k)
                                                                    << 4;
    if (!format.element.is(ElementType::E2M1))
      return uint32_t(loadCode(getRecord(k), format.element, index));
    const uint32_t four =
        reinterpret_cast<const uint16_t *>(getRecord(k))[index / 4];
    uint32_t all = 0;
    SL_UNROLL
    for (int bit = 0; bit < 16; ++bit)
      all |= (four >> fragments::kE2M1Bits[bit / 4][bit % 4] & 1) << bit;
    return all >> index % 4 * 4 & 0xF;
  }

  uint32_t getScaleCode(int level, uint64_t k) const {
    const Element &element = format.levels[level].element;
    const int first = format.fragments.scalesStart[level];
    if (level >= format.numInnerLevels)
      return uint32_t(loadCode(getTrailer() + first, element, row));
    const int block = getRecordBlock(format.levels[level]);
    const auto code =
        uint32_t(loadCode(getRecord(k) + first, element,
                          locateRecordScale(row, k % kRecordColumns / block,
                                            kRecordColumns / block)));
    if (!format.fragments.hasNormalizedScales || code == 0)
      return code;
    return code == 0xFF
               ? element.nanCode
               : encode(element,
                        toFloat((code + ((127 - fragments::kScaleBias) << 3))
                                << 20));
  }

  uint8_t &getExtremeFlag() const {
    return getTrailer()[format.fragments.trailerBytes - kStripRows + row];
  }

private:
  /// The high two bits of an FP6 code. Their layout has the digits `r/16, r%8,
  /// c/2%4, c/32, c%2, c/8%4, r/8%2`.
  uint32_t getHighBits(uint64_t k) const {
    const auto c = uint32_t(k % kRecordColumns);
    const uint32_t lane = (row / 16 * 8 + row % 8) * 4 + c / 2 % 4,
                   index =
                       (((lane * 4 + c / 32) * 2 + c % 2) * 4 + c / 8 % 4) * 2 +
                       row / 8 % 2;
    return getRecord(k)[kHighBitsStart + index / 4] >> index % 4 * 2 & 3;
  }

  uint8_t *getTrailer() const { return start + recordsBytes; }

  const MatrixConfig &format;
  const uint32_t row;
  const uint64_t recordsBytes;
  uint8_t *const start;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_FRAGMENTREADER_H
