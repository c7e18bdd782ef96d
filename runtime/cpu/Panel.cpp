//===- Panel.cpp - Packing weights, and reading them back -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The index arithmetic here is written out for speed. A unit test checks it
// against the digits that PanelLayout states.
//
//===----------------------------------------------------------------------===//

#include "cpu/Panel.h"
#include "cpu/Range.h"

#include <algorithm>

using namespace scaleloom;
using namespace scaleloom::cpu;

static constexpr int64_t kSixBitGroupBytes = kPanelRows * 16 * 6 / 8;

/// Integer and 4-bit codes move in units of four bytes per row.
static bool isInterleavedByWords(ElementType element) {
  return !isFloat(element) || getBitWidth(element) == 4;
}

/// Loads up to eight bytes; those past `available` read as zero.
static uint64_t loadPadded(const uint8_t *source, int64_t available) {
  if (available >= 8)
    return loadCode(source, 0, 8);
  uint64_t bytes = 0;
  std::memcpy(&bytes, source, available);
  return bytes;
}

template <int Bytes>
static void scatter(const uint8_t *row, int64_t count, int lane,
                    uint8_t *field) {
  for (int64_t k = 0; k < count; ++k)
    storeCode(field, k * kPanelRows + lane, Bytes, loadCode(row, k, Bytes));
}

/// Writes one row's codes into `lane` of a panel's codes field. With a code in
/// each byte, `codes | codes >> 28` puts columns 4 to 7 in the high nibbles of
/// columns 0 to 3.
static void packCodes(ElementType element, const uint8_t *row, int64_t columns,
                      int lane, uint8_t *field) {
  if (int bits = getBitWidth(element); bits == 5 || bits == 6) {
    for (int64_t k = 0; k < columns; k += 16, field += kSixBitGroupBytes) {
      uint64_t high = 0;
      for (int half = 0; half < 2 && k + 8 * half < columns; ++half) {
        uint64_t codes =
            loadPadded(row + k + 8 * half, columns - k - 8 * half) &
            0x0101010101010101 * ((1 << bits) - 1);
        uint64_t low = codes & 0x0F0F0F0F0F0F0F0F, top = (codes ^ low) >> 4;
        storeCode(field, half * kPanelRows + lane, 4, low | low >> 28);
        high |= uint64_t(uint32_t(top | top >> 30)) << 4 * half;
      }
      storeCode(field, 2 * kPanelRows + lane, 4, high);
    }
  } else if (bits == 4) {
    // Two words at a time, in whatever vectors the processor has.
    using Pair [[gnu::vector_size(16)]] = uint64_t;
    int64_t k = 0;
    for (; k + 16 <= columns; k += 16) {
      Pair codes;
      std::memcpy(&codes, row + k, sizeof codes);
      codes &= 0x0F0F0F0F0F0F0F0F;
      codes |= codes >> 28;
      storeCode(field, k / 8 * kPanelRows + lane, 4, codes[0]);
      storeCode(field, (k / 8 + 1) * kPanelRows + lane, 4, codes[1]);
    }
    for (; k < columns; k += 8) {
      uint64_t codes = loadPadded(row + k, columns - k) & 0x0F0F0F0F0F0F0F0F;
      storeCode(field, k / 8 * kPanelRows + lane, 4, codes | codes >> 28);
    }
  } else if (isInterleavedByWords(element)) {
    for (int64_t k = 0; k < columns; k += 4)
      storeCode(field, k / 4 * kPanelRows + lane, 4,
                loadPadded(row + k, columns - k));
  } else if (getBitWidth(element) == 8) {
    scatter<1>(row, columns, lane, field);
  } else if (getBitWidth(element) == 16) {
    scatter<2>(row, columns, lane, field);
  } else {
    scatter<4>(row, columns, lane, field);
  }
}

void cpu::packRow(const ScaledMatrix &matrix, const PanelLayout &layout,
                  int64_t row, int lane, uint8_t *panel) {
  const Format &format = *matrix.format;
  ExponentRange range = measureRow(matrix, row);
  uint8_t *exponents = panel + PanelLayout::getExponentsStart();
  exponents[lane] = range.min;
  exponents[kPanelRows + lane] = range.max;

  for (size_t level = 0; level < format.levels.size(); ++level) {
    ScaleRow scales = matrix.getScales(level, row);
    int bytes = getStorageBytes(format.levels[level].type);
    uint8_t *field = panel + layout.getScalesStart(level);
    if (const uint8_t *run = scales.getRun(); run && bytes <= 2)
      (bytes == 1 ? scatter<1> : scatter<2>)(run, scales.size(), lane, field);
    else
      for (int64_t block = 0; block < scales.size(); ++block)
        storeCode(field, block * kPanelRows + lane, bytes,
                  scales.getCode(block));
  }
  packCodes(format.element, matrix.getCodes(row), matrix.columns, lane,
            panel + layout.getCodesStart());
}

