//===- Loops.h - The ops that become generated code -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_UTILS_LOOPS_H
#define SCALELOOM_DIALECT_KERNEL_UTILS_LOOPS_H

#include "scaleloom/Dialect/Kernel/IR/KernelOps.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

namespace mlir::sl::kernel {

/// Whether `op` is computed by a generated loop over its one result: a `linalg`
/// op, a slice, a pad, a concatenation or a scatter.
bool isLoop(Operation *op);

/// The tensors whose elements a loop reads, each once.
SmallVector<Value> getLoopInputs(Operation *op);

/// The op that gives the result of an outlined loop.
Operation *getLoopRoot(func::FuncOp body);

/// The named extents that an outlined function uses, each once. Its code takes
/// their values after its buffers. `function` may be null.
Extents getPassedSizes(Operation *function);

/// Checks that `body` is an outlined loop from the inputs of `step` to its one
/// output, and that code can be generated for it.
LogicalResult verifyLoop(StepOpInterface step, func::FuncOp body);

/// If `op` reduces at least `lanes` elements along a row, in an order that does
/// not matter, the op that combines them. Otherwise null.
Operation *findSharedCombiner(Operation *op, int64_t lanes);

/// A GPU kernel has one dynamic size, which for a loop is the product of its
/// result's. So if the rows have a dynamic length and there is another `?`, the
/// kernel takes each element for a row.
inline bool isFlatOnDevice(RankedTensorType result) {
  return result.getNumDynamicDims() > 1 &&
         result.isDynamicDim(result.getRank() - 1);
}

/// What generated code computes for each element of a step's result.
struct ElementFunction {
  static ElementFunction forLoop(StepOpInterface step, FlatSymbolRefAttr body);
  /// The step's inputs from `firstInput` on are the epilogue's extra operands.
  static ElementFunction forEpilogue(StepOpInterface step,
                                     FlatSymbolRefAttr epilogue, Type sum,
                                     size_t firstInput);

  bool isLoop() const { return !sum; }
  bool operator==(const ElementFunction &) const = default;

  /// Null for a dot that has no epilogue.
  Operation *function;
  /// The type of a dot's sums.
  Type sum;
  SmallVector<Type> inputs;
  RankedTensorType result;
  /// The GPU threads that share a loop's reduction: 1, or a warp.
  int64_t lanes = 1;
};

} // namespace mlir::sl::kernel

#endif // SCALELOOM_DIALECT_KERNEL_UTILS_LOOPS_H
