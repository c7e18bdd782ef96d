//===- Passes.h - Passes on the sl dialect --------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_H
#define SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"

namespace mlir::sl {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"

/// What `sl-fold-relayouts` applies.
void populateFoldRelayoutsPatterns(RewritePatternSet &patterns);

/// What `sl-raise-dequantize` does to one dot. It may leave dead ops. An
/// operand with a `?` is raised only if `knowsExtent`: see `knowsExtents`.
void raiseDequantizedOperands(DotOp dot, bool knowsExtent);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_H
