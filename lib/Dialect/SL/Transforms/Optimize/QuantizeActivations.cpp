//===- QuantizeActivations.cpp - Narrowing on request ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Activations.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

namespace mlir::sl {
#define GEN_PASS_DEF_QUANTIZEACTIVATIONS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct QuantizeActivationsPass
    : sl::impl::QuantizeActivationsBase<QuantizeActivationsPass> {
  using Base::Base;

  void runOnOperation() override {
    if (llvm::Error error = checkActivations(activations)) {
      emitError(UnknownLoc::get(&getContext()), toString(std::move(error)));
      return signalPassFailure();
    }
    for (DotOp dot : collectOps<DotOp>(getOperation())) {
      bool isLhsScaled = getFormat(dot.getLhs().getType()).isQuantized();
      bool isRhsScaled = getFormat(dot.getRhs().getType()).isQuantized();
      OpOperand &plain =
          isLhsScaled ? dot.getRhsMutable() : dot.getLhsMutable();
      if (isLhsScaled == isRhsScaled || isa<ScaledType>(plain.get().getType()))
        continue;
      ExtentBuilder builder(OpBuilder(dot), plain.get());
      llvm::Expected<Value> narrowed =
          narrowActivations(builder, dot.getLoc(), plain.get(), activations);
      if (!narrowed) {
        dot.emitError(toString(narrowed.takeError()));
        return signalPassFailure();
      }
      plain.set(*narrowed);
    }
  }
};
} // namespace
