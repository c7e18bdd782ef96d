//===- Problem.cpp - One weight, for Scaleloom and for its peers ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Problem.h"

#include "scaleloom/Layout/Quantize.h"

#include <ggml.h>

#include <algorithm>
#include <cmath>
#include <random>

using namespace scaleloom;
using namespace scaleloom::bench;

/// Quantizing every row is slow, so each row is a random pick from this many.
static constexpr int64_t kPoolRows = 64;

static std::vector<float> makeGaussian(int64_t count, unsigned seed) {
  std::mt19937 engine(seed);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float &value : values)
    value = normal(engine);
  return values;
}

std::vector<float> bench::makeActivations(int64_t count) {
  std::vector<float> values = makeGaussian(count, 3);
  for (float &value : values)
    value = std::clamp(std::round(value / kActivationStep), -127.0F, 127.0F) *
            kActivationStep;
  return values;
}

static const GgmlType *findGgmlType(std::string_view format) {
  for (uint32_t id = 0; id < GGML_TYPE_COUNT; ++id)
    if (const GgmlType *type = GgmlType::lookup(id);
        type && type->format.starts_with(format))
      return type;
  return nullptr;
}

Problem::Problem(std::string_view formatName, int64_t n, int64_t k)
    : formatName(formatName),
      format(lookupFormat(formatName).value_or(Format())), n(n), k(k),
      parts{{format.element, {n, k}, std::vector<uint8_t>(n * k)}},
      ggmlType(findGgmlType(formatName)) {
  for (const ScaleLevel &level : format.levels) {
    const int64_t columns = level.getScaleColumns(k);
    HostTensor &part = parts.emplace_back(HostTensor{level.type, {}, {}});
    part.data.resize(level.getScaleRows(n) * columns *
                     getStorageBytes(level.type));
    // ggml's NVFP4 has no global scale, so ours is 1.
    if (level.isGlobal())
      storeCode(part.data.data(), 0, 4, encode(ElementType::F32, 1));
    else
      part.shape = {n, columns};
  }

  const std::vector<float> pool = makeGaussian(kPoolRows * k, 1);
  std::minstd_rand engine(2);
  auto getRow = [&](size_t part, int64_t row) {
    return parts[part].data.data() + row * (parts[part].data.size() / n);
  };
  if (ggmlType) {
    const int64_t count = k / ggmlType->blockColumns,
                  rowBytes = count * ggmlType->blockBytes;
    std::vector<uint8_t> rows(kPoolRows * rowBytes);
    ggml_quantize_chunk(ggml_type(ggmlType->id), pool.data(), rows.data(), 0,
                        kPoolRows, k, nullptr);
    for (int64_t row = 0; row < n; ++row) {
      const uint8_t *picked = &rows[engine() % kPoolRows * rowBytes];
      blocks.insert(blocks.end(), picked, picked + rowBytes);
      RowBytes out = {getRow(0, row)};
      for (size_t level = 0; level < format.levels.size(); ++level)
        out.scales[level] = getRow(level + 1, row);
      for (int64_t index = 0; index < count; ++index)
        ggmlType->unpack(picked + index * ggmlType->blockBytes, index, out);
    }
    return;
  }

  const ScaleLevel &level = format.levels[0];
  const Quantizer quantizer(format, getUsualRule(format));
  const int64_t size = level.getBlockColumns(k);
  for (int64_t block = 0; block < kPoolRows * k / size; ++block)
    storeCode(
        getRow(1, 0), block, getStorageBytes(level.type),
        quantizer.quantizeBlock(std::span(pool).subspan(block * size, size), 1,
                                getRow(0, 0) + block * size));
  for (int64_t row = kPoolRows; row < n; ++row)
    for (auto picked = int64_t(engine() % kPoolRows); size_t part : {0, 1})
      std::copy(getRow(part, picked), getRow(part, picked + 1),
                getRow(part, row));
}

int Problem::countCopies(int64_t bytes) {
  constexpr int64_t rotatedBytes = int64_t(256) << 20;
  return int(divideCeil(rotatedBytes, bytes));
}

cpu::ScaledMatrix Problem::getMatrix() const {
  static const Layout rowMajor;
  auto getData = [&](size_t part) {
    return const_cast<uint8_t *>(parts[part].data.data());
  };
  cpu::ScaledMatrix matrix = {&format, &rowMajor, 1, n, k, getData(0)};
  for (size_t level = 0; level < format.levels.size(); ++level)
    matrix.scales[level] = getData(level + 1);
  return matrix;
}

double Problem::measureError(std::span<const float> x,
                             std::span<const float> y) const {
  std::vector<double> row(k);
  double error = 0, norm = 0;
  for (int64_t at = std::ssize(y) - 1; at >= 0; at -= std::ssize(y) / 61 + 1) {
    getMatrix().decodeRow(at % n, 0, row);
    const double sum =
        std::inner_product(row.begin(), row.end(), &x[at / n * k], 0.0);
    error += (y[at] - sum) * (y[at] - sum);
    norm += sum * sum;
  }
  return std::sqrt(error / norm);
}
