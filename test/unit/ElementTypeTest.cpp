//===- ElementTypeTest.cpp - Scalar encodings -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Format.h"

#include <gtest/gtest.h>

#include <cmath>

using namespace scaleloom;
using enum ElementType;

TEST(ElementType, EveryFiniteCodeSurvivesARoundTrip) {
  for (ElementType type : {I4, U4, I8, U8, E2M1, E4M3, E5M2, E8M0, F16, BF16})
    for (uint64_t code = 0; code < uint64_t(1) << getBitWidth(type); ++code)
      if (double value = decode(type, code); !std::isnan(value))
        ASSERT_EQ(encode(type, value), code) << getName(type);
}

TEST(ElementType, E2M1BreaksTiesToEven) {
  const std::pair<double, double> ties[] = {
      {0.25, 0}, {0.75, 1}, {1.25, 1}, {1.75, 2}, {2.5, 2}, {3.5, 4}, {5, 4}};
  for (auto [input, expected] : ties)
    EXPECT_EQ(roundTo(E2M1, input), expected);
}

TEST(ElementType, OverflowFollowsTheType) {
  EXPECT_EQ(roundTo(E4M3, 464), 448);
  EXPECT_TRUE(std::isnan(roundTo(E4M3, 465)));
  EXPECT_EQ(encode(E4M3, 6000, Overflow::Saturate), 0x7EU);
  EXPECT_EQ(roundTo(E5M2, 61440), HUGE_VAL);
  EXPECT_EQ(encode(E5M2, -HUGE_VAL, Overflow::Saturate), 0xFBU);
  EXPECT_EQ(roundTo(E2M1, HUGE_VAL), 6);
  EXPECT_EQ(encode(E2M1, NAN), 8U);
  EXPECT_EQ(roundTo(I8, -1000), -128);
}

TEST(ElementType, E8M0HasNoZero) {
  EXPECT_EQ(decode(E8M0, 0), 0x1p-127);
  EXPECT_EQ(decode(E8M0, 254), 0x1p127);
  EXPECT_TRUE(std::isnan(decode(E8M0, 255)));
  EXPECT_EQ(encode(E8M0, 0), 255U);
  EXPECT_EQ(roundTo(E8M0, 1.49), 1);
  EXPECT_EQ(roundTo(E8M0, 3), 4);
  EXPECT_EQ(encodeE8M0RoundingUp(0), 0);
  EXPECT_EQ(encodeE8M0RoundingUp(1.1), 128);
}

TEST(ElementType, KnowsWhichCastsAreExact) {
  EXPECT_TRUE(holdsAllValuesOf(BF16, E8M0));
  EXPECT_TRUE(holdsAllValuesOf(BF16, U8));
  EXPECT_TRUE(holdsAllValuesOf(F16, E5M2));
  EXPECT_FALSE(holdsAllValuesOf(F16, E8M0));
  EXPECT_FALSE(holdsAllValuesOf(BF16, F16));
  EXPECT_FALSE(holdsAllValuesOf(F32, I32));
  EXPECT_FALSE(holdsAllValuesOf(U32, I8));
}

TEST(Format, KnowsWhenAnI32SumIsSafe) {
  EXPECT_TRUE(sumFitsInt32({I8}, {I8}, 131071));
  EXPECT_FALSE(sumFitsInt32({I8}, {I8}, 131072));
  EXPECT_FALSE(sumFitsInt32({E4M3}, {I8}, 1));
}
