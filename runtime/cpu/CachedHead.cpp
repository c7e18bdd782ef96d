//===- CachedHead.cpp - Narrowing keys and values -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/CachedHead.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

using namespace scaleloom;
using namespace scaleloom::cpu;
using plan::kPageTokens;

/// Gives the same bits as `encode`, but has no branch, so loops over it
/// vectorize. Magnitudes above `MaxCode` become `MaxCode`.
template <int Bits, int MantissaBits, int MinExponent, uint32_t MaxCode>
static uint32_t encodeCached(float value) {
  constexpr uint32_t dropped = 23 - MantissaBits,
                     smallestNormal = uint32_t(MinExponent + 127) << 23,
                     // Its last bit is the step between the subnormals.
      magic = smallestNormal + (dropped << 23);
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFF,
                 rebased = magnitude - (smallestNormal - (1 << 23));
  uint32_t code =
      (rebased + (1U << (dropped - 1)) - 1 + (rebased >> dropped & 1)) >>
      dropped;
  if (MinExponent > -126 && magnitude < smallestNormal)
    code = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) +
                                   std::bit_cast<float>(magic)) -
           magic;
  constexpr uint32_t nan = (1U << (Bits - 1)) - 1;
  return bits >> 31 << (Bits - 1) |
         (magnitude > 0x7F800000 ? nan : std::min(code, MaxCode));
}

static float chooseCachedScale(ElementType element,
                               std::span<const float> elements, float given) {
  uint32_t bits = 0;
  for (float value : elements)
    bits = std::max(bits, std::bit_cast<uint32_t>(value) & 0x7FFFFFFF);
  if (bits >= 0x7F800000)
    return NAN;
  return given != 0 ? given
                    : std::bit_cast<float>(bits) / float(getMax(element));
}

template <typename Code>
static void storeCached(const CachedHead &head, int64_t position, bool isValue,
                        std::span<const float> elements, auto encode) {
  auto *page = reinterpret_cast<Code *>(isValue ? head.getValues(position)
                                                : head.getKeys(position));
  const int64_t size = std::ssize(elements), lane = position % kPageTokens;
  // The kernel multiplies all 16 keys of a page, even those not yet written.
  // Clear them, as stale bytes could be subnormal, which is slow.
  if (!isValue && lane == 0)
    std::fill_n(page, kPageTokens * size, Code());
  for (int64_t first = 0; first < size; first += kPageTokens) {
    const int64_t count = std::min<int64_t>(kPageTokens, size - first);
    std::array<float, kPageTokens> values = {};
    std::copy_n(&elements[first], count, values.begin());
    std::array<Code, kPageTokens> codes;
    std::ranges::transform(values, codes.begin(), encode);
    if (isValue)
      std::ranges::copy(codes, page + (first + lane) * kPageTokens);
    else
      for (int64_t column = 0; column < count; ++column)
        page[(first + column) * kPageTokens + lane] = codes[column];
  }
}

void cpu::storeInCache(const CachedHead &head, int64_t position, bool isValue,
                       std::span<const float> elements, float givenScale) {
  float divisor = 1;
  if (head.scales) {
    float *scales = head.getScales(position, isValue);
    if (position % kPageTokens == 0)
      std::fill_n(scales, kPageTokens, 0.0F);
    const float scale = chooseCachedScale(head.element, elements, givenScale);
    scales[position % kPageTokens] = scale;
    divisor = scale > 0 ? scale : 1;
  }
  auto store = [&](auto encode) {
    storeCached<decltype(encode(0.0F))>(head, position, isValue, elements,
                                        encode);
  };
  switch (head.element) {
  case ElementType::F16:
    return store(
        [](float x) { return uint16_t(encodeCached<16, 10, -14, 0x7C00>(x)); });
  case ElementType::BF16:
    return store(
        [](float x) { return uint16_t(encodeCached<16, 7, -126, 0x7F80>(x)); });
  case ElementType::E4M3:
    return store([&](float x) {
      return uint8_t(encodeCached<8, 3, -6, 0x7E>(x / divisor));
    });
  case ElementType::I8:
    // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
    return store([&](float x) {
      return uint8_t(std::bit_cast<uint32_t>(
          std::clamp(x / divisor, -127.0F, 127.0F) + 0x1.8p23F));
    });
  default:
    return store([](float x) { return x; });
  }
}
