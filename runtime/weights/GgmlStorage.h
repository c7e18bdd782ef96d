//===- GgmlStorage.h - ggml's quantized blocks ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_GGMLSTORAGE_H
#define SCALELOOM_RUNTIME_WEIGHTS_GGMLSTORAGE_H

#include "weights/Tensor.h"

namespace scaleloom {

struct GgmlType {
  /// Null for a type that we do not read.
  static const GgmlType *lookup(uint32_t id);
  static std::string getName(uint32_t id);

  uint32_t id;
  /// The name of our format that has the same values.
  std::string_view format;
  int64_t blockColumns, blockBytes;
  /// Unpacks `block` as the row's block number `index`.
  void (*unpack)(const uint8_t *block, int64_t index, const RowBytes &out);
};

class GgmlStorage final : public Storage {
public:
  /// `globals` is empty, or holds an f32 factor: one, or one for each matrix.
  GgmlStorage(const GgmlType &type, Bytes blocks, Bytes globals = {});

  const GgmlType &getType() const { return type; }
  const Bytes &getBlocks() const { return blocks; }

  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override { return "ggml_blocks"; }
  std::vector<Bytes> getParts() const override { return {blocks, globals}; }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;
  void readColumns(MatrixShape shape, int64_t row, int64_t begin, int64_t end,
                   const RowBytes &out) const override;

private:
  const GgmlType &type;
  Format format;
  Bytes blocks, globals;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_GGMLSTORAGE_H
