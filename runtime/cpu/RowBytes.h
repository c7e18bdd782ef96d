//===- RowBytes.h - One row of a matrix, unpacked ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_ROWBYTES_H
#define SCALELOOM_RUNTIME_CPU_ROWBYTES_H

#include "scaleloom/Layout/Format.h"

#include <array>

namespace scaleloom {

/// Where one row is written: a code per element, each in whole bytes, and the
/// row's scales at each level.
struct RowBytes {
  uint8_t *codes;
  std::array<uint8_t *, Format::kMaxLevels> scales = {};
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CPU_ROWBYTES_H
