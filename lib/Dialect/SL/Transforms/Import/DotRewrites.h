//===- DotRewrites.h - One dot as a sum of others ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DOTREWRITES_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DOTREWRITES_H

#include "BlockedOperand.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"

namespace mlir::sl {

/// Multiplies the other operand of `weight`'s dot by the scales that `parts`
/// leave out, once for each block of `rows`. Several blocks become the batch of
/// a new dot. Returns false, and changes nothing, if the shapes do not allow
/// it.
bool moveScalesAcross(OpBuilder &builder, OpOperand &weight, ScaledParts parts,
                      const AxisOrder &rows, int64_t block);

/// If `operand` is a join along its rows or K, replaces its dot by one for each
/// piece. Returns those.
SmallVector<DotOp> splitAtJoin(OpOperand &operand);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DOTREWRITES_H
