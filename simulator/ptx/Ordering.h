//===- Ordering.h - Which writes a warp is sure to see ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Clusters run one after another, so a read would always find what an earlier
// one wrote. This finds the reads that a chip would not order, by vector clocks
// (PTX ISA, "Memory Consistency Model"). A write reaches another block by a
// release pattern (a fence, then an atomic) and an acquire pattern (an atomic,
// then a fence), with any barriers between those steps.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_PTX_ORDERING_H
#define SCALELOOM_SIMULATOR_PTX_ORDERING_H

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

namespace scaleloom::sim {

/// A warp of a launch.
struct WarpId {
  auto operator<=>(const WarpId &) const = default;

  uint32_t block, warp;
};

/// For each warp, the last of its epochs whose writes are included.
using Clock = std::map<WarpId, uint32_t>;

/// What a warp knows, or what those that arrived at a barrier knew.
struct View {
  void join(const View &other);
  /// A fence of the GPU's scope.
  void fence();

  /// The writes that it is sure to see.
  Clock known;
  /// Those that it knew at its last fence, which its atomics pass on.
  Clock released;
  /// Those that its atomics were passed, which its next fence makes known.
  Clock observed;
  /// It comes after a griddepcontrol.wait.
  bool hasWaited = false;
};

/// A warp, as it uses global memory.
struct Accessor {
  /// Its later writes are not among those that `view` now holds.
  const View &share() {
    stamp = 0;
    return view;
  }

  WarpId id = {};
  View view = {};
  uint32_t epoch = 0;
  /// The log's record of this epoch, once it has written.
  uint32_t stamp = 0;
};

/// The memory semantics of one access.
struct Semantics {
  /// An atomic, or a load or store that is volatile, relaxed or stronger.
  bool isStrong = false;
  bool acquires = false, releases = false;
  /// ld.global.nc, whose cache ignores every fence.
  bool isNonCoherent = false;
};

/// Who last wrote each byte of global memory, among the launches that may still
/// be running. Accesses that break a rule throw an Error.
class WriteLog {
public:
  /// A dependent launch may start while earlier ones run.
  void startLaunch(bool isDependent);
  void finishLaunches();

  void read(Accessor &reader, uint64_t address, int64_t bytes,
            Semantics semantics = {});
  /// An atomic `continues` the release sequence of the word that it updates.
  void write(Accessor &writer, uint64_t address, int64_t bytes,
             Semantics semantics = {}, bool continues = false);

private:
  static constexpr uint64_t kPageBytes = 4096;
  /// Set in a page's entry for a strong write.
  static constexpr uint32_t kIsStrong = 1U << 31;

  struct Stamp {
    WarpId writer;
    uint32_t epoch;
  };

  void check(const Accessor &reader, uint32_t entry, Semantics semantics) const;

  /// Each byte has one more than an index of `stamps`, or 0.
  std::unordered_map<uint64_t, std::array<uint32_t, kPageBytes>> pages;
  std::vector<Stamp> stamps;
  /// What has been released at each address, in this launch.
  std::unordered_map<uint64_t, Clock> releases;
  size_t numEarlierStamps = 0;
  bool isDependent = false;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_ORDERING_H
