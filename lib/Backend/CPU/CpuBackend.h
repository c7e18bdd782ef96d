//===- CpuBackend.h - The runtime's CPU kernels -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H
#define SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H

#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

void populateCpuPatterns(RewritePatternSet &patterns,
                         const LoweringContext &context);

/// For each key head, the panels that the runtime keeps of a context's keys and
/// values.
RankedTensorType getCpuCacheType(Operation *op, RankedTensorType keys);

/// Succeeds on a step that is not the CPU's.
LogicalResult verifyCpuStep(kernel::StepOpInterface step);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H
