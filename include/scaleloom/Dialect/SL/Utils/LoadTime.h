//===- LoadTime.h - What weights and constants determine --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_LOADTIME_H
#define SCALELOOM_DIALECT_SL_UTILS_LOADTIME_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::sl {

/// Which of `count` layers a call wants. Loading can compute them all.
struct LayerChoice {
  explicit operator bool() const { return bool(index); }
  bool operator==(const LayerChoice &) const = default;

  /// Null if the value is the same in every call.
  Value index = {};
  int64_t count = 0;
};

/// The values of `findLoadTimeValues`, each with the choice that it depends on.
using LoadTimeValues = DenseMap<Value, LayerChoice>;
LoadTimeValues analyzeLoadTime(func::FuncOp function);

/// Whether `value` is known at load, and depends on no choice.
bool isFixedAtLoad(Value value);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_LOADTIME_H