void cpu::packPanels(const ScaledMatrix &matrix, uint8_t *packed,
                     ThreadPool &pool) {
  PanelLayout layout(*matrix.format, matrix.rows, matrix.columns);
  int64_t panels = layout.getNumPanels();
  pool.forEach(matrix.batch * panels, [&](int64_t index, int) {
    uint8_t *panel = packed + index * layout.getPanelBytes();
    std::memset(panel, 0, layout.getPanelBytes());
    int64_t first = index % panels * kPanelRows;
    int64_t lanes = std::min<int64_t>(kPanelRows, matrix.rows - first);
    for (int lane = 0; lane < lanes; ++lane)
      packRow(matrix, layout, index / panels * matrix.rows + first + lane, lane,
              panel);
  });
}

double PanelReader::getScale(size_t level, int lane, int64_t block) const {
  ElementType type = format.levels[level].type;
  return decode(type,
                loadCode(data + layout.getScalesStart(level),
                         block * kPanelRows + lane, getStorageBytes(type)));
}

void PanelReader::applyScales(size_t level,
                              std::span<double, kPanelRows> factors) const {
  const uint8_t *scales = data + layout.getScalesStart(level);
  const bool isF32 = format.levels[level].type == ElementType::F32;
  for (int lane = 0; lane < kPanelRows; ++lane)
    factors[lane] *=
        isF32 ? std::bit_cast<float>(uint32_t(loadCode(scales, lane, 4)))
              : getScale(level, lane, 0);
}

static uint64_t readCode(ElementType element, const uint8_t *field, int lane,
                         int64_t k) {
  if (PanelLayout::getCodeBits(element) == 6) {
    const uint8_t *group = field + k / 16 * kSixBitGroupBytes;
    uint64_t high =
        group[(2 * kPanelRows + lane) * 4 + k % 4] >> k / 4 % 4 * 2 & 3;
    return high << 4 | readCode(ElementType::U4, group, lane, k % 16);
  }
  if (getBitWidth(element) == 4)
    return field[(k / 8 * kPanelRows + lane) * 4 + k % 4] >> (k & 4) & 0xF;
  if (isInterleavedByWords(element))
    return field[(k / 4 * kPanelRows + lane) * 4 + k % 4];
  return loadCode(field, k * kPanelRows + lane, getStorageBytes(element));
}

void cpu::unpackRow(const Format &format, const PanelLayout &layout,
                    const uint8_t *panels, int64_t row,
                    const ScaledMatrix &output, int64_t outputRow) {
  const uint8_t *data = panels + row / kPanelRows * layout.getPanelBytes();
  const int lane = int(row % kPanelRows);
  uint8_t *codes = output.getCodes(outputRow);
  const int bytes = getStorageBytes(format.element);
  for (int64_t k = 0; k < output.columns; ++k)
    storeCode(codes, k, bytes,
              readCode(format.element, data + layout.getCodesStart(), lane, k));
  for (size_t level = 0; level < format.levels.size(); ++level) {
    if (output.format->levels[level].isGlobal() && outputRow != 0)
      continue;
    ScaleRow scales = output.getScales(level, outputRow);
    for (int64_t block = 0; block < scales.size(); ++block)
      scales.setCode(block,
                     loadCode(data + layout.getScalesStart(level),
                              block * kPanelRows + lane,
                              getStorageBytes(format.levels[level].type)));
  }
}

void PanelReader::decodeColumn(int64_t k,
                               std::span<double, kPanelRows> values) const {
  size_t levels = format.levels.size();
  std::array<int64_t, Format::kMaxLevels> blocks = {};
  for (size_t level = 0; level < levels; ++level)
    if (format.levels[level].variesAlongK())
      blocks[level] = k / format.levels[level].columns;

  for (int lane = 0; lane < kPanelRows; ++lane) {
    std::array<double, Format::kMaxLevels> scales = {};
    for (size_t level = 0; level < levels; ++level)
      scales[level] = getScale(level, lane, blocks[level]);
    uint64_t code =
        readCode(format.element, data + layout.getCodesStart(), lane, k);
    values[lane] =
        format.getValue(decode(format.element, code), {scales.data(), levels});
  }
}
