//===- Fragments.h - Matrices in a warp's registers -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// How an MMA's operand is spread over a warp. A row has 32 bytes, and belongs
// to four adjacent lanes. Lane t of those four holds bytes 4t to 4t + 3 in one
// register, and bytes 16 + 4t to 19 + 4t in another. For B, which has 8 rows,
// those are registers 0 and 1. For A they are registers 0 and 2 for rows 0 to
// 7, and registers 1 and 3 for rows 8 to 15.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_FRAGMENTS_H
#define SCALELOOM_SIMULATOR_PTX_FRAGMENTS_H

#include "ptx/Decoder.h"
#include "ptx/TensorCore.h"

namespace scaleloom::sim {

using Registers = std::span<const Operand>;

inline ElementType takeOperandType(Decoder &decoder) {
  using enum ElementType;
  static const std::map<std::string_view, ElementType> types = {
      {"f16", F16},   {"bf16", BF16}, {"e4m3", E4M3}, {"e5m2", E5M2},
      {"e2m3", E2M3}, {"e3m2", E3M2}, {"e2m1", E2M1}};
  auto found = types.find(decoder.takeNext());
  if (found == types.end())
    decoder.refuse();
  return found->second;
}

inline MmaRow readRow(Warp &warp, ElementType type, Registers fragment, int row,
                      MmaRow::Packing packing = MmaRow::Packing::Dense) {
  std::array<uint8_t, MmaRow::kBytes> bytes;
  for (int word = 0; word < 8; ++word)
    storeCode(bytes.data(), word, 4,
              warp[fragment[row / 8 + word / 4 * fragment.size() / 2]]
                  [row % 8 * 4 + word % 4]);
  return {type, bytes.data(), packing};
}

/// The register and lane that hold one element of a 16-row accumulator.
inline uint64_t &locateSum(Warp &warp, Registers sums, int row, int column) {
  return warp[sums[column / 8 * 4 + row / 8 * 2 + column % 2]]
             [row % 8 * 4 + column % 8 / 2];
}

inline float toFloat(uint64_t bits) {
  return std::bit_cast<float>(uint32_t(bits));
}

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_FRAGMENTS_H
