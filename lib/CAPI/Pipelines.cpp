//===- Pipelines.cpp - Our passes and plans, for C ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom-c/Pipelines.h"
#include "scaleloom/Pipelines/Lowering.h"
#include "scaleloom/Pipelines/Pipelines.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Pass.h"
#include "mlir/CAPI/Support.h"

using namespace mlir;
using namespace mlir::sl;

void mlirSLRegisterPasses() { registerPasses(); }

static auto reportTo(MlirStringCallback onError, void *userData) {
  return [=](const Twine &message) {
    if (onError)
      onError(wrap(StringRef(message.str())), userData);
    return failure();
  };
}

MlirLogicalResult mlirSLAddPipeline(MlirOpPassManager passes,
                                    MlirStringRef options,
                                    MlirStringCallback onError,
                                    void *userData) {
  return wrap(parsePipeline(*unwrap(passes), unwrap(options),
                            reportTo(onError, userData)));
}

MlirLogicalResult mlirSLAddHostPipeline(MlirOpPassManager passes,
                                        MlirStringRef options,
                                        MlirStringCallback onError,
                                        void *userData) {
  return wrap(parseHostPipeline(*unwrap(passes), unwrap(options),
                                reportTo(onError, userData)));
}

MlirLogicalResult mlirSLEmitPlan(MlirModule module, MlirStringRef target,
                                 MlirStringCallback onBytes, void *userData) {
  llvm::Expected<Target> chip =
      lookupTarget(unwrap(target), "", "", unwrap(module).getContext());
  if (!chip)
    return wrap(
        LogicalResult(unwrap(module).emitError(toString(chip.takeError()))));
  FailureOr<std::vector<uint8_t>> plan =
      emitPlan(unwrap(module), *chip, /*folder=*/"");
  if (succeeded(plan))
    onBytes({reinterpret_cast<const char *>(plan->data()), plan->size()},
            userData);
  return wrap(LogicalResult(plan));
}
