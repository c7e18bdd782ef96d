//===- AttentionIntrinsics.h - Copies and weights ---------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_ATTENTIONINTRINSICS_H
#define SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_ATTENTIONINTRINSICS_H

#include "AttentionTiles.h"

namespace scaleloom::gpu {

/// Results below 2^-126 are 0, which makes it one instruction.
inline float flushedExp2(float x) { return __builtin_amdgcn_exp2f(x); }

/// LLVM moves no instruction past it. Left alone, it overlaps the steps of a
/// team until it spills.
inline void endStep() { __builtin_amdgcn_sched_barrier(0); }

/// Keeps one tile in LDS, and the next in flight to registers.
class TileStream : public TileRange {
public:
  TileStream(CachedHead cache, uint32_t begin, uint32_t end)
      : TileRange(cache, begin, end) {
    request(0);
  }

  /// Waits for tile `index`. The whole block calls this for each tile in order,
  /// and must have finished with the previous tile.
  KeyTile take(uint32_t index) {
    syncThreads();
    forEachChunk(index, [&](uint32_t slot, const uint8_t *, uint32_t target,
                            bool isInside) {
      if (isInside)
        atShared<Words<4>>(target) = chunks[slot];
    });
    request(index + 1);
    syncThreads();
    return getTile(index);
  }

private:
  void request(uint32_t index) {
    if (index < countTiles())
      forEachChunk(index,
                   [&](uint32_t slot, const uint8_t *source, uint32_t, bool) {
                     chunks[slot] = *reinterpret_cast<const Words<4> *>(source);
                   });
  }

  Words<4> chunks[2 * kMaxChunks] = {};
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_ATTENTIONINTRINSICS_H
