//===- RecordLayoutTest.cpp - Sizes and addresses of records --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/RecordReader.h"
#include "scaleloom/Layout/PanelLayout.h"

#include <gtest/gtest.h>

using namespace scaleloom;

static int64_t getSizeOf(const std::string &text, int64_t rows,
                         int64_t columns) {
  return getRecordBytes(parseRecordLayout(text), rows, columns);
}

TEST(RecordLayout, KleidiAIsNamesHaveItsSizes) {
  for (int64_t n : {1, 8, 13, 3584})
    for (int64_t k : {32, 96, 18944}) {
      for (int64_t nr : {4, 8}) {
        const std::string tile = std::to_string(nr) + "x8";
        const int64_t rows = (n + nr - 1) / nr * nr;
        EXPECT_EQ(getSizeOf("qsi4cxp" + tile, n, k), rows * (k / 2 + 12));
        EXPECT_EQ(getSizeOf("qsi4cxp" + tile, n, k - 7), rows * (k / 2 + 12));
        EXPECT_EQ(getSizeOf("qsi4c32p" + tile, n, k), rows * (k / 32 * 18 + 8));
        EXPECT_EQ(getSizeOf("qsi4c32p" + tile + "scalef16", n, k),
                  rows * k / 32 * 18);
      }
      EXPECT_EQ(getSizeOf("f32p8x1biasf32", n, k - 1), (n + 7) / 8 * 8 * 4 * k);
    }
}

TEST(RecordLayout, ThePanelsTextStatesThePanels) {
  for (const NamedFormat &named : getNamedFormats())
    for (bool hasBias : {false, true}) {
      const int64_t n = 35, k = named.name == "int8_channel" ? 43 : 768;
      const PanelLayout panels(named.format, n, k, hasBias);
      const RecordLayout layout =
          parseRecordLayout(PanelLayout::spell(named.format, hasBias));
      ASSERT_EQ(layout.getBytes(n, k), panels.getBytes()) << named.name;
      size_t level = 0;
      for (const RecordLayout::Placement &each : layout.place(n, k)) {
        const std::string &name = each.getField().name;
        for (int64_t r = 0; r < n; r += 3)
          for (int64_t c = 0; c < k && !name.ends_with("exponent"); c += 7)
            ASSERT_EQ(
                each.getAddress(r, c),
                name == "codes"       ? panels.getCodeAddress(r, c)
                : name == "high_bits" ? panels.getHighBitsAddress(r, c)
                : name == "scales"
                    ? panels.getScaleAddress(
                          level, r,
                          c / named.format.levels[level].getBlockColumns(k))
                    : (r / 16 * panels.getPanelBytes() + panels.getBiasStart() +
                       r % 16 * 4) *
                          8)
                << named.name << " " << name;
        level += name == "scales";
      }
    }
}

TEST(RecordLayout, BadTextNamesItsFault) {
  std::string deep;
  for (int depth = 0; depth < 10000; ++depth)
    deep += "repeat r/1 { ";
  const std::pair<std::string, std::string> cases[] = {
      {"", "unknown layout ''"},
      {"qsi4cxp8x3", "unknown layout 'qsi4cxp8x3'"},
      {"codes i4", "expected a type such as si4, ui8, f8E4M3FN or f32 at 'i4'"},
      {"codes si4 bias f32", "expected ';' at 'bias f32'"},
      {"codes si4 [r, r]", "must cover it exactly once"},
      {"codes si4 [r, c", "expected ']' at the end"},
      {"repeat k/4 { codes si4 }", "expected 'r' or 'c'"},
      {"repeat r/0 { codes si4 }", "expected a number from 1"},
      {"repeat c/32 { scales f16 per 24 }", "24 does not divide the 32"},
      {deep, "repeats nest at most 8 deep"}};
  for (const auto &[text, message] : cases) {
    std::string error;
    EXPECT_FALSE(RecordLayout::parse(text, error));
    EXPECT_NE(error.find(message), std::string::npos) << error;
  }
}

TEST(RecordLayout, SizesNeverWrap) {
  const RecordLayout layout = parseRecordLayout("f32p8x1biasf32");
  EXPECT_EQ(layout.getBytes(1 << 20, 1 << 20), (int64_t(1) << 42) + (1 << 22));
  EXPECT_EQ(layout.getBytes(int64_t(1) << 32, int64_t(1) << 32), std::nullopt);
  EXPECT_EQ(layout.getBytes(INT64_MAX, 1), std::nullopt);
  EXPECT_EQ(layout.getBytes(-1, 1), std::nullopt);
}

TEST(Format, ReadsWhatItWrites) {
  std::string error;
  for (const NamedFormat &named : getNamedFormats())
    EXPECT_EQ(Format::parse(spell(named.format), error), named.format) << error;
  EXPECT_EQ(Format::parse("si8, zero = -3, round = bf16", error),
            Format({ElementType::I8, {}, -3, ElementType::BF16}));
  EXPECT_FALSE(Format::parse("f32, zero = 1", error));
  EXPECT_EQ(error, "only integer codes have a zero point; remove 'zero'");
}
