//===- CpuBackend.h - The runtime's CPU kernels -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H
#define SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H

#include "scaleloom/Dialect/NN/IR/Cache.h"
#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

void populateCpuPatterns(RewritePatternSet &patterns,
                         const LoweringContext &context);

/// The type of a KV cache: `[key heads, pages, 32, width]`. A page has 16 keys
/// and then their values, with the codes in the runtime's own order. `window`
/// chooses the pool.
Type getCpuCacheType(Operation *op, RankedTensorType keys, nn::CacheType type,
                     int64_t window);

/// Succeeds on a step that is not the CPU's.
LogicalResult verifyCpuStep(kernel::StepOpInterface step);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_CPU_CPUBACKEND_H
