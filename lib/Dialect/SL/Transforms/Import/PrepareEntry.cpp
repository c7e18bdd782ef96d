//===- PrepareEntry.cpp - Settling what is compiled -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

namespace mlir::sl {
#define GEN_PASS_DEF_PREPAREENTRY
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

static LogicalResult setBound(func::FuncOp function, int64_t bound) {
  if (bound != 0)
    function->setAttr(SLDialect::kMaxMAttr,
                      Builder(function).getI64IntegerAttr(bound));
  bool isDynamic = llvm::any_of(function.getArgumentTypes(), [](Type type) {
    return ShapedType::isDynamicShape(getShape(type));
  });
  if (isDynamic && !function->hasAttr(SLDialect::kMaxMAttr))
    return function.emitError(
        "a dynamic dimension needs a bound; pass --max-m, "
        "or give the function the attribute 'sl.max_m'");
  return success();
}

namespace {
struct PrepareEntryPass : sl::impl::PrepareEntryBase<PrepareEntryPass> {
  using Base::Base;

  void runOnOperation() override {
    FailureOr<func::FuncOp> entry = findEntry(getOperation());
    if (failed(entry) || failed(checkEntry(*entry)) ||
        failed(markWeights(*entry, weightArgs)) ||
        failed(setBound(*entry, maxM)))
      return signalPassFailure();
    undoHoisting(*entry);
    eraseOtherFunctions(*entry);
  }
};
} // namespace
