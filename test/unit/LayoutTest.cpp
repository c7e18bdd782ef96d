//===- LayoutTest.cpp - Digit layouts -------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Layout.h"

#include <gtest/gtest.h>

using namespace scaleloom;

static std::optional<Layout> parse(std::string_view text) {
  std::string error;
  std::optional<Layout> layout = Layout::parse(text, error);
  EXPECT_EQ(error.empty(), layout.has_value());
  return layout;
}

TEST(Layout, SwizzleFollowsThePublishedFormula) {
  Layout layout = Layout::getSwizzled128x4();
  for (auto [rows, columns] :
       {std::pair(1, 1), {128, 4}, {130, 7}, {384, 12}}) {
    Addressing addressing(layout, rows, columns);
    for (int r = 0; r < rows; ++r)
      for (int c = 0; c < columns; ++c)
        ASSERT_EQ(addressing.getOffset(r, c),
                  512 * (r / 128 * ((columns + 3) / 4) + c / 4) +
                      16 * (r % 32) + 4 * (r % 128 / 32) + c % 4);
  }
}

TEST(Layout, SizesIncludePadding) {
  Layout layout = Layout::getSwizzled128x4();
  EXPECT_EQ(layout.getSize(576, 128), 81920);
  EXPECT_EQ(layout.getSize(129, 3), 1024);
  EXPECT_EQ(Layout().getSize(int64_t(256) * 4096, 6144), 6442450944);
}

TEST(Layout, EqualityIsStructural) {
  EXPECT_EQ(parse("scale_vec_1x"), parse("r/128, c/4, r%32, r/32%4, c%4"));
  EXPECT_EQ(parse("r/128, c, r/32%4, r%32"), parse("r/128, c, r%128"));
  EXPECT_EQ(parse("r, c%1, c"), Layout());
  EXPECT_NE(parse("r, c/4, c%4"), Layout());
  EXPECT_NE(parse("c, r"), Layout());
}

TEST(Layout, RefusesDigitsThatMissOrRepeatElements) {
  for (const char *text :
       {"", "r", "r, r, c", "r/2, c", "r%2, c", "r/4, r%3, c", "r/0, c",
        "r, c, x", "r/99999999999999999999, c"})
    EXPECT_FALSE(parse(text)) << text;
}
