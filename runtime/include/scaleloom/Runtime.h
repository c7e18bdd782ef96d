/*===- Runtime.h - Loading and running plans ----------------------*- C -*-===*\
|*
|* SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
|*
|*===----------------------------------------------------------------------===*|
|*
|* A plan is what sl-compile writes. A model is a plan with its weights packed;
|* it never changes, and threads may share it. A context holds the memory for
|* one call at a time, so that running allocates nothing.
|*
|* Each object keeps alive the ones that it was made from: destroy them in any
|* order. Destroying null does nothing.
|*
\*===----------------------------------------------------------------------===*/

#ifndef SCALELOOM_RUNTIME_H
#define SCALELOOM_RUNTIME_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this header is C. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct SlError SlError;
typedef struct SlPlan SlPlan;
typedef struct SlThreadPool SlThreadPool;
typedef struct SlModel SlModel;
typedef struct SlContext SlContext;
typedef struct SlDevice SlDevice;
typedef struct SlBuffer SlBuffer;

/* A function that can fail returns null on success, or else an error for the
 * caller to destroy. */
const char *slErrorGetMessage(const SlError *error);
void slErrorDestroy(SlError *error);

/* An element narrower than a byte takes the low bits of a whole byte. On a GPU,
 * 4-bit elements are two to a byte and 6-bit floats four to three bytes, from
 * the low bits up. */
typedef enum SlElementType {
  SL_I1,
  SL_I4,
  SL_U4,
  SL_I8,
  SL_U8,
  SL_I16,
  SL_U16,
  SL_I32,
  SL_U32,
  SL_I64,
  SL_U64,
  SL_E2M1,
  SL_E4M3,
  SL_E5M2,
  SL_E8M0,
  SL_F16,
  SL_BF16,
  SL_F32,
  SL_F64,
  SL_U5,
  SL_U6,
  SL_E2M3,
  SL_E3M2,
  SL_E4M3FNUZ,
  SL_E5M2FNUZ,
  SL_E4M3B11FNUZ,
  SL_E3M4,
  SL_E4M3_IEEE, /* With infinities; SL_E4M3 is f8E4M3FN. */
  SL_I2,
  SL_U2,
  /* Codes that index a table. A plan's signature has them as SL_U4 or SL_I4. */
  SL_NF4,
  SL_NF4_AS_BF16,
  SL_NF4_AS_F16,
  SL_IQ4,
} SlElementType;

/* In a signature, a size that each call chooses. They are all the same, unless
 * the plan names its extents. */
#define SL_DYNAMIC (-1)

/* Dense and row-major, aligned for its element type; on a GPU, to 16 bytes. */
typedef struct SlTensor {
  SlElementType type;
  size_t rank;
  const int64_t *shape;
  void *data;
} SlTensor;

/* A plan holds native code: trust it as you would a shared library. A damaged
 * one is refused. The bytes are copied. */
SlError *slPlanOpenFile(const char *path, SlPlan **plan);
SlError *slPlanOpenMemory(const void *bytes, size_t size, SlPlan **plan);
void slPlanDestroy(SlPlan *plan);

/* The signature. `index` must be in range. These tensors have no data, and
 * their shapes live as long as the plan. */
size_t slPlanGetNumArguments(const SlPlan *plan);
size_t slPlanGetNumResults(const SlPlan *plan);
SlTensor slPlanGetArgument(const SlPlan *plan, size_t index);
SlTensor slPlanGetResult(const SlPlan *plan, size_t index);
bool slPlanIsWeight(const SlPlan *plan, size_t index);
/* The largest bound on an argument's SL_DYNAMIC; 0 if every shape is static. */
int64_t slPlanGetMaxExtent(const SlPlan *plan);
/* The extents that it names, such as "b" and "t", in the order of the names. A
 * plan whose every SL_DYNAMIC is the same size names none. */
size_t slPlanGetNumExtents(const SlPlan *plan);
const char *slPlanGetExtentName(const SlPlan *plan, size_t index);
int64_t slPlanGetExtentBound(const SlPlan *plan, size_t index);
/* Checks the types and shapes of a call's `inputs`, whose data it ignores, and
 * fills in each result's shape. `shapes[i]` has room for result i's rank, and
 * for one more if the input is the tokens `[B, T]` of several sequences. */
SlError *slPlanGetResultShapes(const SlPlan *plan, const SlTensor *inputs,
                               size_t numInputs, int64_t *const *shapes);
/* How many tokens a language model's context holds; 0 for any other plan. */
int64_t slPlanGetMaxContext(const SlPlan *plan);
/* The --max-sequences that the plan was compiled with, or 0. */
int64_t slPlanGetMaxSequences(const SlPlan *plan);
/* In bytes: a model's weights, and each context's arena and KV cache. */
typedef struct SlMemoryUse {
  size_t weights, arena, cache;
} SlMemoryUse;
SlMemoryUse slPlanGetMemoryUse(const SlPlan *plan);
/* "cpu", "cuda" or "hip". */
const char *slPlanGetDeviceKind(const SlPlan *plan);

