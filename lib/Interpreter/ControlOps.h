//===- ControlOps.h - Loops, branches and stacks ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_INTERPRETER_CONTROLOPS_H
#define SCALELOOM_LIB_INTERPRETER_CONTROLOPS_H

#include "Values.h"

namespace mlir::sl::interpreter {

/// Evaluates all of a block but its terminator. Its arguments must be set.
LogicalResult evaluateBlock(Block &block, State &state);

/// For the ops that run regions of tensors or pass values on. Nothing for any
/// other op.
std::optional<LogicalResult> evaluateControlOp(Operation *op, State &state);

} // namespace mlir::sl::interpreter

#endif // SCALELOOM_LIB_INTERPRETER_CONTROLOPS_H
