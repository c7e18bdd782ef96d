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

/// Where a loop carries a value that it never changes, makes its regions use
/// the original value directly. JAX passes weights and sizes into a loop that
/// way.
void bypassLoops(Operation *root);

/// Builds `scf` ops for `while`, `case` or `if`, and leaves the original whole.
LogicalResult importControlFlow(Operation *op, const ImportScope &scope);

/// Builds a verified `dynamic_update_slice` as an `sl.scatter`, which can work
/// in place. Null if a scatter cannot express it, or would gain nothing.
Value createUpdateAsScatter(SourceOp &source);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_CONTROLFLOW_H
