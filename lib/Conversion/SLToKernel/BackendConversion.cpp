//===- BackendConversion.cpp - Applying a back end's patterns -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The types do not change, so this needs no dialect conversion. Nor does it
// need the greedy driver, which would fold and move a host's own ops.
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"
#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Target/ModuleTarget.h"

#include "mlir/Rewrite/PatternApplicator.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// Applies one back end's patterns to the ops that it claims: the dots first,
/// and then the rest. An op that no pattern takes is an error.
class ClaimedOpRewriter final : RewriterBase::Listener {
public:
  ClaimedOpRewriter(const Backend &backend, const Target &target,
                    RewritePatternSet &&all)
      : backend(backend), target(target), patterns(std::move(all)),
        applicator(patterns) {
    applicator.applyDefaultCostModel();
  }

  /// Gives whether the back end claimed anything.
  FailureOr<bool> run(func::FuncOp function) {
    if (findClaimed(function).empty())
      return false;
    for (bool wantsDots : {true, false}) {
      eraseDeadKnownOps(function);
      erased.clear();
      for (Operation *op : findClaimed(function))
        if (!erased.contains(op) && isa<DotOp, RaggedDotOp>(op) == wantsDots &&
            failed(rewrite(op)))
          return failure();
    }
    eraseDeadKnownOps(function);
    return true;
  }

private:
  SmallVector<Operation *> findClaimed(func::FuncOp function) const {
    SmallVector<Operation *> ops;
    function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
      if (!backend.claims(op, target))
        return WalkResult::advance();
      ops.push_back(op);
      return WalkResult::skip();
    });
    return ops;
  }

  LogicalResult rewrite(Operation *op) {
    if (!isa<DotOp, RaggedDotOp>(op) && SLDialect::hasPin(op))
      op->emitWarning("this op is no sl.dot, so its pin has no effect");
    PatternRewriter rewriter(op->getContext());
    rewriter.setListener(this);
    reason = ("is not supported by " + backend.getTitle()).str();
    if (failed(applicator.matchAndRewrite(op, rewriter)))
      return op->emitOpError(reason);
    return success();
  }

  /// A loop takes its dynamic sizes from its `tensor.empty`. The step that
  /// replaces it has no such operand, so it states them in an attribute.
  void notifyOperationReplaced(Operation *op, ValueRange values) override {
    if (kernel::isLoop(op) &&
        values.front().getDefiningOp<kernel::StepOpInterface>())
      stateExtents(values.front().getDefiningOp(), op->getResult(0));
  }
  using Listener::notifyOperationReplaced;

  void notifyOperationErased(Operation *op) override { erased.insert(op); }
  void notifyMatchFailure(Location location,
                          function_ref<void(Diagnostic &)> explain) override {
    Diagnostic diagnostic(location, DiagnosticSeverity::Error);
    explain(diagnostic);
    reason = diagnostic.str();
  }

  const Backend &backend;
  const Target &target;
  FrozenRewritePatternSet patterns;
  PatternApplicator applicator;
  DenseSet<Operation *> erased;
  std::string reason;
};
} // namespace

FailureOr<bool> sl::convertWithBackends(ModuleOp module,
                                        ArrayRef<const Backend *> backends,
                                        StringRef targetName,
                                        StringRef cudnnVersion) {
  bool hasChanged = !hasModuleTarget(module);
  FailureOr<Target> target =
      settleModuleTarget(module, targetName, cudnnVersion);
  if (failed(target))
    return failure();
  const auto functions = llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [](func::FuncOp function) {
        return !function->hasAttr(kernel::KernelDialect::kOutlinedAttr);
      });

  kernel::Outliner outliner(module);
  const LoweringContext context = {*target, outliner};
  for (const Backend *backend : backends) {
    RewritePatternSet patterns(module.getContext());
    backend->populatePatterns(patterns, context);
    ClaimedOpRewriter rewriter(*backend, *target, std::move(patterns));
    for (func::FuncOp function : functions) {
      FailureOr<bool> hasClaimed = rewriter.run(function);
      if (failed(hasClaimed))
        return failure();
      hasChanged |= *hasClaimed;
    }
  }
  return hasChanged;
}
