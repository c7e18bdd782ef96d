/* Runs the plan of linear.mlir through the C API.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#include "scaleloom/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

static void check(SlError *error) {
  if (!error)
    return;
  puts(slErrorGetMessage(error));
  slErrorDestroy(error);
  exit(1);
}

int main(int argc, char **argv) {
  int8_t codes[2][32];
  float scales[2] = {0.5F, 1}, x[32], y[2];
  for (int k = 0; k < 32; ++k) {
    codes[0][k] = codes[1][k] = 2;
    x[k] = 1;
  }

  SlPlan *plan = NULL;
  SlThreadPool *pool = NULL;
  SlModel *model = NULL;
  SlContext *context = NULL;
  check(slPlanOpenFile(argc > 1 ? argv[1] : "linear.slp", &plan));
  check(slThreadPoolCreate(0, &pool));

  SlTensor weights[] = {{SL_I8, 2, (int64_t[]){2, 32}, codes},
                        {SL_F32, 2, (int64_t[]){2, 1}, scales}};
  check(slModelLoad(plan, weights, 2, pool, NULL, &model));
  check(slContextCreate(model, pool, &context));

  SlTensor input = {SL_F32, 2, (int64_t[]){1, 32}, x};
  SlTensor output = {SL_F32, 2, (int64_t[]){1, 2}, y};
  check(slContextRun(context, &input, 1, &output, 1));
  printf("%g %g\n", y[0], y[1]);

  slContextDestroy(context);
  slModelDestroy(model);
  slThreadPoolDestroy(pool);
  slPlanDestroy(plan);
  return 0;
}
