//===- Numa.h - Threads and memory on NUMA nodes --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// On a machine with several sockets, a core reads its own node's memory about
// twice as fast as another's. Both calls here are hints: a kernel or a
// container that refuses one costs only speed.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_SUPPORT_NUMA_H
#define SCALELOOM_RUNTIME_SUPPORT_NUMA_H

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace scaleloom {

struct NumaNode {
  /// Keeps the calling thread on `cores`.
  void holdThisThread() const;
  /// Asks for the whole pages among these bytes to be on this node.
  void place(std::span<const uint8_t> bytes) const;

  int id;
  std::vector<int> cores;
};

/// The nodes of the cores that this thread may run on, by their numbers. /sys
/// is looked for under `root`. Empty if the kernel has no NUMA.
std::vector<NumaNode> readNumaNodes(const std::string &root = "");

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_SUPPORT_NUMA_H
