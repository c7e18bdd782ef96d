//===- SLOps.h - Ops on block-scaled tensors ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLOPS_H
#define SCALELOOM_DIALECT_SL_IR_SLOPS_H

#include "scaleloom/Dialect/SL/IR/SLTypes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "scaleloom/Dialect/SL/IR/SLOps.h.inc"

namespace mlir::sl {

/// Whether `value` is a function argument marked `sl.weight`.
bool isWeightArgument(Value value);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_IR_SLOPS_H
