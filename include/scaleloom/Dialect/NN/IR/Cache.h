//===- Cache.h - The format and the pages of a KV cache ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_IR_CACHE_H
#define SCALELOOM_DIALECT_NN_IR_CACHE_H

#include "scaleloom/Dialect/NN/IR/NNOps.h"
#include "scaleloom/Layout/Format.h"

namespace mlir::nn {

/// Of a matrix whose rows are keys or values.
scaleloom::Format getCacheFormat(CacheType type);
/// The inverse, for a tensor or a scaled value.
std::optional<CacheType> lookupCacheType(Type type);
/// A tensor for a float type, and a scaled value for an 8-bit one.
Type getCacheValueType(MLIRContext *context, CacheType type,
                       ArrayRef<int64_t> shape);

/// The attribute `nn.batch`: how several sequences share a paged cache.
struct Batch {
  static constexpr int64_t kPageTokens = 16, kMaxSequences = 4096;

  /// Pages that the sequences take and give back. Each attention of the pool
  /// has its own memory for every page.
  struct Pool {
    int64_t pages;
    /// The latest tokens that a sequence keeps; 0 for all.
    int64_t window;
  };

  /// That of the function or program that `op` is, or is in.
  static std::optional<Batch> get(Operation *op);
  /// Nothing unless `attribute` is well formed.
  static std::optional<Batch> parse(Attribute attribute);
  DictionaryAttr toAttribute(MLIRContext *context) const;

  /// The number of the smallest pool that keeps `window` tokens.
  std::optional<size_t> findPoolForWindow(int64_t window) const;
  /// No two pools have the same size, so a cache's type names its pool.
  std::optional<size_t> findPoolOfSize(int64_t pages) const;

  int64_t sequences;
  /// Every token is below it.
  int64_t vocabulary;
  SmallVector<Pool, 2> pools;
};

/// The number of pages in the cache of an attention in `op`'s function that
/// sees `window` tokens. 0 if no pool keeps that many.
int64_t countCachePages(Operation *op, int64_t window);

/// Gives the function or program `to` the `nn.context` and `nn.batch` that hold
/// for `from`.
void copySequenceAttrs(Operation *from, Operation *to);

} // namespace mlir::nn

#endif // SCALELOOM_DIALECT_NN_IR_CACHE_H
