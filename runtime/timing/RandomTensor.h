//===- RandomTensor.h - Data to time a kernel on ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_TIMING_RANDOMTENSOR_H
#define SCALELOOM_RUNTIME_TIMING_RANDOMTENSOR_H

#include "scaleloom/Layout/Npy.h"
#include "scaleloom/Layout/Signature.h"

namespace scaleloom::timing {

enum class Role : uint8_t {
  /// Floats from -4 to 4, or any integer codes.
  Codes,
  /// From 0.5 to 2.
  Scales,
  /// Below 128.
  Tokens,
};

/// Timings need random data, because a GPU's clock rate depends on its power
/// draw, and that on the data.
HostTensor makeRandom(ElementType type, std::vector<int64_t> shape, Role role,
                      uint64_t seed);

} // namespace scaleloom::timing

#endif // SCALELOOM_RUNTIME_TIMING_RANDOMTENSOR_H
