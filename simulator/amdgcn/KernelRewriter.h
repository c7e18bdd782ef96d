//===- KernelRewriter.h - An AMD kernel as a host coroutine -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_AMDGCN_KERNELREWRITER_H
#define SCALELOOM_SIMULATOR_AMDGCN_KERNELREWRITER_H

#include "amdgcn/Workgroup.h"

namespace llvm {
class Function;
} // namespace llvm

namespace scaleloom::sim {

/// Turns a kernel's LLVM IR into the code of one thread on the host. Its memory
/// accesses and AMDGPU intrinsics become calls of `workgroup`. If it has a
/// barrier or exchanges values between lanes, it becomes a coroutine that
/// suspends there. Throws for an instruction that is not simulated.
void rewriteForHost(llvm::Function &kernel, Workgroup &workgroup);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_AMDGCN_KERNELREWRITER_H
