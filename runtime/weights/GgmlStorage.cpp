//===- GgmlStorage.cpp - ggml's blocks, which hold their own scales -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/GgmlStorage.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;

/// Byte `j` holds element `j` low, and element `j + Count` high.
template <int Count>
static void splitNibbles(const uint8_t *bytes, uint8_t *codes) {
  std::array<uint8_t, Count> copy;
  std::copy_n(bytes, Count, copy.begin());
  for (int j = 0; j < Count; ++j) {
    codes[j] = copy[j] & 0xF;
    codes[j + Count] = copy[j] >> 4;
  }
}

/// For each of 32 codes, eight at a time: `code |= (byte >> from & mask) <<
/// to`.
static void addHighBits(const uint8_t *bytes, int from, uint64_t mask, int to,
                        uint8_t *codes) {
  for (int word = 0; word < 4; ++word) {
    const uint64_t bits =
        loadCode(bytes, word, 8) >> from & mask * 0x0101010101010101;
    storeCode(codes, word, 8, loadCode(codes, word, 8) | bits << to);
  }
}

static void copyF16(const uint8_t *from, uint8_t *scales, int64_t index) {
  std::copy_n(from, 2, scales + 2 * index);
}

/// Q4_0, Q4_1, Q5_0, Q5_1 and IQ4_NL: a scale, any offset, any fifth bits, and
/// nibbles.
template <int Bits, bool HasOffset>
static void unpackSimple(const uint8_t *block, int64_t index,
                         const RowBytes &out) {
  copyF16(block, out.scales[0], index);
  if (HasOffset)
    copyF16(block + 2, out.scales[1], index);
  block += HasOffset ? 4 : 2;
  uint8_t *codes = out.codes + index * 32;
  splitNibbles<16>(block + (Bits == 5 ? 4 : 0), codes);
  if (Bits == 5)
    for (uint64_t fifth = loadCode(block, 0, 4), j = 0; j < 32; ++j)
      codes[j] |= (fifth >> j & 1) << 4;
}

static void unpackQ8(const uint8_t *block, int64_t index, const RowBytes &out) {
  copyF16(block, out.scales[0], index);
  std::copy_n(block + 2, 32, out.codes + index * 32);
}

static void unpackMxfp4(const uint8_t *block, int64_t index,
                        const RowBytes &out) {
  out.scales[0][index] = block[0];
  splitNibbles<16>(block + 1, out.codes + index * 32);
}

static void unpackNvfp4(const uint8_t *block, int64_t index,
                        const RowBytes &out) {
  std::copy_n(block, 4, out.scales[0] + index * 4);
  for (int group = 0; group < 4; ++group)
    splitNibbles<8>(block + 4 + 8 * group, out.codes + index * 64 + 16 * group);
}

/// Q4_K and Q5_K subtract their minimum, so its f16 factor changes sign.
template <int Bits>
static void unpackK(const uint8_t *block, int64_t index, const RowBytes &out) {
  copyF16(block, out.scales[1], index);
  storeCode(out.scales[3], index, 2, loadCode(block, 1, 2) ^ 0x8000);
  const uint8_t *packed = block + 4, *fifth = block + 16;
  uint8_t *scales = out.scales[0] + index * 8,
          *minima = out.scales[2] + index * 8;
  for (int g = 0; g < 4; ++g) {
    scales[g] = packed[g] & 63;
    minima[g] = packed[g + 4] & 63;
    scales[g + 4] = (packed[g + 8] & 0xF) | packed[g] >> 6 << 4;
    minima[g + 4] = packed[g + 8] >> 4 | packed[g + 4] >> 6 << 4;
  }
  uint8_t *codes = out.codes + index * 256;
  for (int pair = 0; pair < 4; ++pair)
    splitNibbles<32>(block + (Bits == 5 ? 48 : 16) + 32 * pair,
                     codes + 64 * pair);
  for (int g = 0; Bits == 5 && g < 8; ++g)
    addHighBits(fifth, g, 1, 4, codes + 32 * g);
}

static void unpackQ6K(const uint8_t *block, int64_t index,
                      const RowBytes &out) {
  for (int half = 0; half < 2; ++half) {
    uint8_t *codes = out.codes + index * 256 + half * 128;
    splitNibbles<64>(block + 64 * half, codes);
    for (int g = 0; g < 4; ++g)
      addHighBits(block + 128 + 32 * half, 2 * g, 3, 4, codes + 32 * g);
  }
  std::copy_n(block + 192, 16, out.scales[0] + index * 16);
  copyF16(block + 208, out.scales[1], index);
}

/// The low two bits of 256 codes. Each 32 bytes hold four runs of 32.
static void splitBitPairs(const uint8_t *bytes, uint8_t *codes) {
  std::fill_n(codes, 256, 0);
  for (int run = 0; run < 8; ++run)
    addHighBits(bytes + run / 4 * 32, run % 4 * 2, 3, 0, codes + 32 * run);
}

/// Q2_K also subtracts its minimum, so that factor changes sign.
static void unpackQ2K(const uint8_t *block, int64_t index,
                      const RowBytes &out) {
  for (int g = 0; g < 16; ++g) {
    out.scales[0][index * 16 + g] = block[g] & 0xF;
    out.scales[2][index * 16 + g] = block[g] >> 4;
  }
  splitBitPairs(block + 16, out.codes + index * 256);
  copyF16(block + 80, out.scales[1], index);
  storeCode(out.scales[3], index, 2, loadCode(block + 82, 0, 2) ^ 0x8000);
}

