//===- Cache.h - The size of the CPU's KV cache -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_ABI_CACHE_H
#define SCALELOOM_RUNTIME_ABI_CACHE_H

#include "scaleloom/Layout/Format.h"

namespace scaleloom::plan {

/// The cache pads its tokens, and each value vector, to a multiple of this.
inline constexpr int64_t kCachePanel = 16;

/// The state that a CPU plan reserves for one Attention command: for each key
/// head, the keys and then the values of `context` tokens, in f32. Changing it
/// changes the plan format.
constexpr int64_t getCacheBytes(int64_t keyHeads, int64_t headSize,
                                int64_t context) {
  return keyHeads * roundUp(context, kCachePanel) *
         (headSize + roundUp(headSize, kCachePanel)) * int64_t(sizeof(float));
}

} // namespace scaleloom::plan

#endif // SCALELOOM_RUNTIME_ABI_CACHE_H
