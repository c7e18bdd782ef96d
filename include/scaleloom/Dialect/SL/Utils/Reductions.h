//===- Reductions.h - What a linalg reduction does --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_REDUCTIONS_H
#define SCALELOOM_DIALECT_SL_UTILS_REDUCTIONS_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::sl {

/// If `op` reduces, and its body ends by joining the result so far to a term
/// that does not depend on it, the binary op that joins them. Otherwise null.
Operation *findCombiner(linalg::LinalgOp op);

/// Whether `op` adds up floats, which may be done in any order.
bool isFloatSum(linalg::LinalgOp op);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_REDUCTIONS_H
