//===- Handoffs.h - Bytes that pass between workgroups ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Within a launch, a workgroup sees another's stores only if that one released
// them, and it acquired afterwards, both with the scope of the agent or wider
// (LLVM's "User Guide for AMDGPU Backend", "Memory Model GFX6-GFX9"). Otherwise
// it may read its compute unit's stale cache, whichever ran first.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_AMDGCN_HANDOFFS_H
#define SCALELOOM_SIMULATOR_AMDGCN_HANDOFFS_H

#include <array>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace scaleloom::sim {

/// Checks that rule. It assumes that workgroups run one after another. Atomic
/// accesses never race, so callers do not report them.
class Handoffs {
public:
  void beginLaunch();
  void beginGroup();

  void release() { released.back() = ++now; }
  void acquire() { hasAcquired = true; }

  void write(uint64_t address, uint32_t bytes);
  /// Throws an Error if it races with a store of an earlier workgroup.
  void read(uint64_t address, uint32_t bytes) const;

private:
  static constexpr uint32_t kLineBytes = 16;

  /// `group` counts from 1 in the order of running, and is 0 for no store.
  struct Store {
    uint32_t group = 0, time = 0;
  };

  std::unordered_map<uint64_t, std::array<Store, kLineBytes>> lines;
  /// The time of each workgroup's last release. The last is the running one.
  std::vector<uint32_t> released;
  uint32_t now = 0;
  bool hasAcquired = false;
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_AMDGCN_HANDOFFS_H