/* The chips that it was compiled for. Loading picks the device's own. */
size_t slPlanGetNumTargets(const SlPlan *plan);
const char *slPlanGetTarget(const SlPlan *plan, size_t index);

/* `threads` counts the calling thread; 0 means one for each available core.
 * Contexts may share a pool, and then take turns on it. */
SlError *slThreadPoolCreate(int threads, SlThreadPool **pool);
int slThreadPoolGetNumThreads(const SlThreadPool *pool);
void slThreadPoolDestroy(SlThreadPool *pool);

/* `weights` are the weight arguments alone, in order. They are packed or
 * copied, and not needed afterwards. `kernels` names a set, such as "avx2" or
 * "portable", or is null for the fastest set that this processor can run. A
 * null `pool` stands for the calling thread, here and below. */
SlError *slModelLoad(const SlPlan *plan, const SlTensor *weights,
                     size_t numWeights, SlThreadPool *pool, const char *kernels,
                     SlModel **model);

/* Zero it, and set `size` to its sizeof; later releases add fields at the end.
 */
typedef struct SlLoadOptions {
  size_t size;
  SlThreadPool *pool;
  const char *kernels;
  /* By default a GPU plan goes on the first device of its kind. */
  SlDevice *device;
  /* The checkpoint that holds the plan's parameters. By default, the path that
   * the plan records: from its file's folder, or else the working one. */
  const char *weightsPath;
} SlLoadOptions;

SlError *slModelLoadWithOptions(const SlPlan *plan, const SlTensor *weights,
                                size_t numWeights, const SlLoadOptions *options,
                                SlModel **model);
const char *slModelGetKernels(const SlModel *model);
/* The memory that the packed weights take. */
size_t slModelGetWeightBytes(const SlModel *model);
/* Says why the model took a slower way, at load or in any context. Either cuDNN
 * is missing or has no engine for a dot that went to it by default, which then
 * runs on our own kernel; or a call cannot be made a GPU graph. Returns each
 * reason once, and then null. The text lives as long as the model. */
const char *slModelTakeWarning(SlModel *model);
void slModelDestroy(SlModel *model);

SlError *slContextCreate(const SlModel *model, SlThreadPool *pool,
                         SlContext **context);
/* `inputs` are the arguments that are not weights, in order; they are only
 * read. An output may overlap no other tensor. After an error nothing has been
 * written, and the context is still usable. */
SlError *slContextRun(SlContext *context, const SlTensor *inputs,
                      size_t numInputs, const SlTensor *outputs,
                      size_t numOutputs);
void slContextDestroy(SlContext *context);

/* Stops the call that the context is running, before the next round of a loop.
 * That call gives an error, and may have written part of its outputs; the
 * context is still usable. Any thread may call this, and so may a signal
 * handler. It has no effect on a call that starts later. */
void slContextInterrupt(SlContext *context);

/* For a host that has to be polled, as Python does for its signals. While a
 * call loops, the calling thread runs `poll` about ten times a second, and true
 * stops the call as above. `poll` must not use the context. Null removes it. */
typedef bool (*SlInterruptPoll)(void *user);
SlError *slContextSetInterruptPoll(SlContext *context, SlInterruptPoll poll,
                                   void *user);

/* Language models. Each call takes the next tokens of one sequence, and the
 * context keeps their keys and values. A call that fails adds none. */

/* Takes tokens as slContextRun does, but skips the work that only their results
 * need. Feed all of a prompt but its last token. */
SlError *slContextFeed(SlContext *context, const SlTensor *inputs,
                       size_t numInputs);
/* How many tokens the context holds. */
int64_t slContextGetPosition(const SlContext *context);
/* Forgets the tokens from `position` on; 0 starts a new sequence. */
SlError *slContextRewind(SlContext *context, int64_t position);

/* Several sequences, for a plan compiled with --max-sequences=B. A context then
 * has the sequences 0 to B - 1, all empty at first, and they share the pages of
 * one cache. The functions above act on sequence 0; slContextRun and
 * slContextFeed also take tokens `[b, T]`, for sequences 0 to b - 1. A full
 * cache or a bad token is an error that leaves every sequence as it was.
 *
 * On a GPU each call first waits for the stream, and cannot be captured. */

typedef enum SlLogits {
  SL_LOGITS_NONE,
  /* Those of the step's last token. */
  SL_LOGITS_LAST,
  SL_LOGITS_ALL,
} SlLogits;

/* The next tokens of one sequence. They are in host memory, on any device. */
typedef struct SlSequenceStep {
  int64_t sequence;
  const int32_t *tokens;
  size_t numTokens;
  SlLogits logits;
} SlSequenceStep;

/* Advances the steps' sequences together, in one pass over the weights for each
 * --max-m tokens. `logits` gets the rows that the steps ask for, in their
 * order; it may be null if they ask for none. */
