//===- PostOps.cpp - What follows the sum of a dot ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/microkernel/PostOps.h"

#include <bit>
#include <cmath>
#include <functional>
#include <numbers>

using namespace scaleloom;

/// The usual strides get loops of their own, which vectorise.
template <typename Function>
static void combine(const float *data, int64_t stride, std::span<float> values,
                    Function function) {
  auto loop = [&](auto step) {
    for (int64_t index = 0; index < std::ssize(values); ++index)
      values[index] = function(values[index], data[index * step]);
  };
  if (stride == 0)
    loop(std::integral_constant<int64_t, 0>());
  else if (stride == 1)
    loop(std::integral_constant<int64_t, 1>());
  else
    loop(stride);
}

/// `x * sigmoid(y)`
static float gate(float x, float y) { return x / (1 + std::exp(-y)); }

void scaleloom::applyPostOp(SlPostOpKind kind, const float *data,
                            int64_t stride, std::span<float> values) {
  auto map = [&](auto function) {
    for (float &x : values)
      x = function(x);
  };
  switch (kind) {
  case SL_POST_BIAS:
  case SL_POST_ADD:
    return combine(data, stride, values, std::plus<>());
  case SL_POST_MULTIPLY:
    return combine(data, stride, values, std::multiplies<>());
  case SL_POST_MINIMUM:
    return combine(data, stride, values, [](float x, float d) {
      return d < x || std::isnan(d) ? d : x;
    });
  case SL_POST_MAXIMUM:
    return combine(data, stride, values, [](float x, float d) {
      return d > x || std::isnan(d) ? d : x;
    });
  case SL_POST_RELU:
    return map([](float x) { return x < 0 ? 0 : x; });
  case SL_POST_SILU:
    return map([](float x) { return gate(x, x); });
  case SL_POST_GELU:
    return map([](float x) {
      return x * std::erfc(-x / std::numbers::sqrt2_v<float>) / 2;
    });
  case SL_POST_GELU_TANH:
    // (1 + tanh y) / 2 is sigmoid(2 y), which does not cancel for negative y.
    constexpr auto factor =
        float(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
    return map(
        [](float x) { return gate(x, factor * (x + 0.044715F * x * x * x)); });
  }
}

void scaleloom::storeResults(std::span<const float> values, ElementType type,
                             uint8_t *out) {
  if (type == ElementType::BF16)
    for (int64_t index = 0; index < std::ssize(values); ++index) {
      const auto bits = std::bit_cast<uint32_t>(values[index]);
      storeCode(out, index, 2,
                (std::isnan(values[index])
                     ? bits | 0x400000
                     : bits + 0x7FFF + (bits >> 16 & 1)) >>
                    16);
    }
  else if (type == ElementType::F16)
    for (int64_t index = 0; index < std::ssize(values); ++index)
      storeCode(out, index, 2, encode(type, values[index]));
  else
    std::memcpy(out, values.data(), values.size_bytes());
}