/// A scale of Q3_K or IQ4_XS has six bits, and is stored with a bias of 32.
static uint8_t joinScale(int low, int high) {
  return uint8_t(((low & 0xF) | (high & 3) << 4) - 32);
}

static void unpackQ3K(const uint8_t *block, int64_t index,
                      const RowBytes &out) {
  uint8_t *codes = out.codes + index * 256;
  splitBitPairs(block + 32, codes);
  for (int run = 0; run < 8; ++run)
    addHighBits(block, run, 1, 2, codes + 32 * run);
  const uint8_t *low = block + 96, *high = block + 104;
  for (int g = 0; g < 16; ++g)
    out.scales[0][index * 16 + g] =
        joinScale(low[g % 8] >> g / 8 * 4, high[g % 4] >> g / 4 * 2);
  copyF16(block + 108, out.scales[1], index);
}

static void unpackIQ4XS(const uint8_t *block, int64_t index,
                        const RowBytes &out) {
  copyF16(block, out.scales[1], index);
  const uint8_t *high = block + 2, *low = block + 4;
  for (int g = 0; g < 8; ++g) {
    out.scales[0][index * 8 + g] =
        joinScale(low[g / 2] >> g % 2 * 4, high[g / 4] >> g % 4 * 2);
    splitNibbles<16>(block + 8 + 16 * g, out.codes + index * 256 + 32 * g);
  }
}

const GgmlType *GgmlType::lookup(uint32_t id) {
  static constexpr GgmlType types[] = {
      {2, "q4_0", 32, 18, unpackSimple<4, false>},
      {3, "q4_1", 32, 20, unpackSimple<4, true>},
      {6, "q5_0", 32, 22, unpackSimple<5, false>},
      {7, "q5_1", 32, 24, unpackSimple<5, true>},
      {8, "q8_0", 32, 34, unpackQ8},
      {10, "q2_k", 256, 84, unpackQ2K},
      {11, "q3_k", 256, 110, unpackQ3K},
      {12, "q4_k", 256, 144, unpackK<4>},
      {13, "q5_k", 256, 176, unpackK<5>},
      {14, "q6_k", 256, 210, unpackQ6K},
      {20, "iq4_nl", 32, 18, unpackSimple<4, false>},
      {23, "iq4_xs", 256, 136, unpackIQ4XS},
      {39, "mxfp4", 32, 17, unpackMxfp4},
      {40, "nvfp4_no_global", 64, 36, unpackNvfp4}};
  const GgmlType *found = std::ranges::find(types, id, &GgmlType::id);
  return found == std::end(types) ? nullptr : found;
}

std::string GgmlType::getName(uint32_t id) {
  static constexpr const char *names[] = {
      "F32",        "F16",        "Q4_0",       "Q4_1",     "Q4_2",    "Q4_3",
      "Q5_0",       "Q5_1",       "Q8_0",       "Q8_1",     "Q2_K",    "Q3_K",
      "Q4_K",       "Q5_K",       "Q6_K",       "Q8_K",     "IQ2_XXS", "IQ2_XS",
      "IQ3_XXS",    "IQ1_S",      "IQ4_NL",     "IQ3_S",    "IQ2_S",   "IQ4_XS",
      "I8",         "I16",        "I32",        "I64",      "F64",     "IQ1_M",
      "BF16",       "Q4_0_4_4",   "Q4_0_4_8",   "Q4_0_8_8", "TQ1_0",   "TQ2_0",
      "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",    "NVFP4",   "Q1_0",
      "Q2_0",       "F8_E4M3"};
  return id < std::size(names) ? names[id] : "number " + std::to_string(id);
}

GgmlStorage::GgmlStorage(const GgmlType &type, Bytes blocks, Bytes factors)
    : type(type), format(lookupFormat(type.format).value_or(Format())),
      blocks(std::move(blocks)), globals(std::move(factors)) {
  if (globals.size() == 0)
    return;
  if (format.hasOffset())
    fail("a global scale on ", GgmlType::getName(type.id), " is not supported");
  format.levels.push_back({ElementType::F32,
                           globals.size() > 4 ? 1 : ScaleLevel::kAll,
                           ScaleLevel::kAll});
}

std::shared_ptr<const Storage>
GgmlStorage::withParts(std::span<const Bytes> parts) const {
  return std::make_shared<GgmlStorage>(type, parts[0], parts[1]);
}

std::vector<int64_t> GgmlStorage::getPartSizes(MatrixShape shape) const {
  if (shape.columns % type.blockColumns != 0)
    fail("K = ", shape.columns, " is not a whole number of blocks of ",
         type.blockColumns);
  return {shape.getTotalRows() * shape.columns / type.blockColumns *
              type.blockBytes,
          globals.size() > 4 ? 4 * shape.batch : roundUp(globals.size(), 4)};
}

void GgmlStorage::readRow(MatrixShape shape, int64_t row,
                          const RowBytes &out) const {
  readColumns(shape, row, 0, shape.columns, out);
}

void GgmlStorage::readColumns(MatrixShape shape, int64_t row, int64_t begin,
                              int64_t end, const RowBytes &out) const {
  const int64_t first = begin / type.blockColumns,
                count = divideCeil(end, type.blockColumns) - first;
  const uint8_t *source =
      blocks.readPart(row, shape.columns / type.blockColumns * type.blockBytes,
                      first * type.blockBytes, count * type.blockBytes);
  for (int64_t index = 0; index < count; ++index)
    type.unpack(source + index * type.blockBytes, first + index, out);
  if (globals.size() > 0)
    std::copy_n(globals.read(globals.size() > 4 ? row / shape.rows * 4 : 0, 4),
                4, out.scales[format.levels.size() - 1]);
}
