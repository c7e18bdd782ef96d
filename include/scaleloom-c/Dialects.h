/*===- Dialects.h - Our dialects, for C ---------------------------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
\*===----------------------------------------------------------------------===*/

#ifndef SCALELOOM_C_DIALECTS_H
#define SCALELOOM_C_DIALECTS_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier) */
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(SL, sl);
MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(NN, nn);
/* NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier) */

/* Every dialect that our pipelines read or write. */
MLIR_CAPI_EXPORTED void mlirSLRegisterDialects(MlirDialectRegistry registry);

/* A function that makes something reports a diagnostic, and returns null, if
 * that would be invalid. */

/* `text` is a name such as "nvfp4", or what stands inside `#sl.format<>`. */
MLIR_CAPI_EXPORTED MlirAttribute mlirSLFormatAttrGet(MlirContext context,
                                                     MlirStringRef text);
MLIR_CAPI_EXPORTED bool mlirAttributeIsASLFormat(MlirAttribute attribute);

/* `text` is a name such as "swizzled_128x4", or digits. */
MLIR_CAPI_EXPORTED MlirAttribute mlirSLLayoutAttrGet(MlirContext context,
                                                     MlirStringRef text);
MLIR_CAPI_EXPORTED bool mlirAttributeIsASLLayout(MlirAttribute attribute);
/* Gives the layout a name, in its context. */
MLIR_CAPI_EXPORTED MlirLogicalResult
mlirSLLayoutAttrAddName(MlirAttribute layout, MlirStringRef name);

/* `layout` is null for a format with no scales. */
MLIR_CAPI_EXPORTED MlirType mlirSLScaledTypeGet(MlirLocation location,
                                                intptr_t rank,
                                                const int64_t *shape,
                                                MlirAttribute format,
                                                MlirAttribute layout);
MLIR_CAPI_EXPORTED bool mlirTypeIsASLScaled(MlirType type);
MLIR_CAPI_EXPORTED intptr_t mlirSLScaledTypeGetRank(MlirType type);
MLIR_CAPI_EXPORTED int64_t mlirSLScaledTypeGetDimSize(MlirType type,
                                                      intptr_t dim);
MLIR_CAPI_EXPORTED MlirAttribute mlirSLScaledTypeGetFormat(MlirType type);
/* Null if it has no scales, or is in panels. */
MLIR_CAPI_EXPORTED MlirAttribute mlirSLScaledTypeGetLayout(MlirType type);
/* The tensors that `sl.assemble` takes: the codes, then each level's scales. */
MLIR_CAPI_EXPORTED intptr_t mlirSLScaledTypeGetNumParts(MlirType type);
MLIR_CAPI_EXPORTED MlirType mlirSLScaledTypeGetPart(MlirType type,
                                                    intptr_t index);

#ifdef __cplusplus
}
#endif

#endif /* SCALELOOM_C_DIALECTS_H */
