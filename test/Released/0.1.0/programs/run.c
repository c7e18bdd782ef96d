/* The C API of release 0.1.0. Usage: run PLAN [CHIP]. Runs the plan of
 * linear.mlir on the CPU, or on that simulated chip.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#include "scaleloom/Runtime.h"

#include <stdio.h>
#include <stdlib.h>

static void check(SlError *error) {
  if (!error)
    return;
  puts(slErrorGetMessage(error));
  exit(1);
}

int main(int argc, char **argv) {
  int8_t codes[2][32];
  float scales[2] = {0.5F, 3}, x[32], y[2] = {0, 0};
  for (int k = 0; k < 32; ++k) {
    codes[0][k] = 2;
    codes[1][k] = (int8_t)-k;
    x[k] = (float)k;
  }

  SlPlan *plan = NULL;
  SlModel *model = NULL;
  SlContext *context = NULL;
  SlLoadOptions options = {.size = sizeof options};
  check(slPlanOpenFile(argv[1], &plan));
  if (argc > 2)
    check(slSimulatorOpen(argv[2], 0, &options.device));
  SlTensor weights[] = {{SL_I8, 2, (int64_t[]){2, 32}, codes},
                        {SL_F32, 2, (int64_t[]){2, 1}, scales}};
  check(slModelLoadWithOptions(plan, weights, 2, &options, &model));
  check(slContextCreate(model, NULL, &context));

  SlTensor input = {SL_F32, 2, (int64_t[]){1, 32}, x};
  SlTensor output = {SL_F32, 2, (int64_t[]){1, 2}, y};
  if (options.device) {
    SlBuffer *from = NULL, *to = NULL;
    check(slBufferUpload(options.device, &input, &from));
    check(slBufferUpload(options.device, &output, &to));
    SlTensor deviceInput = slBufferGetTensor(from);
    SlTensor deviceOutput = slBufferGetTensor(to);
    check(slContextRun(context, &deviceInput, 1, &deviceOutput, 1));
    check(slContextWait(context));
    check(slBufferDownload(to, &output));
    slBufferDestroy(from);
    slBufferDestroy(to);
  } else {
    check(slContextRun(context, &input, 1, &output, 1));
  }
  printf("%g %g\n", y[0], y[1]);

  slContextDestroy(context);
  slModelDestroy(model);
  slDeviceDestroy(options.device);
  slPlanDestroy(plan);
  return 0;
}
