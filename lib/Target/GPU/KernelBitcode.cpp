//===- KernelBitcode.cpp - The bitcode of kernels/ ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "KernelLibrary.h"

asm(".pushsection .rodata\n.balign 16\n"
    "slKernelsBegin: .incbin \"" SCALELOOM_KERNEL_BITCODE "\"\n"
    "slKernelsEnd:\n.popsection");
extern "C" __attribute__((visibility("hidden"))) const char slKernelsBegin[],
    slKernelsEnd[];

llvm::StringRef mlir::sl::getKernelBitcode() {
  return {slKernelsBegin, size_t(slKernelsEnd - slKernelsBegin)};
}
