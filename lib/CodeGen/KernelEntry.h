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

/// Defines the kernel `symbol`. With one member in the launch, it calls that
/// member's entry. Several members each own a range of blocks, and a block
/// calls the `defineMember` function of its owner.
void defineEntry(llvm::Module &code, StringRef symbol,
                 const kernel::JointLaunch &launch, DeviceKind device);

/// Defines a function that takes the joint launch's arguments and the number of
/// the member's first block. It calls the member's entry with the arguments
/// that a launch of its own would pass.
llvm::Function &defineMember(llvm::Module &code, size_t index,
                             const kernel::JointLaunch::Member &member,
                             DeviceKind device);

/// Subtracts the member's first block from each read of the block index in a
/// `defineMember` function. Call it after inlining, so that it sees every read.
void rebaseBlocks(llvm::Function &member);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CODEGEN_KERNELENTRY_H
