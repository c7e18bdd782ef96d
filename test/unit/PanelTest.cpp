//===- PanelTest.cpp - The packer against the stated layout ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Panel.h"

#include <gtest/gtest.h>

#include <random>

using namespace scaleloom;

static void setBits(std::vector<uint8_t> &bytes, int64_t address, int width,
                    uint64_t value) {
  for (int bit = 0; bit < width; ++bit, ++address)
    bytes[address / 8] |= (value >> bit & 1) << address % 8;
}

static void checkPacking(const Format &format, int64_t rows, int64_t columns) {
  std::mt19937 engine(rows);
  std::vector<std::vector<uint8_t>> parts(1 + format.levels.size());
  for (std::vector<uint8_t> &part : parts)
    for (int64_t index = 0; index < rows * columns * 4; ++index)
      part.push_back(engine());
  Layout rowMajor;
  cpu::ScaledMatrix matrix = {&format, &rowMajor, 1,
                              rows,    columns,   parts[0].data()};
  for (size_t level = 0; level < format.levels.size(); ++level)
    matrix.scales[level] = parts[level + 1].data();

  PanelLayout layout(format, rows, columns);
  constexpr uint8_t poison = 0xA5;
  std::vector<uint8_t> packed(layout.getBytes() + 1, poison);
  ThreadPool pool(2);
  cpu::packPanels(matrix, packed.data(), pool);

  std::vector<uint8_t> expected(layout.getBytes());
  expected.push_back(poison);
  for (int64_t r = 0; r < rows; ++r) {
    for (int64_t c = 0; c < columns; ++c) {
      int bits = getBitWidth(format.element), low = bits < 8 ? 4 : bits;
      uint64_t code = loadCode(parts[0].data(), r * columns + c,
                               getStorageBytes(format.element));
      setBits(expected, layout.getCodeAddress(r, c), low, code);
      if (bits > low)
        setBits(expected, layout.getHighBitsAddress(r, c), bits - low,
                code >> low);
    }
    for (size_t index = 0; index < format.levels.size(); ++index) {
      const ScaleLevel &level = format.levels[index];
      int64_t blocks = level.getScaleColumns(columns);
      for (int64_t block = 0; block < blocks; ++block)
        setBits(expected, layout.getScaleAddress(index, r, block),
                getBitWidth(level.type),
                loadCode(parts[index + 1].data(),
                         level.isGlobal() ? 0 : r / level.rows * blocks + block,
                         getStorageBytes(level.type)));
    }
    // The exponents are derived; the kernel tests cover them.
    for (int64_t at : {r % 16, r % 16 + 16})
      expected[r / 16 * layout.getPanelBytes() + at] =
          packed[r / 16 * layout.getPanelBytes() + at];
  }
  EXPECT_EQ(packed, expected);
}

TEST(Panel, ThePackerWritesTheStatedLayout) {
  for (const NamedFormat &named : getNamedFormats())
    for (int64_t rows : {1, 16, 35})
      checkPacking(named.format, rows,
                   named.format.levels.size() > 1
                       ? 768
                       : 3 * named.format.levels[0].getBlockColumns(7));
  for (ElementType type :
       {ElementType::U4, ElementType::U6, ElementType::BF16, ElementType::F32})
    checkPacking({type}, 17, 43);
}

TEST(Panel, WeightsGrowByLessThanATenthButForFiveBits) {
  for (const NamedFormat &named : getNamedFormats())
    for (int64_t k : {256, 3584, 18944})
      EXPECT_LT(PanelLayout(named.format, 3584, k).getBytes() * 10,
                named.format.getStoredBytes(3584, k) *
                    (named.format.element == ElementType::U5 ? 13 : 11))
          << named.name;
}
