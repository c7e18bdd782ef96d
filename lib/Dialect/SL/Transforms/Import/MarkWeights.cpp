//===- MarkWeights.cpp - Naming the arguments that are fixed --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

namespace mlir::sl {
#define GEN_PASS_DEF_MARKWEIGHTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct MarkWeightsPass : sl::impl::MarkWeightsBase<MarkWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (weightArgs.empty())
      return;
    FailureOr<func::FuncOp> entry = findEntry(getOperation());
    if (failed(entry) || failed(markWeights(*entry, weightArgs)))
      signalPassFailure();
  }
};
} // namespace
