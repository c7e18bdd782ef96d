//===- Reductions.cpp - What a linalg reduction does ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

Operation *sl::findCombiner(linalg::LinalgOp op) {
  if (op.getNumReductionLoops() == 0 || op->getNumResults() != 1)
    return nullptr;
  BlockArgument partial = op.getRegionOutputArgs()[0];
  Operation *last =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  return partial.hasOneUse() && *partial.user_begin() == last &&
                 last->hasOneUse() && last->getNumOperands() == 2
             ? last
             : nullptr;
}

bool sl::isFloatSum(linalg::LinalgOp op) {
  return isa_and_nonnull<arith::AddFOp>(findCombiner(op));
}
