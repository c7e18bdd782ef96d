//===- Builtin.h - Our own back ends ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_BUILTIN_H
#define SCALELOOM_LIB_BACKEND_BUILTIN_H

#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

const Backend &getCpuBackend();
const Backend &getCudnnBackend();
const Backend &getNVVMBackend();
const Backend &getROCDLBackend();

/// The `rank` of each kind of kernel. A target tries them in this order, from
/// all of its back ends together.
enum KernelRank : uint8_t {
  /// With few rows, reading the weights is all that counts.
  FewRowsRank,
  /// Our kernels have not been timed on hardware, so a vendor's library comes
  /// before them.
  LibraryRank,
  TiledRank,
  LastResortRank,
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_BUILTIN_H
