//===- Workgroup.h - An AMD workgroup, on the host --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A wave runs until all of its threads are at a barrier, and the seed picks the
// next. Two waves that use one byte of LDS between the same two barriers are in
// a race if either writes it, whichever comes first.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SIMULATOR_AMDGCN_WORKGROUP_H
#define SCALELOOM_SIMULATOR_AMDGCN_WORKGROUP_H

#include "amdgcn/Handoffs.h"
#include "common/Memory.h"

#include <array>
#include <random>

namespace scaleloom::sim {

/// A kernel that has been compiled for the host. Both run the current thread
/// until it waits or ends.
struct HostKernel {
  void (*start)(const void *arguments);
  void (*resume)(void *frame);
};

class Workgroup {
public:
  static constexpr int kWaveSize = 64, kMaxThreads = 1024;
  /// As the source of an exchange: the lowest lane that takes part.
  static constexpr uint32_t kFirstActiveLane = ~0U;
  /// Where kernels find LDS. It is not null, and its low 32 bits are zero.
  static constexpr uint64_t kSharedBase = uint64_t(1) << 40;

  Workgroup(GlobalMemory &global, uint64_t seed)
      : global(global), random(seed) {}

  /// Runs the workgroups of a launch one after another, in an order that the
  /// seed picks. Throws an Error that names the thread.
  void run(const HostKernel &kernel, const void *arguments, uint32_t groups,
           uint32_t size, uint32_t sharedBytes);

  // A kernel calls these for the current thread. No exception can unwind
  // through JIT-compiled code, so a faulty access records its error and returns
  // a dummy buffer. The error is thrown when the thread next suspends or ends.
  uint32_t getThread() { return current; }
  uint32_t getGroup() { return group; }
  const void *getDispatchPacket() { return packet.data(); }
  void *allocateFrame(uint64_t bytes);
  const void *accessGlobal(uint64_t address, uint32_t bytes, uint32_t alignment,
                           uint32_t isWrite);
  /// For an atomic operation, which races with nothing.
  const void *accessAtomically(uint64_t address, uint32_t bytes,
                               uint32_t alignment, uint32_t isWrite);
  void release() { handoffs.release(); }
  void acquire() { handoffs.acquire(); }
  const void *accessShared(uint64_t address, uint32_t bytes, uint32_t alignment,
                           uint32_t isWrite);
  /// Arrives at a barrier, or offers a value to other lanes; the thread then
  /// suspends. `site` identifies the instruction in the kernel.
  void arrive(uint32_t site);
  void offer(uint32_t site, uint32_t sourceLane, uint32_t value);
  uint32_t receive() { return threads[current].received; }

private:
  struct alignas(64) FramePart {
    std::array<uint8_t, 64> bytes;
  };

  struct Thread {
    enum class State : uint8_t { New, Ready, AtBarrier, Exchanging, Done };

    State state = State::New;
    uint32_t site = 0, source = 0, offered = 0, received = 0;
    std::vector<FramePart> frame;
  };

  /// The waves that have read and written one byte of LDS (shared memory) in
  /// `epoch`, as bit masks. Each barrier starts a new epoch.
  struct Use {
    uint32_t epoch = 0;
    uint16_t readers = 0, writers = 0;
    bool isWritten = false;
  };

  void runGroup(const HostKernel &kernel, const void *arguments);
  void runWave(const HostKernel &kernel, const void *arguments, uint32_t wave);
  bool exchange(std::span<Thread> lanes);
  void checkShared(uint32_t address, uint32_t bytes, bool isWrite);
  const void *attempt(uint64_t address, uint32_t alignment, auto access);

  GlobalMemory &global;
  Handoffs handoffs;
  std::mt19937_64 random;
  std::vector<Thread> threads;
  uint32_t current = 0, group = 0, epoch = 0;
  std::array<uint32_t, 16> packet = {};
  std::vector<FramePart> shared;
  std::vector<Use> uses;
  std::string fault;
  std::array<FramePart, 16> harmless = {};
};

} // namespace scaleloom::sim

#endif // SCALELOOM_SIMULATOR_AMDGCN_WORKGROUP_H
