//===- KernelName.h - What a report calls a dot's kernel --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_PIPELINES_KERNELNAME_H
#define SCALELOOM_LIB_PIPELINES_KERNELNAME_H

#include "scaleloom/Target/Kernels.h"

namespace mlir::sl {

/// The kernel that a DotOp or a RaggedDotOp is routed to, or the fallback's
/// name if the dot falls back. Empty before routing.
template <typename Dot> StringRef getReportedKernel(Dot dot) {
  return dot.getFallback() ? StringRef(kFallbackKernel)
                           : dot.getKernel().value_or("");
}

} // namespace mlir::sl

#endif // SCALELOOM_LIB_PIPELINES_KERNELNAME_H
