//===- StreamKernels.h - AMD's dots of a few rows ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_STREAMKERNELS_H
#define SCALELOOM_LIB_BACKEND_ROCDL_STREAMKERNELS_H

#include "device/DlDotConfig.h"
#include "scaleloom/Target/DeviceKernel.h"
#include "scaleloom/Target/Kernels.h"

namespace mlir::sl {

/// `small_m_dot4`, `small_m_dot2` or `small_m_fma`, by what a word of its
/// activations holds.
const DeviceKernel &getStreamKernel(scaleloom::gpu::DotWord word);
/// The same, for the table of kernels.
Kernel describeStream(scaleloom::gpu::DotWord word);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_ROCDL_STREAMKERNELS_H
