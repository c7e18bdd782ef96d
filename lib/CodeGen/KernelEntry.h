//===- KernelEntry.h - The function that a driver launches ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CODEGEN_KERNELENTRY_H
#define SCALELOOM_LIB_CODEGEN_KERNELENTRY_H

#include "scaleloom/Target/JointLaunch.h"

namespace llvm {
class Function;
class Module;
} // namespace llvm

namespace mlir::sl {

/// It calls the entry of the launch's one member. If there are several, it
/// calls the function from `defineMember` whose range has this block.
void defineEntry(llvm::Module &code, StringRef symbol,
                 const kernel::JointLaunch &launch, DeviceKind device);

/// A function of the launch's arguments and of the member's first block. It
/// calls the member's entry with the arguments that it would have alone.
llvm::Function &defineMember(llvm::Module &code, size_t index,
                             const kernel::JointLaunch::Member &member,
                             DeviceKind device);

/// Has such a function count blocks from its first, once all is inlined in it.
void rebaseBlocks(llvm::Function &member);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_KERNELENTRY_H
