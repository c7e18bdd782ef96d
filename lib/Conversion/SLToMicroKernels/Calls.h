//===- Calls.h - Calls of the micro-kernel API ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_SLTOMICROKERNELS_CALLS_H
#define SCALELOOM_LIB_CONVERSION_SLTOMICROKERNELS_CALLS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Writes functions on memrefs that call the API. As arguments, buffers outlive
/// the pointers that are taken from them, whatever deallocation the host runs.
class MicroKernelCalls {
public:
  /// What an SlMatrix states: codes and their scales, or values to quantize.
  struct Matrix {
    ElementType type;
    Layout layout;
    /// The data, then each level's scales; a null one is left out.
    SmallVector<Value> tensors;
  };

  explicit MicroKernelCalls(ModuleOp module)
      : module(module), symbols(module) {}

  /// Adds the functions that the others share, unless they are there.
  LogicalResult addPrelude();

  /// Each of these two returns a tensor: the packed bytes, or the dot's sums.
  Value createPack(OpBuilder &builder, Location location, const Matrix &b,
                   ScaledType packed);
  Value createDot(OpBuilder &builder, DotOp dot, const Format &formatOfA,
                  const Matrix &a, Value packed);

  static RankedTensorType getPackedType(ScaledType packed);

private:
  class Wrapper;

  ModuleOp module;
  SymbolTable symbols;
  llvm::StringMap<StringAttr> strings;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_SLTOMICROKERNELS_CALLS_H
