//===- BitField.h - A named field of a hardware word ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_BITFIELD_H
#define SCALELOOM_SIMULATOR_PTX_BITFIELD_H

#include <cstdint>

namespace scaleloom::sim {

/// The bits from `first` to `last`, both included, as the manual's tables give
/// them.
struct BitField {
  constexpr uint64_t getMask() const {
    return (~uint64_t(0) >> (63 - last + first)) << first;
  }
  constexpr uint64_t read(uint64_t word) const {
    return (word & getMask()) >> first;
  }

  int first, last;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_BITFIELD_H
