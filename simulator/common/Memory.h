//===- Memory.h - Memories that know what was written -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These memories track which bytes were written, and by what. An access that
// breaks a rule throws an Error that says which.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_COMMON_MEMORY_H
#define SCALELOOM_SIMULATOR_COMMON_MEMORY_H

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace scaleloom::sim {

/// A state space. A generic address has it in the bits from kSpaceShift up.
enum class Space : uint8_t { Generic, Shared, Parameter, Local, Global };
inline constexpr int kSpaceShift = 60;

/// An address holds its allocation's number from bit kIndexShift up, so an
/// overrun never lands in another allocation.
class GlobalMemory {
public:
  uint64_t allocate(int64_t bytes);
  /// False if `address` starts no allocation.
  bool release(uint64_t address);
  bool contains(uint64_t address) const;

  const uint8_t *read(uint64_t address, int64_t bytes);
  uint8_t *write(uint64_t address, int64_t bytes);
  /// Reads without counting traffic, and without failing on unwritten bytes,
  /// which are 0xFF.
  const uint8_t *peek(uint64_t address, int64_t bytes) {
    return &locate(address, bytes).data[address & kOffsetMask];
  }

  struct Traffic {
    int64_t size, bytesRead = 0, bytesWritten = 0;
  };
  /// Returns and clears the counts of each allocation that was read or written.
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

/// PTX's memory proxies. Threads use the generic one, and TMA and the tensor
/// cores the async one, which sees a thread's writes only after a fence.
enum class Proxy : uint8_t { Generic, Async };

class SharedMemory {
public:
  /// The hardware reserves the first kilobyte.
  static constexpr int64_t kStart = 1024;

  void reset(int64_t end);

  const uint8_t *read(uint64_t address, int64_t bytes,
                      Proxy proxy = Proxy::Generic);
  /// `warp` is the writer, or nothing for an asynchronous copy that completes.
  uint8_t *write(uint64_t address, int64_t bytes, std::optional<int> warp);
  /// Marks bytes as the target of an asynchronous copy. Reading them is an
  /// error until they are written.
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

/// The extra passes that shared memory's banks need to serve accesses of
/// `bytes` each at `addresses`; 0 if there is no conflict.
int countBankConflicts(std::span<const uint32_t> addresses, int bytes);

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_COMMON_MEMORY_H
