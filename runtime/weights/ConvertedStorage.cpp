//===- ConvertedStorage.cpp - Parts that are not in rows ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "weights/ConvertedStorage.h"
#include "support/Error.h"

#include <algorithm>

using namespace scaleloom;

ConvertedStorage::ConvertedStorage(std::shared_ptr<const Storage> planar,
                                   Recipe recipe)
    : planar(std::move(planar)), recipe(std::move(recipe)) {
  for (const Bytes &part : this->planar->getParts())
    partSizes.push_back(part.size());
}

std::shared_ptr<const Storage>
ConvertedStorage::withParts(std::span<const Bytes> parts) const {
  auto copy =
      std::make_shared<ConvertedStorage>(planar->withParts(parts), recipe);
  copy->partSizes = partSizes;
  if (std::ranges::equal(parts, getParts(), {}, &Bytes::data, &Bytes::data))
    copy->cache = cache;
  return copy;
}

std::vector<int64_t> ConvertedStorage::getPartSizes(MatrixShape shape) const {
  if (shape.batch != recipe.shape.batch || shape.rows != recipe.shape.rows ||
      shape.columns != recipe.shape.columns)
    fail("a weight in the layout ", recipe.layoutName,
         " cannot change its shape");
  return partSizes;
}

const Storage &ConvertedStorage::getConverted() const {
  const std::scoped_lock lock(cache->mutex);
  if (!converted)
    converted = cache->converted.lock();
  if (converted)
    return *converted;
  std::vector<Bytes> parts = getParts();
  for (size_t index = 0; index < parts.size(); ++index) {
    const Converter &convert = recipe.converters[index];
    // Threads share the result, so even a part that needs no conversion is
    // copied: a read buffer belongs to one thread.
    parts[index] = convert ? Bytes(convert(parts[index].withBuffer()))
                           : parts[index].copyTo(nullptr);
  }
  cache->converted = converted = planar->withParts(parts);
  return *converted;
}

void ConvertedStorage::readRow(MatrixShape shape, int64_t row,
                               const RowBytes &out) const {
  getConverted().readRow(shape, row, out);
}

ConvertedStorage::Converter
scaleloom::transposeItems(int64_t rows, int64_t columns, int itemBytes) {
  return [=](const Bytes &stored) {
    // A band of rows fills whole cache lines of the result.
    const int64_t band = 64 / itemBytes, rowBytes = columns * itemBytes;
    std::vector<uint8_t> result(stored.size());
    for (int64_t start = 0; start < stored.size(); start += rows * rowBytes)
      for (int64_t first = 0; first < rows; first += band) {
        const int64_t count = std::min(band, rows - first);
        const uint8_t *source =
            stored.read(start + first * rowBytes, count * rowBytes);
        for (int64_t column = 0; column < columns; ++column)
          for (int64_t row = 0; row < count; ++row)
            storeCode(&result[start], column * rows + first + row, itemBytes,
                      loadCode(source, row * columns + column, itemBytes));
      }
    return result;
  };
}
