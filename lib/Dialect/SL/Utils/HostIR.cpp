//===- HostIR.cpp - Working among the ops of another compiler -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::sl;

bool sl::isSupportedTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  auto dropError = [&] {
    InFlightDiagnostic error = emitError(UnknownLoc::get(type.getContext()));
    error.abandon();
    return error;
  };
  return tensor && !tensor.getEncoding() &&
         lookupElementType(tensor.getElementType()) &&
         succeeded(checkShape(dropError, tensor.getShape()));
}

bool sl::isKnownOp(Operation *op) {
  return isa_and_nonnull<arith::ArithDialect, linalg::LinalgDialect, SLDialect,
                         tensor::TensorDialect>(op->getDialect());
}

static int64_t countUnknownSizes(Type type) {
  if (isa<RankedTensorType, ScaledType>(type))
    return llvm::count_if(getShape(type), ShapedType::isDynamic);
  // A memref or an unranked tensor has sizes that we cannot name. Counting it
  // as two rules out a single extent.
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped && !shaped.hasStaticShape() ? 2 : 0;
}

bool sl::hasOneExtent(Operation *op) {
  auto function = isa<func::FuncOp>(op) ? cast<func::FuncOp>(op)
                                        : op->getParentOfType<func::FuncOp>();
  if (!function || namesExtents(function))
    return false;
  if (function->hasAttr(SLDialect::kMaxMAttr))
    return true;
  int64_t sizes = 0;
  for (Type type : function.getArgumentTypes())
    sizes += countUnknownSizes(type) * (isa<RankedTensorType>(type) ? 1 : 2);
  auto addsExtent = [](Operation *inner) {
    return llvm::any_of(inner->getResultTypes(), countUnknownSizes) &&
                   !(isKnownOp(inner) && keepsDynamicExtent(inner))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return sizes == 1 && !function.walk(addsExtent).wasInterrupted();
}

bool sl::knowsExtents(Operation *op) {
  return namesExtents(op) || hasOneExtent(op);
}

SetVector<Value> sl::getEverythingUsed(Operation *op) {
  SetVector<Value> used(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), used);
  return used;
}

DenseSet<Operation *> sl::findKnownSources(ValueRange roots) {
  DenseSet<Operation *> sources;
  for (SmallVector<Value> pending(roots); !pending.empty();) {
    Operation *op = pending.pop_back_val().getDefiningOp();
    if (!op || !isKnownOp(op) || !sources.insert(op).second)
      continue;
    llvm::append_range(pending, op->getOperands());
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      pending.push_back(use->get());
    });
  }
  return sources;
}

LogicalResult sl::rewriteKnownOps(Operation *root,
                                  const FrozenRewritePatternSet &patterns) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (isKnownOp(op))
      ops.push_back(op);
  });
  return applyOpPatternsGreedily(
      ops, patterns,
      GreedyRewriteConfig().setStrictness(
          GreedyRewriteStrictness::ExistingAndNewOps));
}

void sl::eraseDeadKnownOps(Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
    if (isKnownOp(op) && isOpTriviallyDead(op))
      op->erase();
  });
}

void sl::mergeEqualKnownOps(Operation *root) {
  using Equivalence = OperationEquivalence;
  const DominanceInfo dominance(root);
  DenseMap<llvm::hash_code, SmallVector<Operation *, 1>> seen;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isKnownOp(op) || op->getNumResults() == 0 || !isMemoryEffectFree(op))
      return WalkResult::advance();
    // Nothing may be used across the edge of an isolated op.
    SmallVector<Operation *, 1> &earlier = seen[llvm::hash_combine(
        op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>(),
        Equivalence::computeHash(op, Equivalence::directHashValue,
                                 Equivalence::ignoreHashValue,
                                 Equivalence::IgnoreLocations))];
    for (Operation *other : earlier)
      if (dominance.properlyDominates(other, op, /*enclosingOpOk=*/false) &&
          Equivalence::isEquivalentTo(other, op,
                                      Equivalence::IgnoreLocations)) {
        op->replaceAllUsesWith(other);
        op->erase();
        return WalkResult::skip();
      }
    earlier.push_back(op);
    return WalkResult::skip();
  });
}

void sl::replaceScaledTypes(Operation *root,
                            function_ref<Type(ScaledType)> replace) {
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](ScaledType type) {
    return std::pair(replace(type), WalkResult::skip());
  });
  replacer.recursivelyReplaceElementsIn(root, /*replaceAttrs=*/true,
                                        /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);
}
