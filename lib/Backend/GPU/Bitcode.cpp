//===- Bitcode.cpp - The kernels of the `device` folders ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "GpuBackend.h"

#define SL_EMBED(NAME, FILE)                                                   \
  asm(".pushsection .rodata\n.balign 16\n" #NAME                               \
      "Begin: .incbin \"" SCALELOOM_KERNEL_BITCODE "/" FILE "\"\n" #NAME       \
      "End:\n.popsection");                                                    \
  extern "C" __attribute__((visibility("hidden"))) const char NAME##Begin[],   \
      NAME##End[]

SL_EMBED(slAmdgcn, "amdgcn.bc");
SL_EMBED(slNvptx, "nvptx.bc");

llvm::StringRef mlir::sl::getKernelBitcode(DeviceKind device) {
  return device == DeviceKind::Hip
             ? std::string_view(slAmdgcnBegin, slAmdgcnEnd)
             : std::string_view(slNvptxBegin, slNvptxEnd);
}
