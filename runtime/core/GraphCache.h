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
  /// Of graphs, and also of calls that have been made only once. With no more
  /// of the second, a long cycle of calls is not captured over and over.
  static constexpr size_t kCapacity = 8;

  /// Null if it has none. Allocates nothing.
  Graph *find(const Frame &frame, size_t numCommands);
  /// Whether this call was noted lately. If it was not, it is now.
  bool recurs(const Frame &frame, size_t numCommands);
  /// Drops the graph that has gone unused for longest, if there is no room.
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

  /// The latest first.
  std::list<Call> captured, noted;
};

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_CORE_GRAPHCACHE_H
