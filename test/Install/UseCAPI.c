/* The compiler's C API: a type, a pipeline and a plan, which the runtime opens.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#include "mlir-c/BuiltinTypes.h"
#include "scaleloom-c/Dialects.h"
#include "scaleloom-c/Pipelines.h"
#include "scaleloom/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

#define TEXT mlirStringRefCreateFromCString
#define EXPECT(condition) ((condition) ? (void)0 : (puts(#condition), exit(1)))

static void countBytes(MlirStringRef text, void *count) {
  *(size_t *)count += text.length;
}

static void openPlan(MlirStringRef bytes, void *plan) {
  EXPECT(!slPlanOpenMemory(bytes.data, bytes.length, plan));
}

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirSLRegisterDialects(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  mlirDialectRegistryDestroy(registry);

  const MlirLocation nowhere = mlirLocationUnknownGet(context);
  const MlirAttribute format = mlirSLFormatAttrGet(context, TEXT("nvfp4"));
  const MlirAttribute layout =
      mlirSLLayoutAttrGet(context, TEXT("swizzled_128x4"));
  const MlirType type =
      mlirSLScaledTypeGet(nowhere, 2, (int64_t[]){129, 48}, format, layout);
  EXPECT(mlirTypeIsASLScaled(type) && mlirSLScaledTypeGetNumParts(type) == 3);
  EXPECT(mlirShapedTypeGetDimSize(mlirSLScaledTypeGetPart(type, 1), 0) == 256);
  EXPECT(mlirTypeIsNull(
      mlirSLScaledTypeGet(nowhere, 2, (int64_t[]){129, 40}, format, layout)));
  EXPECT(!mlirSLFormatAttrGet(context, TEXT("nvfp5")).ptr);

  MlirModule module = mlirModuleCreateParse(
      context, TEXT("func.func @main(%x: tensor<2x8xf32>) -> tensor<2x2xf32> {"
                    "  %y = sl.dot %x, %x acc f32 : tensor<2x8xf32>, "
                    "tensor<2x8xf32> -> tensor<2x2xf32>"
                    "  return %y : tensor<2x2xf32>"
                    "}"));
  MlirPassManager passes = mlirPassManagerCreate(context);
  const MlirOpPassManager top = mlirPassManagerGetAsOpPassManager(passes);
  size_t complaint = 0;
  EXPECT(mlirLogicalResultIsFailure(
      mlirSLAddHostPipeline(top, TEXT("exit=door"), countBytes, &complaint)));
  EXPECT(complaint > 0);
  EXPECT(mlirLogicalResultIsSuccess(
      mlirSLAddPipeline(top, TEXT("target=host"), countBytes, &complaint)));
  EXPECT(mlirLogicalResultIsSuccess(
      mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module))));
  SlPlan *plan = NULL;
  EXPECT(mlirLogicalResultIsSuccess(
             mlirSLEmitPlan(module, TEXT("host"), openPlan, &plan)) &&
         plan);

  slPlanDestroy(plan);
  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  return 0;
}
