//===- QuantizeTest.cpp - Choosing scales ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Layout/Quantize.h"

#include <gtest/gtest.h>

#include <bit>

using namespace scaleloom;

TEST(Quantizer, ManyScalesAreChosenAsOneIs) {
  // Every binade, with the ties of each scale type and their neighbours.
  std::vector<float> ideals;
  for (uint32_t high = 0; high <= 0x7FC0; high += 4)
    for (uint32_t low : {-1U, 0U, 1U, 0x1000U, 0x3000U, 0x8000U, 0x18000U})
      ideals.push_back(std::bit_cast<float>(((high << 16) + low) & INT32_MAX));

  using enum ElementType;
  using enum QuantizeRule;
  for (auto [element, scale, rule, global] :
       {std::tuple(E2M1, E8M0, Floor, 1.0F),
        {E4M3, E8M0, Floor, 1},
        {E5M2, E8M0, RoundUp, 1},
        {E2M1, E4M3, Nearest, 0.37F},
        {E2M1, E4M3, Nearest, 1},
        {I4, E5M2, Nearest, 1},
        {I8, F16, Nearest, 1},
        {I4, BF16, Nearest, 1},
        {I8, F32, Nearest, 1}})
    for (float factor : {1.0F, float(getMax(element))}) {
      const Quantizer quantizer({element, {{scale, 1, 32}}}, rule);
      std::vector<float> amax = ideals, divisors(amax.size());
      for (float &value : amax)
        value *= factor;
      std::vector<uint32_t> codes(amax.size());
      quantizer.chooseScales(amax, global, codes.data(), divisors.data());
      for (size_t at = 0; at < amax.size(); ++at) {
        const BlockScale one = quantizer.chooseScale(amax[at], global);
        ASSERT_EQ(codes[at], one.code) << getName(scale) << " " << amax[at];
        ASSERT_EQ(std::bit_cast<uint32_t>(divisors[at]),
                  std::bit_cast<uint32_t>(one.divisor));
      }
    }
}
