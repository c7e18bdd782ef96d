//===- AttentionIntrinsics.h - Copies and weights ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ATTENTIONINTRINSICS_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ATTENTIONINTRINSICS_H

#include "AttentionTiles.h"

namespace scaleloom::gpu {

/// Results below 2^-126 are 0, which makes it one instruction.
inline float flushedExp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// ptxas needs no help to keep a team within its registers.
inline void endStep() {}

/// Starts to copy `bytes` to shared memory, and to fill the rest of 16 with
/// zeros (PTX ISA, "cp.async").
inline void copyChunk(uint32_t target, const uint8_t *source, uint32_t bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(target),
               "l"(source), "r"(bytes)
               : "memory");
}
inline void commitChunks() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}
/// Waits for all but the thread's latest `Pending` commits.
template <int Pending> void awaitChunks() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Keeps every stage but one in flight. There are two or three.
class TileStream : public TileRange {
public:
  TileStream(CachedHead cache, uint32_t begin, uint32_t end)
      : TileRange(cache, begin, end) {
    SL_UNROLL
    for (uint32_t index = 0; index < teams.stages - 1; ++index)
      request(index);
  }

  /// Waits for tile `index`. The whole block calls this for each tile in order,
  /// and must have finished with the previous tile.
  KeyTile take(uint32_t index) const {
    teams.stages == 2 ? awaitChunks<0>() : awaitChunks<1>();
    syncThreads();
    request(index + teams.stages - 1);
    return getTile(index);
  }

private:
  void request(uint32_t index) const {
    if (index < countTiles())
      forEachChunk(index, [](uint32_t, const uint8_t *source, uint32_t target,
                             bool isInside) {
        if (isInside)
          copyChunk(target, source, TeamsConfig::kChunkBytes);
      });
    commitChunks();
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ATTENTIONINTRINSICS_H
