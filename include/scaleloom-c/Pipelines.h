/*===- Pipelines.h - Our passes and plans, for C ------------------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
\*===----------------------------------------------------------------------===*/

#ifndef SCALELOOM_C_PIPELINES_H
#define SCALELOOM_C_PIPELINES_H

#include "mlir-c/Pass.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lets `mlirParsePassPipeline` name each pass. Nothing below needs it. */
MLIR_CAPI_EXPORTED void mlirSLRegisterPasses(void);

/* Both append to the passes of a module, as `sl-pipeline` and
 * `sl-host-pipeline` do with the same options. `onError` gets what is wrong
 * with those. */
MLIR_CAPI_EXPORTED MlirLogicalResult
mlirSLAddPipeline(MlirOpPassManager passes, MlirStringRef options,
                  MlirStringCallback onError, void *userData);
MLIR_CAPI_EXPORTED MlirLogicalResult
mlirSLAddHostPipeline(MlirOpPassManager passes, MlirStringRef options,
                      MlirStringCallback onError, void *userData);

/* Hands `onBytes` the plan of a module that `mlirSLAddPipeline` has routed for
 * `target`. A failure is a diagnostic. */
MLIR_CAPI_EXPORTED MlirLogicalResult mlirSLEmitPlan(MlirModule module,
                                                    MlirStringRef target,
                                                    MlirStringCallback onBytes,
                                                    void *userData);

#ifdef __cplusplus
}
#endif

#endif /* SCALELOOM_C_PIPELINES_H */
