/* The toy's runtime, and a program that runs model.mlir and checks it.
 *
 * SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception */

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 2, Width = 64, Hidden = 32, Steps = 3 };

/* A memref, as MLIR's C interface passes it. */
typedef struct Matrix {
  void *allocated, *data;
  int64_t offset, sizes[2], strides[2];
} Matrix;
typedef struct Vector {
  void *allocated, *data;
  int64_t offset, size, stride;
} Vector;

/* What `prepare` returns and `run` takes, as `toyc --routed` shows it. */
typedef struct State {
  Matrix upCodes, upScales, down;
} State;

/* NOLINTBEGIN(readability-identifier-naming): MLIR's names. */
void _mlir_ciface_prepare(State *, Matrix *, Matrix *, Matrix *, Vector *);
void _mlir_ciface_run(Matrix *y, Matrix *x, Matrix *, Matrix *, Matrix *);

void _mlir_ciface_toy_softsign(Matrix *input, Matrix *output) {
  const float *x = input->data;
  for (int64_t at = 0; at < input->sizes[0] * input->sizes[1]; ++at)
    ((float *)output->data)[at] = x[at] / (1 + fabsf(x[at]));
}

/* The scales are in toy_tiles: r/8, c, r%8. */
void _mlir_ciface_toy_tile_dot(Matrix *x, Matrix *codes, Matrix *scales,
                               Matrix *y) {
  const int64_t n = codes->sizes[0], k = codes->sizes[1];
  for (int64_t at = 0; at < y->sizes[0] * n; ++at) {
    const int64_t row = at / n, r = at % n;
    float sum = 0;
    for (int64_t j = 0; j < k; ++j)
      sum += ((float *)x->data)[row * k + j] *
             (float)((int8_t *)codes->data)[r * k + j] *
             ((float *)scales->data)[(r / 8 * (k / 16) + j / 16) * 8 + r % 8];
    ((float *)y->data)[at] = sum;
  }
}
/* NOLINTEND(readability-identifier-naming) */

static int8_t upCodes[Hidden][Width];
static float upScales[Hidden][Width / 16], input[M][Width];
static uint8_t downCodes[Width][Hidden], downScales[Width];

static Matrix view(void *data, int64_t rows, int64_t columns) {
  return (Matrix){data, data, 0, {rows, columns}, {columns, 1}};
}

/* One step of the model in plain C, to check the compiled one against. */
static void takeStep(double *x) {
  static const double e2m1[] = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
  double h[Hidden] = {0};
  for (int r = 0; r < Hidden; ++r) {
    for (int j = 0; j < Width; ++j)
      h[r] += x[j] * upCodes[r][j] * upScales[r][j / 16];
    h[r] /= 1 + fabs(h[r]);
  }
  for (int r = 0; r < Width; ++r) {
    x[r] = 0;
    for (int j = 0; j < Hidden; ++j)
      x[r] += h[j] * ldexp(e2m1[downCodes[r][j] & 7], downScales[r] - 127) *
              (downCodes[r][j] & 8 ? -1 : 1);
  }
}

int main(void) {
  for (int j = 0; j < Width; ++j) {
    downScales[j] = 121 + rand() % 4;
    for (int r = 0; r < Hidden; ++r) {
      upCodes[r][j] = (int8_t)(rand() % 255 - 127);
      upScales[r][j / 16] = (float)(1 + rand() % 50) / 1e4F;
      downCodes[j][r] = rand() % 16;
      input[r % M][j] = (float)(rand() % 200 - 100) / 100;
    }
  }

  State state;
  Matrix weights[] = {view(upCodes, Hidden, Width),
                      view(upScales, Hidden, Width / 16),
                      view(downCodes, Width, Hidden)};
  _mlir_ciface_prepare(&state, &weights[0], &weights[1], &weights[2],
                       &(Vector){downScales, downScales, 0, Width, 1});
  Matrix x = view(input, M, Width), y;
  _mlir_ciface_run(&y, &x, &state.upCodes, &state.upScales, &state.down);

  int wrong = 0;
  for (int row = 0; row < M; ++row) {
    double expected[Width];
    for (int j = 0; j < Width; ++j)
      expected[j] = input[row][j];
    for (int step = 0; step < Steps; ++step)
      takeStep(expected);
    for (int j = 0; j < Width; ++j) {
      const double error =
          fabs(((float *)y.data)[row * Width + j] - expected[j]);
      wrong += !(error < 1e-4);
    }
  }
  printf("%d of %d results are right\n", M * Width - wrong, M * Width);
  return wrong > 0;
}
