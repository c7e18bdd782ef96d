//===- GraphCache.h - The graphs of a context's recent calls ----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CORE_GRAPHCACHE_H
#define SCALELOOM_RUNTIME_CORE_GRAPHCACHE_H

#include "core/Frame.h"
#include "core/Streams.h"

#include <list>

namespace scaleloom {

/// A graph holds the addresses and grids of one call, so it serves only calls
/// with the same tensors, extents and commands.
class GraphCache {
public:
  /// The most graphs that are kept, and also the most calls that are remembered
  /// as seen once. The two are equal so that a cycle of calls too long for the
  /// cache never seems to recur, and is not captured over and over.
  static constexpr size_t kCapacity = 8;

  /// Returns the graph of this call, or null. Allocates nothing.
  Graph *find(const Frame &frame, size_t numCommands);
  /// Returns whether the same call was seen recently. If not, remembers it.
  bool recurs(const Frame &frame, size_t numCommands);
  /// If the cache is full, evicts the least recently used graph.
  Graph *add(const Frame &frame, size_t numCommands,
             std::unique_ptr<Graph> graph);

private:
  struct Call {
    Call(const Frame &frame, size_t numCommands,
         std::unique_ptr<Graph> graph = nullptr);
    bool is(const Frame &frame, size_t count) const;

    std::vector<uint8_t *> arguments, results;
    int64_t extent;
    std::vector<int64_t> sizes;
    size_t numCommands;
    std::unique_ptr<Graph> graph;
  };

  /// The calls that have a graph, and those seen only once; most recent first.
  std::list<Call> captured, noted;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_GRAPHCACHE_H
