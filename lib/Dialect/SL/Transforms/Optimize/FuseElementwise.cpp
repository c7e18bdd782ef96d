//===- FuseElementwise.cpp - Fusing the work between dots -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::sl {
#define GEN_PASS_DEF_FUSEELEMENTWISE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

/// Fuses unless that would compute something more than once.
static bool shouldFuse(OpOperand *use) {
  constexpr size_t maxSize = 256;
  auto producer = use->get().getDefiningOp<linalg::GenericOp>();
  auto consumer = dyn_cast<linalg::GenericOp>(use->getOwner());
  if (!producer || !consumer || !isPointwiseAtAnyExtents(producer))
    return false;
  size_t work = producer.getBody()->getOperations().size() - 1;
  if (work == 0)
    return consumer.getNumReductionLoops() == 0 && producer->hasOneUse();
  // A consumer in another block may be in a loop, which would repeat the work
  // in each round.
  return producer->hasOneUse() &&
         producer->getBlock() == consumer->getBlock() &&
         consumer.getMatchingIndexingMap(use).isPermutation() &&
         work + consumer.getBody()->getOperations().size() <= maxSize;
}

namespace {
struct FuseElementwisePass
    : sl::impl::FuseElementwiseBase<FuseElementwisePass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    linalg::populateLinalgNamedOpsGeneralizationPatterns(patterns);
    linalg::populateElementwiseOpsFusionPatterns(patterns, shouldFuse);
    if (failed(applyPatternsGreedily(getOperation(), std::move(patterns)))) {
      getOperation().emitError("elementwise fusion did not converge");
      signalPassFailure();
    }
  }
};
} // namespace