SlError *slContextAdvance(SlContext *context, const SlSequenceStep *steps,
                          size_t numSteps, const SlTensor *logits);
SlError *slSequenceGetPosition(const SlContext *context, int64_t sequence,
                               int64_t *position);
/* Position 0 ends the sequence, and frees its pages. Any other is refused if
 * the model has recurrent layers, and may be if it is more than 16 tokens back
 * and the model has sliding windows. */
SlError *slSequenceRewind(SlContext *context, int64_t sequence,
                          int64_t position);
/* Replaces `target` by a copy of `source`, which shares that one's pages. */
SlError *slSequenceFork(SlContext *context, int64_t source, int64_t target);
/* The tokens that the free pages hold. A page has 16, all of one sequence. */
SlError *slContextGetFreeTokens(const SlContext *context, int64_t *tokens);

/* Several ranks. Each is a process that mpirun has started, and loads the same
 * plan and weights. Loading opens Open MPI, and starts it unless the host has;
 * if it fails on one rank, it fails on all. Every rank then makes the same
 * calls in the same order, with whole inputs, and gets whole outputs. Calls
 * that differ, or whose tensors are wrong on one rank, are refused on all.
 * After any other error, exit with a status other than 0, so that mpirun ends
 * the job. A rank that waits for another for SCALELOOM_RANK_TIMEOUT seconds
 * exits by itself. */

/* How many processes run the plan together; usually 1. */
int slPlanGetNumRanks(const SlPlan *plan);
/* This process's rank, from 0. */
int slModelGetRank(const SlModel *model);
/* This process's number among the ranks on its machine. By default, a plan of
 * several ranks goes on the GPU of that number. */
int slGetLocalRank(void);

/* One run of one command. `label` lives as long as the plan. */
typedef struct SlCommandTime {
  size_t command;
  const char *label;
  int64_t beginNanoseconds, endNanoseconds;
} SlCommandTime;
typedef void (*SlProfiler)(void *user, const SlCommandTime *time);
/* Has the context call `profiler` for each command that it runs. Null turns
 * that off. On a GPU the times are from events, and each call then waits. */
SlError *slContextSetProfiler(SlContext *context, SlProfiler profiler,
                              void *user);

/* GPUs. A GPU plan's weights are given in host memory, and its inputs and
 * outputs in the device's. slContextRun queues the work on the context's stream
 * and returns; it neither allocates device memory nor waits. An error from the
 * device itself can leave the outputs partly written. A language model's call
 * for one token, and any call that recurs, is one launch of a graph that the
 * context keeps. But if a loop, a branch or the choice of a stack's layer
 * depends on data, slContextRun waits to read that, and cannot be captured. */

/* `kind` is "cuda" or "hip". CUDA's uses the GPU's primary context, as the CUDA
 * runtime does, and so accepts that runtime's pointers and streams. */
SlError *slDeviceOpen(const char *kind, int index, SlDevice **device);
const char *slDeviceGetName(const SlDevice *device);
void slDeviceDestroy(SlDevice *device);

/* Has later loads look for libcudnn.so.9 in this folder: after LD_LIBRARY_PATH,
 * and before pip's folders and the system's. A process keeps its first cuDNN.
 */
SlError *slAddCudnnFolder(const char *folder);

/* A simulated GPU, such as "sm_100a". `seed` sets the order of its warps. */
SlError *slSimulatorOpen(const char *target, uint64_t seed, SlDevice **device);
/* What a simulated NVIDIA GPU has counted for each kernel so far, as JSON. The
 * text lives until this is next called. */
SlError *slSimulatorGetCounters(SlDevice *device, const char **json);

/* `stream` is a CUstream, a cudaStream_t or a hipStream_t. A context starts on
 * the default stream, which is null. Its calls share its memory, so you must
 * order those that are on different streams. */
SlError *slContextSetStream(SlContext *context, void *stream);
/* cuDNN builds an execution plan for each shape. Those of the largest dynamic
 * extent are built at load, and the others by their first call. This builds
 * those of `extent` ahead of time. It does nothing on a CPU. */
SlError *slContextPrepare(SlContext *context, int64_t extent);
/* Waits for the stream, and does nothing on a CPU. Only a kernel can see an
 * index or a token that is out of range, so this is what reports it; the
 * context then holds the tokens that it had at the previous wait. */
SlError *slContextWait(SlContext *context);

/* For callers with no device memory of their own. They copy a host tensor to
 * the device, and back into one of the same type and shape. Both wait. */
SlError *slBufferUpload(SlDevice *device, const SlTensor *host,
                        SlBuffer **buffer);
SlError *slBufferDownload(const SlBuffer *buffer, const SlTensor *host);
SlTensor slBufferGetTensor(const SlBuffer *buffer);
void slBufferDestroy(SlBuffer *buffer);

#ifdef __cplusplus
}
#endif

/* NOLINTEND(modernize-*, performance-enum-size) */

#endif /* SCALELOOM_RUNTIME_H */
