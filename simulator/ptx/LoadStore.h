//===- LoadStore.h - Addresses in any state space ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_LOADSTORE_H
#define SCALELOOM_SIMULATOR_PTX_LOADSTORE_H

#include "ptx/Block.h"

namespace scaleloom::sim {

/// `address` is generic, or else within `space`.
const uint8_t *readMemory(Warp &warp, int lane, Space space, uint64_t address,
                          int64_t bytes);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_LOADSTORE_H
