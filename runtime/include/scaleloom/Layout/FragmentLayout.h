//===- FragmentLayout.h - Weights as MMA operands ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// NVIDIA's kernels make the weights the 16-row operand, A, of an MMA. This
// layout stores each lane's registers together, so that one 16-byte load needs
// no shuffle (PTX ISA, "Matrix Fragments for mma.m16n8k16"). As a RecordLayout:
//
//   repeat r/32 {                       a strip, which one warp multiplies
//     repeat c/128 { codes; scales }    a record, which one copy loads
//     scales per *; is_extreme ui8 per *
//   }
//
// A record has the scales that vary along K, and the strip's trailer has the
// rest. Scales that rows or records share are repeated. Integers of 5 and 6
// bits take a byte. FP6 takes six bits: the low four as 4-bit codes do, and the
// high two in a field of their own. All padding is zero bytes.
//
// A row is extreme if it has a code that is not finite, or an E8M0 scale that
// would take a folded value out of bf16's range. Kernels sum it on a slow path.
//
// Two fields are encoded so that a shift and a mask make a pair of bf16 values:
// see `kE2M1Bits` and `hasNormalizedScales`.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTLAYOUT_H
#define SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTLAYOUT_H

#include "scaleloom/Layout/Format.h"
#include "scaleloom/Layout/Layout.h"

namespace scaleloom {

class FragmentLayout {
public:
  static constexpr int64_t kRows = 32, kColumns = 128;

  /// The format must have no fault.
  FragmentLayout(const Format &format, MmaType mma);

  /// Why an MMA of that type cannot read weights of `format`, or nothing if it
  /// can.
  static std::optional<std::string> findFault(const Format &format,
                                              MmaType mma);
  /// I8 if both operands fit it, since integer MMAs are twice as fast.
  static MmaType chooseMma(const Format &lhs, const Format &rhs);

  /// The same layout as the text of a RecordLayout.
  std::string spell() const;
  /// The digits of a record's codes, or of their low four bits.
  Layout getCodeOrder() const;
  int getCodeBits() const;

  int64_t getRecordBytes() const { return recordBytes; }
  int64_t getStripBytes(int64_t columns) const {
    return divideCeil(columns, kColumns) * recordBytes + trailerBytes;
  }
  int64_t getBytes(int64_t rows, int64_t columns) const {
    return divideCeil(rows, kRows) * getStripBytes(columns);
  }
  /// In bytes: from the start of a record for an inner level (see
  /// `Format::getNumInnerLevels`), and from the start of the trailer otherwise.
  int64_t getScalesStart(size_t level) const { return scalesStart[level]; }
  /// The columns of a record that share one scale of an inner level.
  int64_t getBlockColumns(size_t level) const;

  FragmentScaling getScaling() const;

  /// Whether the first level's E4M3 scales are stored as E5M3 with no sign and
  /// no subnormals. A scale's sign moves to its codes, and the codes of a zero
  /// scale become zeros, so every value stays the same.
  bool hasNormalizedScales() const;

private:
  Format format;
  MmaType mma;
  int64_t recordBytes, trailerBytes = 0;
  std::array<int64_t, Format::kMaxLevels> scalesStart = {};
};

/// "bf16" or "i8".
std::string_view getName(MmaType mma);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_INCLUDE_SCALELOOM_LAYOUT_FRAGMENTLAYOUT_H
