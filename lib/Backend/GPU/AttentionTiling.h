//===- AttentionTiling.h - How attention fills a chip -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Which shapes each attention kernel takes, and how it divides its threads,
// registers and shared memory. device/AttentionConfig.h defines rows and teams.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_ATTENTIONTILING_H
#define SCALELOOM_LIB_BACKEND_GPU_ATTENTIONTILING_H

#include "device/AttentionConfig.h"
#include "scaleloom/Target/Target.h"

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::sl::attention {

using scaleloom::gpu::AttentionShape;
using scaleloom::gpu::DecodeConfig;
using scaleloom::gpu::MmaAttentionConfig;
using scaleloom::gpu::TeamsConfig;

/// Each says why its kernel cannot take a shape, if it cannot.
using Obstacle = std::optional<std::string>;
Obstacle findTiledObstacle(const AttentionShape &shape);
Obstacle findDecodeObstacle(const AttentionShape &shape);
Obstacle findMmaObstacle(const AttentionShape &shape, const Target &target);

struct TiledLayout {
  TiledLayout(const AttentionShape &shape, const Target &target);

  TeamsConfig teams;
  int64_t sharedBytes;
};

/// In `decode_attention` each token reads the cache separately, so a prompt's
/// kernel is better above this many tokens.
inline constexpr int64_t kMaxDecodeTokens = 8;

struct DecodeLayout {
  DecodeLayout(const AttentionShape &shape, const Target &target,
               int64_t tokens, int64_t splits);

  TeamsConfig teams;
  DecodeConfig decoding;
  int64_t sharedBytes;
};

/// The scratch output in which each block of `decode_attention` leaves its
/// partial softmax.
RankedTensorType getPartsType(MLIRContext *context, const AttentionShape &shape,
                              int64_t tokens, int64_t splits);

/// The most blocks that can share a key head's keys, in calls of `tokens`.
int64_t getMaxSplits(const AttentionShape &shape, int64_t tokens);
/// How many blocks should share the keys of each key head, so that a single
/// token keeps the whole chip busy.
int64_t chooseSplits(const AttentionShape &shape, const Target &target,
                     int64_t tokens);

MmaAttentionConfig getMmaTiling(const AttentionShape &shape, int64_t rows,
                                int64_t keys);
/// The tiles that fit the registers and shared memory, best first for calls of
/// `tokens`.
SmallVector<MmaAttentionConfig> getMmaTilings(const AttentionShape &shape,
                                              const Target &target,
                                              int64_t tokens);

} // namespace mlir::sl::attention

#endif // SCALELOOM_LIB_BACKEND_GPU_ATTENTIONTILING_H
