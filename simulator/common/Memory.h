//===- Memory.h - Memories that know what was written -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each access throws an Error that says which rule it breaks.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_COMMON_MEMORY_H
#define SCALELOOM_SIMULATOR_COMMON_MEMORY_H

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace scaleloom::sim {

/// The top bits of a generic address.
enum class Space : uint8_t { Generic, Shared, Parameter, Local, Global };
inline constexpr int kSpaceShift = 60;

class GlobalMemory {
public:
  uint64_t allocate(int64_t bytes);
  /// False if `address` starts no allocation.
  bool release(uint64_t address);
  bool contains(uint64_t address) const;

  const uint8_t *read(uint64_t address, int64_t bytes);
  uint8_t *write(uint64_t address, int64_t bytes);
  /// For the host, to which unwritten bytes are all ones.
  const uint8_t *peek(uint64_t address, int64_t bytes) {
    return &locate(address, bytes).data[address & kOffsetMask];
  }

  struct Traffic {
    int64_t size, bytesRead = 0, bytesWritten = 0;
  };
  /// For each allocation that was touched since the last time.
  std::vector<Traffic> takeTraffic();

private:
  static constexpr int kIndexShift = 40;
  static constexpr uint64_t kOffsetMask = (uint64_t(1) << kIndexShift) - 1;

  struct Allocation {
    std::vector<uint8_t> data, isWritten;
    Traffic traffic;
  };

  Allocation *find(uint64_t address) const;
  Allocation &locate(uint64_t address, int64_t bytes) const;

  std::vector<std::unique_ptr<Allocation>> allocations;
};

/// Threads write through the generic proxy; TMA and the tensor cores use
/// another.
enum class Proxy : uint8_t { Generic, Async };

class SharedMemory {
public:
  /// The hardware keeps the first kilobyte.
  static constexpr int64_t kStart = 1024;

  void reset(int64_t end);

  const uint8_t *read(uint64_t address, int64_t bytes,
                      Proxy proxy = Proxy::Generic);
  /// `warp` is the writer, or nothing for an asynchronous copy that completes.
  uint8_t *write(uint64_t address, int64_t bytes, std::optional<int> warp);
  /// Until they are written, these bytes belong to an asynchronous copy.
  void reserve(uint64_t address, int64_t bytes);
  /// Lets the asynchronous proxy see what `warp` has written.
  void fence(int warp);
  void checkBounds(uint64_t address, int64_t bytes) const;

  /// Bytes that a `wgmma` may read until its warp waits for its group.
  struct Pin {
    uint64_t begin, end;
    int warp;
    int64_t group;
  };
  std::vector<Pin> pins;

private:
  enum State : uint8_t { Unwritten, InFlight, Visible, UnfencedByWarp0 };

  void checkPins(uint64_t address, int64_t bytes) const;

  std::vector<uint8_t> data, states;
  /// For each warp, the span of its writes since its last fence.
  std::array<std::pair<uint64_t, uint64_t>, 32> unfenced;
};

/// How many more passes than one the banks need for these accesses of `bytes`
/// each.
int countBankConflicts(std::span<const uint32_t> addresses, int bytes);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_COMMON_MEMORY_H
