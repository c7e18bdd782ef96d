//===- BindWeights.cpp - Checking parameters against a checkpoint ---------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Dialect/SL/Utils/WeightSource.h"
#include "weights/Checkpoint.h"

namespace mlir::sl {
#define GEN_PASS_DEF_BINDWEIGHTS
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct BindWeightsPass : sl::impl::BindWeightsBase<BindWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    WeightSource source = WeightSource::read(module);
    source.override({path, scaleLayout, nibbleOrder, rank});
    const SmallVector<ParameterOp> parameters = collectOps<ParameterOp>(module);
    if (parameters.empty() && !path.empty()) {
      emitError(module.getLoc(), "weights were given, but the graph has no "
                                 "sl.parameter to read from them");
      return signalPassFailure();
    }
    if (parameters.empty() || source.path.empty())
      return;

    source.write(module);
    std::shared_ptr<const scaleloom::Checkpoint> checkpoint =
        source.open(&getContext());
    if (!checkpoint)
      return signalPassFailure();
    for (ParameterOp op : parameters) {
      const scaleloom::Tensor *tensor = findParameter(*checkpoint, op);
      if (!tensor)
        return signalPassFailure();
      op.setStored(tensor->getStorage().getLayoutName());
    }
    std::vector<std::string> names;
    for (ParameterOp op : parameters)
      names.push_back(op.getName().str());
    if (std::optional<std::string> fault =
            checkpoint->findIgnoredOrder(names)) {
      emitError(module.getLoc(), *fault);
      return signalPassFailure();
    }
    if (failed(source.checkConfig(&getContext(), *checkpoint)))
      signalPassFailure();
  }
};
} // namespace
