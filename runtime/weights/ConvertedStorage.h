//===- ConvertedStorage.h - Parts that are not in rows ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Some producers store a weight transposed or in tiles, so that one row is
// spread over all of its bytes. Such parts are rearranged once for all threads,
// and the copy lasts only as long as a reader does.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_CONVERTEDSTORAGE_H
#define SCALELOOM_RUNTIME_WEIGHTS_CONVERTEDSTORAGE_H

#include "weights/PlanarStorage.h"

#include <functional>
#include <mutex>

namespace scaleloom {

class ConvertedStorage final : public Storage {
public:
  /// Turns a part as it is stored into the form that a PlanarStorage reads.
  using Converter = std::function<std::vector<uint8_t>(const Bytes &)>;

  struct Recipe {
    std::string layoutName;
    /// The only shape that the converters serve.
    MatrixShape shape;
    /// One for each part; null for a part that is read as it is.
    std::vector<Converter> converters;
  };

  /// `planar` describes the converted parts, but holds the stored ones.
  ConvertedStorage(std::shared_ptr<const Storage> planar, Recipe recipe);

  const Format &getFormat() const override { return planar->getFormat(); }
  std::string getLayoutName() const override { return recipe.layoutName; }
  std::string getSettings() const override { return planar->getSettings(); }
  std::vector<Bytes> getParts() const override { return planar->getParts(); }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;

private:
  /// What the views of the same bytes share.
  struct Cache {
    std::mutex mutex;
    std::weak_ptr<const Storage> converted;
  };

  const Storage &getConverted() const;

  std::shared_ptr<const Storage> planar;
  Recipe recipe;
  std::vector<int64_t> partSizes;
  std::shared_ptr<Cache> cache = std::make_shared<Cache>();
  /// Guarded by the cache's mutex.
  mutable std::shared_ptr<const Storage> converted;
};

/// Swaps the last two axes of an array whose items take `itemBytes`.
ConvertedStorage::Converter transposeItems(int64_t rows, int64_t columns,
                                           int itemBytes);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_CONVERTEDSTORAGE_H
