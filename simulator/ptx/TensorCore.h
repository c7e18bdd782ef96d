//===- TensorCore.h - The arithmetic that every MMA shares ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_TENSORCORE_H
#define SCALELOOM_SIMULATOR_PTX_TENSORCORE_H

#include "common/Memory.h"
#include "scaleloom/Layout/ElementType.h"

namespace scaleloom::sim {

/// One row of an operand, which is 32 bytes in every MMA.
class MmaRow {
public:
  static constexpr int kBytes = 32;
  /// The bits that a sum keeps below its largest term: in general, in Hopper's
  /// FP8 instructions, and for dense FP4.
  static constexpr int kKeptBits = 25, kHopperFp8KeptBits = 13,
                       kFp4KeptBits = 35;

  /// How FP4 and FP6 codes lie in those bytes (PTX ISA, "Packing formats of
  /// elements in Tensor and Shared memory", and "mma").
  enum class Packing : uint8_t {
    Dense,
    /// kind::mxf8f6f4 in shared memory: each run of 16 codes is packed densely,
    /// and then padded to 16 bytes.
    PaddedGroups,
    /// kind::mxf8f6f4 in registers: each code has a byte, in which FP6 takes
    /// bits 0 to 5, and FP4 bits 2 to 5.
    PaddedCodes,
  };

  MmaRow() = default;
  MmaRow(ElementType type, const uint8_t *bytes,
         Packing packing = Packing::Dense);

  /// Applies `count` block scales, from byte `first` of `word` on.
  void scale(ElementType type, uint32_t word, int first, int count);

  /// Adds the dot product of two rows to `sum`, rounding as tensor cores do. It
  /// aligns the products and `sum` to the largest of them, truncates each to
  /// `keptBits` below that, adds them, and truncates to f32. Products of dense
  /// FP4 are first summed exactly in groups of 16.
  float multiplyAdd(const MmaRow &other, float sum,
                    int keptBits = kKeptBits) const;

private:
  std::array<double, 2 * kBytes> values;
  int size = 0;
};

/// Where a matrix whose rows run along K lies in shared memory.
struct MatrixDescriptor {
  static MatrixDescriptor forWgmma(uint64_t bits);
  static MatrixDescriptor forTcgen05(uint64_t bits);

  uint64_t getAddress(int row, int byte) const;
  MmaRow read(SharedMemory &shared, ElementType type, int row,
              MmaRow::Packing packing = MmaRow::Packing::Dense) const;

  uint64_t start;
  /// With no swizzle, the distance from 16 bytes of a row to its next 16.
  uint64_t leadingBytes;
  /// The distance from one group of 8 rows to the next.
  uint64_t strideBytes;
  /// The bytes of a swizzled row; 0 for no swizzle.
  int width;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_TENSORCORE_H
