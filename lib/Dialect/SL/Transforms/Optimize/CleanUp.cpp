//===- CleanUp.cpp - Tidying that spares foreign ops ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CLEANUP
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct CleanUpPass : sl::impl::CleanUpBase<CleanUpPass> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    tensor::CollapseShapeOp::getCanonicalizationPatterns(patterns,
                                                         &getContext());
    tensor::ExpandShapeOp::getCanonicalizationPatterns(patterns, &getContext());
    // The IR is valid even if the patterns do not converge.
    (void)rewriteKnownOps(getOperation(), std::move(patterns));
    mergeEqualKnownOps(getOperation());
  }
};
} // namespace
