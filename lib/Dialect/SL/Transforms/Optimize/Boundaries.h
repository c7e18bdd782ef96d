//===- Boundaries.h - Where values pass between regions -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_OPTIMIZE_BOUNDARIES_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_OPTIMIZE_BOUNDARIES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::sl {

/// Slot `i` of every source flows to slot `i` of every sink, and nowhere else.
/// So a slot may change its type, if all of them change.
struct Boundary {
  SmallVector<MutableArrayRef<OpOperand>> sources;
  SmallVector<ValueRange> sinks;
  /// Set if the slots are its arguments or its results.
  func::FuncOp function = {};
  bool isResults = false;
  /// The first sink is a loop's body, which runs more often than the others.
  bool isLoop = false;

  size_t size() const { return sinks.front().size(); }

  /// Replaces each source's value by `make(builder, source's values)`, and
  /// gives the sinks its type. Their uses are for the caller to mend.
  void replaceSlot(size_t slot,
                   function_ref<Value(OpBuilder &, ValueRange)> make);
};

/// Those of `scf.for`, `scf.while`, `scf.if`, and of private functions that are
/// only ever called.
std::vector<Boundary> findBoundaries(ModuleOp module);

/// Slots that nothing reads any more. They go together, at the end, as removing
/// one rebuilds ops that boundaries point into.
class DeadSlots {
public:
  /// The slot stops using its values at once.
  void add(Boundary &boundary, size_t slot);
  void erase();

private:
  SmallVector<Operation *> placeholders;
  SmallVector<BlockArgument> arguments;
  llvm::MapVector<Operation *, llvm::BitVector> results, functionResults;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_OPTIMIZE_BOUNDARIES_H
