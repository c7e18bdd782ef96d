//===- RowMatcher.h - Loops that work along rows ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_ROWMATCHER_H
#define SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_ROWMATCHER_H

#include "scaleloom/Dialect/Kernel/Utils/Outliner.h"

namespace mlir::sl::kernel {

/// What a `kernel.prologue` needs, to give the value of some launches.
struct RowWork {
  /// Nothing if no prologue can stand for the launch that gives `value`. It is
  /// a quantizer, or a loop of a few cheap ops on one tensor, or both. The loop
  /// may also read vectors, and a function of a sum along each row.
  static std::optional<RowWork> match(Value value);

  bool findsGlobal() const {
    return !global && getFormat(result.getType()).levels.size() > 1;
  }

  /// Builds the op just after `result`, and gives its functions to `outliner`.
  PrologueOp build(Outliner &outliner) &&;

  Value result, source = {}, global = {};
  SmallVector<Value> vectors = {};
  OwningOpRef<func::FuncOp> term = {}, factor = {}, value = {};
  StringAttr rule = {};
};

} // namespace mlir::sl::kernel

#endif // SCALELOOM_LIB_DIALECT_KERNEL_TRANSFORMS_ROWMATCHER_H
