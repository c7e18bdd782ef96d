//===- Tensor.h - A logical shape, and storage of any kind ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The shape is held once, by the tensor. A storage knows only its bytes and how
// they are arranged, and is told the shape whenever it needs it.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_TENSOR_H
#define SCALELOOM_RUNTIME_WEIGHTS_TENSOR_H

#include "cpu/RowBytes.h"
#include "scaleloom/Layout/Format.h"
#include "scaleloom/Layout/Layout.h"
#include "scaleloom/Layout/Signature.h"
#include "weights/Bytes.h"

namespace scaleloom {

/// A tensor's bytes in some arrangement; immutable. To add an arrangement,
/// derive from this: copying, comparing, moving to a device and loading into a
/// model are all built on these functions.
class Storage {
public:
  virtual ~Storage() = default;

  virtual const Format &getFormat() const = 0;

  /// As in "swizzled_128x4" or "panels".
  virtual std::string getLayoutName() const = 0;

  /// Anything else that two storages of this kind must share to be equal.
  virtual std::string getSettings() const { return ""; }

  virtual std::vector<Bytes> getParts() const = 0;
  virtual std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const = 0;

  /// The size that each part has at this shape.
  virtual std::vector<int64_t> getPartSizes(MatrixShape shape) const = 0;

  /// Rows are numbered across the batch. Threads may call it at once. Implement
  /// it with `Bytes::read`, so that a RowReader gets an error, and not SIGBUS,
  /// from a file that has been cut short.
  virtual void readRow(MatrixShape shape, int64_t row,
                       const RowBytes &out) const = 0;
  /// Like `readRow`, but it need only write the codes from `begin` up to `end`,
  /// which are both on block boundaries.
  virtual void readColumns(MatrixShape shape, int64_t row, int64_t /*begin*/,
                           int64_t /*end*/, const RowBytes &out) const {
    readRow(shape, row, out);
  }
};

/// Row-major elements, each in whole bytes.
class DenseStorage final : public Storage {
public:
  DenseStorage(ElementType type, Bytes bytes)
      : format{type}, bytes(std::move(bytes)) {}

  const Bytes &getBytes() const { return bytes; }

  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override { return "row_major"; }
  std::vector<Bytes> getParts() const override { return {bytes}; }
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;
  void readColumns(MatrixShape shape, int64_t row, int64_t begin, int64_t end,
                   const RowBytes &out) const override;

private:
  Format format;
  Bytes bytes;
};

/// Copies share their storage.
class Tensor {
public:
  /// Throws unless the storage holds exactly that shape.
  Tensor(std::vector<int64_t> shape, std::shared_ptr<const Storage> storage);

  std::span<const int64_t> getShape() const { return shape; }
  MatrixShape getMatrixShape() const { return {shape, 0}; }
  const Format &getFormat() const { return storage->getFormat(); }
  int64_t getStoredBytes() const;

  const Storage &getStorage() const { return *storage; }
  /// Null if the storage is of another kind.
  template <typename Kind> const Kind *getStorageAs() const {
    return dynamic_cast<const Kind *>(storage.get());
  }

  /// Null for the host. Only a tensor on the host can be read.
  std::shared_ptr<DeviceMemory> getDevice() const;
  Tensor copyTo(const std::shared_ptr<DeviceMemory> &device) const;
  /// Shares no bytes with this one.
  Tensor clone() const { return copyTo(getDevice()); }

  /// Gives back the pages of any mapped file.
  void evict() const;

  /// The same shape, and the same bytes in the same arrangement, on any device.
  bool operator==(const Tensor &other) const;
  uint64_t hash() const;

private:
  std::vector<int64_t> shape;
  std::shared_ptr<const Storage> storage;
};

} // namespace scaleloom

template <> struct std::hash<scaleloom::Tensor> {
  size_t operator()(const scaleloom::Tensor &tensor) const {
    return tensor.hash();
  }
};

#endif // SCALELOOM_RUNTIME_WEIGHTS_TENSOR_H
