//===- TensorMap.h - What the simulator keeps in a CUtensorMap --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_TENSORMAP_H
#define SCALELOOM_SIMULATOR_PTX_TENSORMAP_H

#include <array>
#include <cstdint>

namespace scaleloom::sim {

/// A tiled map, fastest dimension first. It fits the driver's 128 opaque bytes.
struct TensorMap {
  static constexpr uint32_t kMagic = 0x50414D54;
  static constexpr int kMaxRank = 5;
  /// Bit 85 of the map, which is wrong for a tensor of under `kLargeBytes`. See
  /// `repairSmallMap` in runtime/cuda/Launches.cpp.
  static constexpr uint64_t kIsLarge = 1 << 21, kLargeBytes = 128 << 10;

  uint64_t address;
  /// It is the second word, because CUTLASS and our runtime clear kIsLarge
  /// there in a real map.
  uint64_t flags;
  /// In bytes; the first is not used.
  std::array<uint64_t, kMaxRank> strides;
  std::array<uint32_t, kMaxRank> sizes, box;
  uint32_t magic;
  /// `swizzle` is the width of its pattern in bytes, or 0.
  uint8_t rank, elementBits, swizzle;
  /// Each 16 elements take 16 bytes of shared memory, though they are narrower.
  bool isPadded = false;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_TENSORMAP_H
