//===- PackedStorage.h - Panels and shards ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_PACKEDSTORAGE_H
#define SCALELOOM_RUNTIME_WEIGHTS_PACKEDSTORAGE_H

#include "weights/Tensor.h"

namespace scaleloom {

/// A weight that is already in the CPU kernels' PanelLayout.
class PanelStorage final : public Storage {
public:
  PanelStorage(Format format, Bytes bytes)
      : format(std::move(format)), bytes(std::move(bytes)) {}

  const Bytes &getBytes() const { return bytes; }

  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override { return "panels"; }
  std::vector<Bytes> getParts() const override { return {bytes}; }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;

private:
  Format format;
  Bytes bytes;
};

/// Equal parts of each matrix, one for each rank of a tensor-parallel group.
/// Every part has its own padding. If the axis has several `sections`, such as
/// gate and up, a part has its share of each.
class ShardedStorage final : public Storage {
public:
  ShardedStorage(Axis axis, std::vector<std::shared_ptr<const Storage>> shards,
                 int64_t sections = 1)
      : axis(axis), shards(std::move(shards)), sections(sections) {}

  MatrixShape getShardShape(MatrixShape shape) const;

  const Format &getFormat() const override { return shards[0]->getFormat(); }
  std::string getLayoutName() const override;
  std::string getSettings() const override { return std::to_string(sections); }
  std::vector<Bytes> getParts() const override;
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;

private:
  Axis axis;
  std::vector<std::shared_ptr<const Storage>> shards;
  int64_t sections;
};

/// Why a matrix cannot be split into `count` equal parts along `axis`, naming
/// the position of the cut; or nothing if it can.
std::optional<std::string> findSplitFault(const Format &format,
                                          MatrixShape shape, Axis axis,
                                          int64_t count);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_PACKEDSTORAGE_H
