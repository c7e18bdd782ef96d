//===- Prologues.h - For kernels that read a prologue -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A `kernel.prologue` computes a kernel's first input, such as a norm and a
// quantizer, as the kernel reads it. To support one, a kernel returns true from
// `readsPrologue`, adds `getPrologueBytes` to its shared memory, calls
// `definePrologue`, and reads through device/Prologue.h.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_PROLOGUES_H
#define SCALELOOM_LIB_BACKEND_GPU_PROLOGUES_H

#include "Specializer.h"

namespace mlir::sl {

/// The shared memory that the prologue of `launch` needs: a multiple of 16
/// bytes, and 0 if there is no prologue.
int64_t getPrologueBytes(kernel::LaunchOp launch);

/// Defines the PrologueConfig, also for a launch that has none.
void definePrologue(Specializer &specializer, kernel::LaunchOp launch);

/// Checks that a dot with a prologue has few enough rows.
LogicalResult verifyDotPrologue(kernel::LaunchOp launch);

/// `store_rows`, which writes out what a prologue gives.
const DeviceKernel &getStoreRowsKernel();

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_PROLOGUES_H
