//===- HostIR.h - Working among the ops of another compiler ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_HOSTIR_H
#define SCALELOOM_DIALECT_SL_UTILS_HOSTIR_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

#include "mlir/IR/PatternMatch.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "llvm/ADT/SetVector.h"

namespace mlir::sl {

/// A ranked tensor with no encoding, of an element type that we store, and
/// within our limits. It has at most one `?`, as the index algebra needs.
bool isSupportedTensor(Type type);

/// Whether `op` is of `sl`, or of the dialects that we build it from: `arith`,
/// `linalg` and `tensor`. Any other is foreign.
bool isKnownOp(Operation *op);

/// Whether every `?` in the function around `op` is one extent. `sl.max_m`
/// promises that; without it, there must be no way for a second to arise.
bool hasOneExtent(Operation *op);
/// Whether `hasOneExtent` holds, or the function names its extents.
bool knowsExtents(Operation *op);

/// The ops of type `Op` under `root`, in any region, in post-order.
template <typename Op> SmallVector<Op> collectOps(Operation *root) {
  SmallVector<Op> ops;
  root->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

/// The operands of `op`, and the values from outside that its regions use.
SetVector<Value> getEverythingUsed(Operation *op);

/// The known ops from which `roots` are computed.
DenseSet<Operation *> findKnownSources(ValueRange roots);

/// Applies the patterns, folds, and erases what is dead; but among known ops
/// only.
LogicalResult rewriteKnownOps(Operation *root,
                              const FrozenRewritePatternSet &patterns);
void eraseDeadKnownOps(Operation *root);
/// Common subexpression elimination, among known ops only.
void mergeEqualKnownOps(Operation *root);

/// Changes scaled types in place, in signatures and in foreign ops too.
void replaceScaledTypes(Operation *root,
                        function_ref<Type(ScaledType)> replace);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_HOSTIR_H
