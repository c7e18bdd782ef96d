//===- Motion.cpp - Which steps may change places -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Motion.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

using namespace mlir;
using namespace mlir::sl;

bool kernel::usesState(Operation *op) {
  return op
      ->walk([](StepOpInterface step) {
        auto launch = dyn_cast<LaunchOp>(*step);
        return (launch && launch.getEndsState()) ||
                       llvm::any_of(step->getOperandTypes(),
                                    llvm::IsaPred<ReferenceTypeInterface>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

LogicalResult kernel::prepareToHoist(Operation *op, Operation *anchor) {
  SetVector<Value> needed = getEverythingUsed(op);
  if (usesState(op) || usesState(anchor))
    return failure();
  SmallVector<Operation *> hoisted;
  for (Operation *between = op->getPrevNode(); between != anchor;
       between = between->getPrevNode()) {
    if (usesState(between))
      return failure();
    if (llvm::none_of(between->getResults(),
                      [&](Value result) { return needed.contains(result); }))
      continue;
    if (between->getNumRegions() > 0 || !isPure(between) ||
        llvm::any_of(between->getOperands(), [&](Value input) {
          return input.getDefiningOp() == anchor;
        }))
      return failure();
    needed.insert_range(between->getOperands());
    hoisted.push_back(between);
  }
  for (Operation *between : llvm::reverse(hoisted))
    between->moveBefore(anchor);
  return success();
}
