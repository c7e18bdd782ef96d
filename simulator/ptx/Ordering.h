//===- Ordering.h - Which writes a warp is sure to see ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Finds races in global memory. Clusters run one after another here, so a read
// always finds what an earlier cluster wrote, even where a chip would not
// guarantee that. So we track with vector clocks which writes each warp is sure
// to see (PTX ISA, "Memory Consistency Model"). A write reaches another block
// through a release pattern (a fence, then an atomic) and an acquire pattern
// (an atomic, then a fence), with any barriers between those steps.
//
// A warp's writes are grouped in epochs. An epoch ends whenever the warp may
// publish its writes: at a fence, a barrier or a releasing atomic.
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

/// A vector clock, which stands for a set of writes: for each warp, those up to
/// and including the given epoch.
using Clock = std::map<WarpId, uint32_t>;

/// The writes that one warp, or the warps that arrived at a barrier, can see
/// and can publish.
struct View {
  void join(const View &other);
  /// A fence of the GPU's scope.
  void fence();

  /// The writes that it is sure to see.
  Clock known;
  /// `known` as of its last fence. Its relaxed atomics publish these.
  Clock released;
  /// The writes that others published to its relaxed atomics. Its next fence
  /// adds them to `known`.
  Clock observed;
  /// It comes after a griddepcontrol.wait.
  bool hasWaited = false;
};

/// What the race check keeps for each warp.
struct Accessor {
  /// Ends the current epoch and returns the view, which therefore does not
  /// cover the warp's later writes.
  const View &share() {
    stamp = 0;
    return view;
  }

  WarpId id = {};
  View view = {};
  uint32_t epoch = 0;
  /// One more than this epoch's index in WriteLog::stamps, or 0 until the warp
  /// has written in it.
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

  /// For each byte, one more than the index in `stamps` of its last write, or 0
  /// if there was none.
  std::unordered_map<uint64_t, std::array<uint32_t, kPageBytes>> pages;
  std::vector<Stamp> stamps;
  /// What has been released at each address, in this launch.
  std::unordered_map<uint64_t, Clock> releases;
  size_t numEarlierStamps = 0;
  bool isDependent = false;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_PTX_ORDERING_H
