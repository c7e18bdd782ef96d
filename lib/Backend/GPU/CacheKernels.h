//===- CacheKernels.h - For kernels that use the KV cache -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The checks and configs that are shared by the kernels that read a sequence's
// position, write its KV cache, or attend to it.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_CACHEKERNELS_H
#define SCALELOOM_LIB_BACKEND_GPU_CACHEKERNELS_H

#include "AttentionTiling.h"
#include "Specializer.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Dialect/NN/IR/Cache.h"

namespace mlir::sl {

/// The type of a cache that holds every key and then every value. It is sized
/// for the context of the function around `op`, or for `pages` pages if that
/// function has `nn.batch`.
Type getGpuCacheType(Operation *op, RankedTensorType keys, nn::CacheType type,
                     int64_t pages);

/// The type `[?, heads, size]` of one call's keys, given the type of those keys
/// or of their cache. Null if `type` has fewer than three axes, or if any but
/// the first is dynamic.
RankedTensorType getKeysType(Type type);

namespace attention {
/// A shape with only the context and the paging of `op`'s function filled in,
/// for kernels that need positions but no cache.
AttentionShape describeSequences(Operation *op);
/// `queries` are `[?, heads, size]`, and `cache` is as `getGpuCacheType` gives.
AttentionShape describeShape(Operation *op, Type queries, Type cache,
                             int64_t window);
} // namespace attention

/// The full shape of a verified launch. The number of heads is taken from its
/// first input.
attention::AttentionShape describeAttention(kernel::LaunchOp launch,
                                            Type cache);

/// Checks that a launch of `@advance` follows `launch`, which reads the
/// sequence's position.
LogicalResult verifyBeforeAdvance(kernel::LaunchOp launch);

/// Checks that the first of `operands` is a cache for `keys`. A launch that
/// only writes the cache has no window, so it may use any pool of pages.
LogicalResult verifyGpuCache(kernel::LaunchOp launch, ValueRange operands,
                             RankedTensorType keys);
LogicalResult verifyHeadSize(kernel::LaunchOp launch, RankedTensorType keys);

// For `prepare_heads` and `decode_attention`. They take queries, keys and
// values straight from their dots, apply any norms and RoPE, and write the
// cache.

/// Checks the inputs, the cache and the first result. `fields` are the config's
/// fields, other than those for the norms, RoPE and the cache's scales.
LogicalResult verifyHeads(kernel::LaunchOp launch,
                          SmallVector<kernel::ConfigField> fields,
                          size_t results, StringRef resultNames);
/// Defines the HeadsConfig and the AttentionShape.
Specializer specializeHeads(kernel::LaunchOp launch, const Target &target,
                            StringRef entry);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_CACHEKERNELS_H
