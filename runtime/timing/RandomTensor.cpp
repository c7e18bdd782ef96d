//===- RandomTensor.cpp - Data to time a kernel on ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "timing/RandomTensor.h"

#include <algorithm>
#include <array>
#include <random>

using namespace scaleloom;
using namespace scaleloom::timing;

static uint64_t drawCode(ElementType type, Role role, std::mt19937_64 &random) {
  if (role == Role::Tokens)
    return random() % 128;
  if (role == Role::Scales)
    return encode(type, std::uniform_real_distribution(0.5, 2.0)(random));
  if (isFloat(type))
    return encode(type, std::uniform_real_distribution(-4.0, 4.0)(random));
  return random() >> (64 - std::min<int>(getBitWidth(type), 8));
}

HostTensor timing::makeRandom(ElementType type, std::vector<int64_t> shape,
                              Role role, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::array<uint64_t, 256> codes;
  std::ranges::generate(codes, [&] { return drawCode(type, role, random); });
  const int width = getStorageBytes(type);
  const int64_t bytes = TensorSpec{type, shape}.getBytes(0);
  HostTensor tensor = {type, std::move(shape), std::vector<uint8_t>(bytes)};
  uint64_t choices = 0;
  for (int64_t at = 0; at < bytes / width; ++at, choices >>= 8) {
    if (at % 8 == 0)
      choices = random();
    storeCode(tensor.data.data(), at, width, codes[choices & 0xFF]);
  }
  return tensor;
}
