/*===- MicroKernel.h - One dot, with no plan ----------------------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
|*===----------------------------------------------------------------------===*|
|*
|*   C[M x N] = post-ops(sum over a batch of A[M x K] . transpose(B[N x K]))
|*
|* These are the kernels that plans run. Both operands are packed first, and
|* nothing about them is opaque: a layout is text that says where every entry
|* is, and a size follows from a layout and a shape. See docs/micro-kernels.md.
|*
|* An SlDot never changes, and threads may share it. No function here keeps a
|* pointer that it is given, and after an error nothing has been written.
|*
\*===----------------------------------------------------------------------===*/

#ifndef SCALELOOM_MICROKERNEL_H
#define SCALELOOM_MICROKERNEL_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */

#include "scaleloom/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Layouts. `layout` is a list of fields, or a name such as "qsi4cxp8x8". */

SlError *slLayoutGetSize(const char *layout, int64_t rows, int64_t columns,
                         size_t *bytes);
/* Where the entry of `field` that covers one element starts. `occurrence`
 * counts from 0 among the fields of that name. */
SlError *slLayoutGetOffset(const char *layout, int64_t rows, int64_t columns,
                           const char *field, int occurrence, int64_t row,
                           int64_t column, int64_t *bits);

/* Describing a dot. */

typedef struct SlDot SlDot;

/* Zero it, and set `size` to its sizeof; later releases add fields at the end.
 */
typedef struct SlDotDescription {
  size_t size;
  int64_t n, k;
  /* The formats that are multiplied: a name such as "q4_0" or "f32", or the
   * long form, as in "si4, scales = [f32 per [1, *]]". */
  const char *a, *b;
  /* SL_F32, SL_BF16 or SL_F16, summed in f32. Or SL_I32, for integers with no
   * scales and no post-ops. */
  SlElementType c;
  /* Gives packed B a `bias` field. Only SL_POST_BIAS ever adds it. */
  bool storesBias;
} SlDotDescription;

SlError *slDotCreate(const SlDotDescription *description, SlDot **dot);
void slDotDestroy(SlDot *dot);

/* These live as long as the dot. B's layout is the same on every processor. A's
 * is not, so keep packed activations within one process. */
const char *slDotGetLayoutOfA(const SlDot *dot);
const char *slDotGetLayoutOfB(const SlDot *dot);
/* For logs: which kernels were chosen. */
const char *slDotGetKernels(const SlDot *dot);

typedef struct SlTileSteps {
  /* A tile starts at multiples of these. */
  int64_t m, n;
  /* A larger tile is no faster. */
  int64_t rows, columns;
} SlTileSteps;
SlTileSteps slDotGetTileSteps(const SlDot *dot);
/* The bytes of scratch that each running thread needs. */
size_t slDotGetScratchSize(const SlDot *dot);

/* Packing. Packed buffers are aligned to 8 bytes, and are fastest at 64. Every
 * byte of the layout's size is written. */

typedef struct SlMatrix {
  /* The format's own codes, each in whole bytes. Or else SL_F32, SL_BF16 or
   * SL_F16 values, which are quantized to the format. */
  SlElementType type;
  const void *data;
  /* In elements; 0 stands for K. */
  int64_t rowStride;
  /* With codes, one dense array for each level. With values, only a global
   * scale is read, and if it is null one is chosen from the rows given. */
  const void *scales[4];
  /* Of scales[0], as in "swizzled_128x4"; null for row-major. */
  const char *scaleLayout;
} SlMatrix;

/* Each row is a record of its own, so threads can pack ranges of rows. */
SlError *slDotPackA(const SlDot *dot, int64_t m, const SlMatrix *a,
                    void *packed);
/* `bias` has N elements, and is given if and only if the dot stores one. */
SlError *slDotPackB(const SlDot *dot, const SlMatrix *b, const float *bias,
                    void *packed);
/* Takes weights that are packed in another layout, with any bias in it. */
SlError *slDotRepackB(const SlDot *dot, const char *layout, const void *source,
                      size_t sourceSize, void *packed);

/* Running. */

/* `x` is the f32 result so far, and `d` is the op's element for it. */
typedef enum SlPostOpKind {
  /* x + data[n], or with null `data`, x + the bias that is stored in the
   * batch's first B. The two give the same bits. */
  SL_POST_BIAS,
  SL_POST_ADD,      /* x + d */
  SL_POST_MULTIPLY, /* x * d */
  SL_POST_MINIMUM,  /* These two and SL_POST_RELU pass a NaN on. */
  SL_POST_MAXIMUM,
  SL_POST_RELU,
  SL_POST_SILU,
  SL_POST_GELU, /* by erf */
  SL_POST_GELU_TANH,
} SlPostOpKind;

typedef struct SlPostOp {
  SlPostOpKind kind;
  /* d is data[m * rowStride + n * columnStride], so strides of 0 broadcast. It
   * may be C itself, with C's strides, to accumulate. */
  const float *data;
  int64_t rowStride, columnStride;
} SlPostOp;

/* In bytes, from `a` and `b`. */
typedef struct SlDotOffsets {
  int64_t a, b;
} SlDotOffsets;

/* Zero it, and set `size` to its sizeof. */
typedef struct SlDotCall {
  size_t size;
  int64_t m;
  const void *a, *b;
  /* The products to sum, in order. Null stands for the one at no offset. */
  const SlDotOffsets *batch;
  size_t batchSize;
  /* Applied in order, once, to the whole sum. */
  const SlPostOp *postOps;
  size_t numPostOps;
  void *c;
  /* In elements; 0 stands for N. */
  int64_t rowStride;
} SlDotCall;

/* An element has the same bits whichever tile or thread computes it. `scratch`
 * needs no alignment, and may be null, at the cost of an allocation. */

/* Runs the whole output on `pool`, with scratch for each of its threads. */
SlError *slDotRun(const SlDot *dot, const SlDotCall *call, SlThreadPool *pool,
                  void *scratch);
/* Runs the tile at (m, n) on the calling thread. It is cut at C's edges. */
SlError *slDotRunTile(const SlDot *dot, const SlDotCall *call, int64_t m,
                      int64_t n, int64_t rows, int64_t columns, void *scratch);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* SCALELOOM_MICROKERNEL_H */
