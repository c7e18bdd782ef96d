//===- Lanes.h - Which lane an exchange reads -------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// From AMD's "Vega" 7nm Instruction Set Architecture: the DPP_CTRL table under
// "DPP", and "DS_SWIZZLE_B32 Details".
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_AMDGCN_LANES_H
#define SCALELOOM_SIMULATOR_AMDGCN_LANES_H

#include <cstdint>

namespace scaleloom::sim {

/// Whether a DPP (data-parallel primitives) control is simulated: the quad
/// permutes, and the shifts, rotations, mirrors and broadcasts of 16-lane rows.
inline bool isSimulatedDpp(uint32_t control) {
  return control < 0x100 || (control < 0x130 && control % 16 != 0) ||
         (control >= 0x140 && control <= 0x143);
}

/// The lane that `lane` reads, or -1 if there is none.
inline int32_t getDppSource(uint32_t control, uint32_t lane) {
  const uint32_t row = lane & ~15U, place = lane % 16, count = control % 16;
  if (control < 0x100) // quad_perm
    return int32_t((lane & ~3U) | (control >> lane % 4 * 2 & 3));
  if (control < 0x110) // row_shl
    return place + count < 16 ? int32_t(lane + count) : -1;
  if (control < 0x120) // row_shr
    return place >= count ? int32_t(lane - count) : -1;
  if (control < 0x130) // row_ror
    return int32_t(row | (place - count) % 16);
  if (control == 0x140) // row_mirror
    return int32_t(lane ^ 15);
  if (control == 0x141) // row_half_mirror
    return int32_t(lane ^ 7);
  if (control == 0x142) // row_bcast:15
    return int32_t(row) - 1;
  return lane >= 32 ? 31 : -1; // row_bcast:31
}

/// Only ds_swizzle's bit-mask mode is simulated. Its offset holds three 5-bit
/// masks for the lane's number: AND, OR and XOR.
inline bool isSimulatedSwizzle(uint64_t offset) { return offset < 0x8000; }

inline int32_t getSwizzleSource(uint32_t offset, uint32_t lane) {
  const uint32_t kept = offset & 31, set = offset >> 5 & 31,
                 flipped = offset >> 10 & 31;
  return int32_t((lane & 32) | (((lane & kept) | set) ^ flipped));
}

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_AMDGCN_LANES_H
