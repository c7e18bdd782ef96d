//===- DlKernels.h - AMD's tiled dots ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_DLKERNELS_H
#define SCALELOOM_LIB_BACKEND_ROCDL_DLKERNELS_H

#include "device/DlDotConfig.h"
#include "scaleloom/Target/DeviceKernel.h"

namespace mlir::sl {

/// `dl_dot4`, `dl_dot2` or `dl_fma`, by what a word of its operands holds.
const DeviceKernel &getDlKernel(scaleloom::gpu::DotWord word);
/// `finish_split_dot`, which adds their partial sums if K is split.
const DeviceKernel &getFinishSplitKernel();

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_ROCDL_DLKERNELS_H
