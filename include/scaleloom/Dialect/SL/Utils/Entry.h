//===- Entry.h - The function that a plan runs ----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_ENTRY_H
#define SCALELOOM_DIALECT_SL_UTILS_ENTRY_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

#include "scaleloom/Layout/Signature.h"

namespace mlir::sl {

/// `@main`, or else the only public function. Reports an error if there is
/// none.
FailureOr<func::FuncOp> findEntry(ModuleOp module);

/// Fails unless the function takes and returns tensors, all of its values have
/// types and sizes that we support, and the size of each `?` follows from the
/// arguments.
LogicalResult checkEntry(func::FuncOp function);
/// The same, but it leaves the ops that are `isExempt` to their own verifiers.
LogicalResult checkEntry(func::FuncOp function,
                         function_ref<bool(Operation *)> isExempt);

/// Refuses the forms of upstream ops that we would not compute faithfully.
LogicalResult checkSupportedOp(Operation *op);

/// For a function that names its extents: each `?` of an argument has a
/// formula, and a call can find every name.
LogicalResult checkExtentNames(func::FuncOp function);
/// For an op of such a function: its sizes are known, those that must be equal
/// are, and each is within our limits.
LogicalResult checkExtentsAgree(Operation *op);

/// Whether each `?` in the result is the function's extent, given that each in
/// the operands is.
bool keepsDynamicExtent(Operation *op);

/// Gives these arguments the attribute `sl.weight`.
LogicalResult markWeights(func::FuncOp function, ArrayRef<unsigned> indices);

/// Erases the functions of its module that `entry` never reaches.
void eraseOtherFunctions(func::FuncOp entry);

/// Replaces each `sl.at_load` by its body.
void undoHoisting(Operation *root);

struct Signature {
  /// The function must have passed `checkEntry`.
  explicit Signature(func::FuncOp function);

  std::vector<scaleloom::TensorSpec> arguments, results;
  /// 0 if the function states no bound, or names its extents.
  int64_t maxExtent = 0;
  /// 0 unless it has an `nn.context`.
  int64_t maxContext = 0;
};

/// With `?` written as plans and signatures write it.
std::vector<int64_t> toRuntimeShape(ArrayRef<int64_t> shape);

/// The values of `function` that its weights and constants alone determine. A
/// dequantized value is never one, so that weights do not grow in memory. Nor
/// is a dot that is routed to a GPU, as loading runs on the host. They include
/// what also depends on the choice of one layer: see LoadTime.h.
DenseSet<Value> findLoadTimeValues(func::FuncOp function);
/// The same for one value, which may also have been hoisted to load time.
bool isKnownAtLoad(Value value);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_ENTRY_H
