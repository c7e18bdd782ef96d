//===- Problem.cpp - One weight, for Scaleloom and for its peer -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "scaleloom/Layout/Quantize.h"

#include <random>

using namespace scaleloom;
using namespace scaleloom::bench;

std::vector<float> bench::makeGaussian(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float &value : values)
    value = normal(engine);
  return values;
}

Problem::Problem(std::string_view formatName, int64_t n, int64_t k)
    : formatName(formatName),
      format(lookupFormat(formatName).value_or(Format())), n(n), k(k) {
  const ScaleLevel &level = format.levels[0];
  QuantizeRule rule = level.type == ElementType::E8M0  ? QuantizeRule::Floor
                      : level.type == ElementType::F16 ? QuantizeRule::Ggml
                                                       : QuantizeRule::Nearest;
  // A pool of blocks is dealt out at random, as quantizing them all is slow.
  constexpr int64_t poolBlocks = 4096;
  std::vector<float> values = makeGaussian(poolBlocks * level.columns, 1);
  std::vector<uint8_t> codes(values.size());
  std::vector<uint64_t> scales(poolBlocks);
  Quantizer quantizer(format, rule);
  for (int64_t block = 0; block < poolBlocks; ++block)
    scales[block] = quantizer.quantizeBlock(
        std::span(values).subspan(block * level.columns, level.columns), 1,
        &codes[block * level.columns]);

  int64_t blocks = n * k / level.columns;
  int scaleBytes = getStorageBytes(level.type);
  parts = {{format.element, {n, k}, std::vector<uint8_t>(n * k)},
           {level.type,
            {n, k / level.columns},
            std::vector<uint8_t>(blocks * scaleBytes)}};
  std::minstd_rand engine(2);
  for (int64_t block = 0; block < blocks; ++block) {
    auto pick = int64_t(engine() % poolBlocks);
    std::memcpy(&parts[0].data[block * level.columns],
                &codes[pick * level.columns], level.columns);
    storeCode(parts[1].data.data(), block, scaleBytes, scales[pick]);
  }
  // ggml's NVFP4 has no global scale, so ours is 1.
  if (format.levels.size() > 1) {
    parts.push_back({ElementType::F32, {}, std::vector<uint8_t>(4)});
    storeCode(parts[2].data.data(), 0, 4, encode(ElementType::F32, 1));
  }
}

int Problem::getNumCopies() const {
  constexpr int64_t rotatedBytes = int64_t(384) << 20;
  return int(divideCeil(rotatedBytes, format.getStoredBytes(n, k)));
}
