/* Packs Q4_0 weights with a loop of its own, written from the layout in
 * docs/micro-kernels.md, and runs the dot's tiles on threads of its own.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#include "scaleloom/MicroKernel.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { M = 37, N = 300, K = 160, Blocks = K / 32, Threads = 3 };

static uint8_t codes[N][K];
static uint16_t scales[N][Blocks]; /* f16 */
static float bias[N], x[M][K], y[M][N];

static void require(bool holds, const char *message) {
  if (holds)
    return;
  puts(message);
  exit(1);
}

static void check(SlError *error) { require(!error, slErrorGetMessage(error)); }

static int getExponent(uint16_t half) { return (half >> 10 & 31) - 15; }

static double getWeight(int n, int k) {
  uint16_t half = scales[n][k / 32];
  return (codes[n][k] - 8) *
         ldexp(1 + (half & 1023) / 1024.0, getExponent(half));
}

/*   repeat r/16 {
 *     min_exponent si8 per *; max_exponent si8 per *;
 *     scales f16 per 32 [c, r]; align 64;
 *     repeat c/32 { codes ui4 [c/8, r, c%4, c/4%2] };
 *     bias f32 per *
 *   }                                                                        */
enum {
  ScalesStart = 2 * 16,
  CodesStart = (ScalesStart + Blocks * 16 * 2 + 63) / 64 * 64,
  BiasStart = CodesStart + K * 16 / 2,
  PanelBytes = BiasStart + 16 * 4,
  PackedBytes = (N + 15) / 16 * PanelBytes,
};

static void packWeights(uint8_t *packed) {
  memset(packed, 0, PackedBytes);
  for (int n = 0; n < N; ++n) {
    uint8_t *panel = packed + n / 16 * PanelBytes;
    int r = n % 16, least = INT8_MAX, most = INT8_MIN;
    for (int block = 0; block < Blocks; ++block) {
      int exponent = getExponent(scales[n][block]);
      least = exponent < least ? exponent : least;
      most = exponent > most ? exponent : most;
      memcpy(panel + ScalesStart + (block * 16 + r) * 2, &scales[n][block], 2);
    }
    /* The row's range of exponents includes that of its codes, whose nonzero
     * magnitudes run from 2^0 to below 2^4. */
    panel[r] = (uint8_t)(0 + least);
    panel[16 + r] = (uint8_t)(4 + most + 1);
    for (int c = 0; c < K; ++c)
      panel[CodesStart + (c / 8 * 16 + r) * 4 + c % 4] |= codes[n][c]
                                                          << (c / 4 % 2 * 4);
    memcpy(panel + BiasStart + r * 4, &bias[n], 4);
  }
}

typedef struct Job {
  const SlDot *dot;
  SlDotCall call;
  atomic_int nextTile;
} Job;

static void *work(void *argument) {
  Job *job = argument;
  SlTileSteps steps = slDotGetTileSteps(job->dot);
  int64_t rows = 10 * steps.m, columns = 2 * steps.n;
  int64_t across = (N + columns - 1) / columns;
  void *scratch = malloc(slDotGetScratchSize(job->dot));
  for (int tile; (tile = job->nextTile++) / across * rows < M;)
    check(slDotRunTile(job->dot, &job->call, tile / across * rows,
                       tile % across * columns, rows, columns, scratch));
  free(scratch);
  return NULL;
}

static void makeInputs(void) {
  for (int n = 0; n < N; ++n) {
    bias[n] = (float)(rand() % 200 - 100) / 8;
    for (int k = 0; k < K; ++k) {
      codes[n][k] = rand() % 16;
      scales[n][k / 32] = 0x2000 + rand() % 0x2000;
    }
  }
  for (int m = 0; m < M; ++m)
    for (int k = 0; k < K; ++k)
      x[m][k] = (float)(rand() % 2001 - 1000) / 1000;
}

static void checkResults(void) {
  for (int m = 0; m < M; ++m) {
    for (int n = 0; n < N; ++n) {
      /* Quantizing moves an activation by at most half of 1/127. */
      double sum = bias[n], bound = 0;
      for (int k = 0; k < K; ++k) {
        sum += x[m][k] * getWeight(n, k);
        bound += fabs(getWeight(n, k)) / 254;
      }
      require(fabs(y[m][n] - fmax(sum, 0)) <= bound, "a result is wrong");
    }
  }
}

int main(void) {
  makeInputs();
  SlDotDescription description = {.size = sizeof description,
                                  .n = N,
                                  .k = K,
                                  .a = "q8_0",
                                  .b = "q4_0",
                                  .c = SL_F32,
                                  .storesBias = true};
  SlDot *dot = NULL;
  check(slDotCreate(&description, &dot));

  size_t bytesOfA = 0, bytesOfB = 0;
  check(slLayoutGetSize(slDotGetLayoutOfA(dot), M, K, &bytesOfA));
  check(slLayoutGetSize(slDotGetLayoutOfB(dot), N, K, &bytesOfB));
  require(bytesOfB == PackedBytes, "the sizes differ");

  static _Alignas(64) uint8_t ours[PackedBytes], theirs[PackedBytes];
  packWeights(ours);
  SlMatrix weights = {.type = SL_U4, .data = codes, .scales = {scales}};
  check(slDotPackB(dot, &weights, bias, theirs));
  require(memcmp(ours, theirs, PackedBytes) == 0, "the bytes differ");

  void *a = aligned_alloc(64, bytesOfA);
  check(slDotPackA(dot, M, &(SlMatrix){.type = SL_F32, .data = x}, a));

  SlPostOp postOps[] = {{.kind = SL_POST_BIAS}, {.kind = SL_POST_RELU}};
  Job job = {.dot = dot,
             .call = {.size = sizeof job.call,
                      .m = M,
                      .a = a,
                      .b = ours,
                      .postOps = postOps,
                      .numPostOps = 2,
                      .c = y}};
  pthread_t threads[Threads];
  for (int index = 0; index < Threads; ++index)
    require(pthread_create(&threads[index], NULL, work, &job) == 0,
            "cannot start a thread");
  for (int index = 0; index < Threads; ++index)
    pthread_join(threads[index], NULL);
  checkResults();

  printf("%zu bytes match, and %d x %d results are right (%s kernels)\n",
         bytesOfB, M, N, slDotGetKernels(dot));
  free(a);
  slDotDestroy(dot);
  return 0;
}
