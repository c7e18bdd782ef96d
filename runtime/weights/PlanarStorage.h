//===- PlanarStorage.h - Codes and scales in separate arrays ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_PLANARSTORAGE_H
#define SCALELOOM_RUNTIME_WEIGHTS_PLANARSTORAGE_H

#include "weights/Tensor.h"

namespace scaleloom {

enum class NibbleOrder : uint8_t {
  /// Byte `j` holds element `2j` low and `2j + 1` high.
  LowFirst,
  HighFirst,
};

/// Block-quantized storage as safetensors checkpoints have it.
class PlanarStorage final : public Storage {
public:
  struct Codes {
    Bytes bytes;
    /// For 4-bit codes, which are two to a byte.
    NibbleOrder order = NibbleOrder::LowFirst;
    /// Each row is padded to a multiple of this many bytes.
    int64_t wordBytes = 1;
    /// FP6 codes take a byte each, and not three bytes for four.
    bool isWidened = false;
    /// If not 0, unsigned codes take this many bits each, from the low bits of
    /// a row's first byte up. The format's type may be wider.
    int streamBits = 0;
    /// If not empty, column `j` has the code that is stored at `sources[j]`.
    std::vector<int32_t> sources = {};
  };

  /// What is stored in place of a scale.
  enum class Encoding : uint8_t {
    Itself,
    Reciprocal,
    /// The tensor's largest magnitude: 2688 times NVFP4's global scale.
    Amax,
    Negated,
    /// Unsigned zero points of 4 or 8 bits, from which half their range is
    /// subtracted. A 32-bit word holds those of neighbouring rows.
    ZeroPoints4,
    ZeroPoints8,
  };

  struct Scales {
    Bytes bytes;
    Layout layout = {};
    Encoding encoding = Encoding::Itself;
    /// Each stored scale stands for this many of the format's blocks, or fewer
    /// at the end of a row. That is how a partial last block is held.
    int64_t repeat = 1;
  };

  /// `scales` has an entry for each level of the format.
  PlanarStorage(Format format, Codes codes, std::vector<Scales> scales)
      : format(std::move(format)), codes(std::move(codes)),
        scales(std::move(scales)) {}

  const Codes &getCodes() const { return codes; }
  std::span<const Scales> getScales() const { return scales; }

  const Format &getFormat() const override { return format; }
  std::string getLayoutName() const override;
  std::string getSettings() const override;
  std::vector<Bytes> getParts() const override;
  std::shared_ptr<const Storage>
  withParts(std::span<const Bytes> parts) const override;
  std::vector<int64_t> getPartSizes(MatrixShape shape) const override;
  void readRow(MatrixShape shape, int64_t row,
               const RowBytes &out) const override;
  void readColumns(MatrixShape shape, int64_t row, int64_t begin, int64_t end,
                   const RowBytes &out) const override;

private:
  int64_t getRowBytes(int64_t columns) const;
  void readScales(MatrixShape shape, size_t index, int64_t row,
                  uint8_t *out) const;

  Format format;
  Codes codes;
  std::vector<Scales> scales;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_PLANARSTORAGE_H
