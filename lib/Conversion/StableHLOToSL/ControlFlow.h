//===- ControlFlow.h - Loops and branches -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_CONTROLFLOW_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_CONTROLFLOW_H

#include "SourceOp.h"

namespace mlir::sl {

/// What the import of a region needs of its function's importer.
struct ImportScope {
  OpBuilder &builder;
  /// Several values, for a tuple.
  DenseMap<Value, SmallVector<Value>> &translations;
  /// Builds an op's translation where `builder` is.
  function_ref<LogicalResult(Operation *)> importOp;
  function_ref<LogicalResult(Operation *, Type)> checkType;
};

/// `name` is without the dialect's prefix.
bool isControlFlow(StringRef name);

/// Has each loop's regions read what the loop never changes from outside. JAX
/// passes weights and sizes through a loop that way.
void bypassLoops(Operation *root);

/// Builds `scf` ops for `while`, `case` or `if`, and leaves the original whole.
LogicalResult importControlFlow(Operation *op, const ImportScope &scope);

/// Says a valid `dynamic_update_slice` as an `sl.scatter`, which can work in
/// place. Null if that cannot hold it, or would gain nothing.
Value createUpdateAsScatter(SourceOp &source);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_CONTROLFLOW_H
