//===- Workgroup.cpp - An AMD workgroup, on the host ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "amdgcn/Workgroup.h"

#include "support/Error.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace scaleloom;
using namespace scaleloom::sim;

void *Workgroup::allocateFrame(uint64_t bytes) {
  threads[current].frame.resize(bytes / sizeof(FramePart) + 1);
  return threads[current].frame.data();
}

const void *Workgroup::attempt(uint64_t address, uint32_t alignment,
                               auto access) {
  try {
    if ((address & (alignment - 1)) != 0)
      fail("an address is not aligned to ", alignment, " bytes");
    return access();
  } catch (const Error &error) {
    if (fault.empty())
      fault = error.what();
    return harmless.data();
  }
}

const void *Workgroup::accessGlobal(uint64_t address, uint32_t bytes,
                                    uint32_t alignment, uint32_t isWrite) {
  return attempt(address, alignment, [&]() -> const void * {
    if (isWrite) {
      handoffs.write(address, bytes);
      return global.write(address, bytes);
    }
    handoffs.read(address, bytes);
    return global.read(address, bytes);
  });
}

const void *Workgroup::accessAtomically(uint64_t address, uint32_t bytes,
                                        uint32_t alignment, uint32_t isWrite) {
  return attempt(address, alignment, [&]() -> const void * {
    return isWrite ? global.write(address, bytes) : global.read(address, bytes);
  });
}

void Workgroup::checkShared(uint32_t address, uint32_t bytes, bool isWrite) {
  if (uint64_t(address) + bytes > uses.size())
    fail(bytes, " bytes at LDS offset ", address,
         " are out of bounds of the workgroup's ", uses.size());
  const auto wave = uint16_t(1 << current / kWaveSize);
  for (Use &use : std::span(uses).subspan(address, bytes)) {
    if (use.epoch != epoch)
      use = {epoch, 0, 0, use.isWritten};
    if ((use.writers | (isWrite ? use.readers : 0)) & ~wave)
      fail("it races with another wave for LDS offset ", address,
           "; a barrier is missing");
    if (!isWrite && !use.isWritten)
      fail("it reads unwritten LDS, at offset ", address);
    (isWrite ? use.writers : use.readers) |= wave;
    use.isWritten = true;
  }
}

const void *Workgroup::accessShared(uint64_t address, uint32_t bytes,
                                    uint32_t alignment, uint32_t isWrite) {
  // On the chip, these pointers have 32 bits.
  return attempt(address, alignment, [&]() -> const void * {
    checkShared(uint32_t(address), bytes, isWrite);
    return reinterpret_cast<uint8_t *>(shared.data()) + uint32_t(address);
  });
}

void Workgroup::arrive(uint32_t site) {
  threads[current].state = Thread::State::AtBarrier;
  threads[current].site = site;
}

void Workgroup::offer(uint32_t site, uint32_t sourceLane, uint32_t value) {
  Thread &thread = threads[current];
  thread.state = Thread::State::Exchanging;
  thread.site = site;
  thread.source =
      sourceLane == kFirstActiveLane ? sourceLane : sourceLane % kWaveSize;
  thread.offered = value;
}

/// Delivers a value to each lane that waits in an exchange. Returns whether
/// there was any such lane.
bool Workgroup::exchange(std::span<Thread> lanes) {
  using enum Thread::State;
  for (Thread &lane : lanes) {
    if (lane.state != Exchanging)
      continue;
    if (lane.source == kFirstActiveLane)
      for (lane.source = 0; lanes[lane.source].state != Exchanging ||
                            lanes[lane.source].site != lane.site;)
        ++lane.source;
    if (lane.source >= lanes.size() || lanes[lane.source].state != Exchanging ||
        lanes[lane.source].site != lane.site)
      fail("lane ", &lane - lanes.data(), " reads lane ", lane.source,
           ", which takes no part");
    lane.received = lanes[lane.source].offered;
  }
  bool hasAny = false;
  for (Thread &lane : lanes)
    if (lane.state == Exchanging) {
      lane.state = Ready;
      hasAny = true;
    }
  return hasAny;
}

void Workgroup::runWave(const HostKernel &kernel, const void *arguments,
                        uint32_t wave) {
  using enum Thread::State;
  const uint32_t first = wave * kWaveSize,
                 end = std::min<uint32_t>(first + kWaveSize, threads.size());
  do {
    for (current = first; current < end; ++current) {
      Thread &thread = threads[current];
      // A thread that neither arrives at a barrier nor offers a value has
      // ended, so its state stays Done.
      if (thread.state == New || thread.state == Ready)
        std::exchange(thread.state, Done) == New
            ? kernel.start(arguments)
            : kernel.resume(thread.frame.data());
      if (!fault.empty())
        fail("thread ", current, ": ", std::exchange(fault, ""));
    }
  } while (exchange(std::span(threads).subspan(first, end - first)));
}

void Workgroup::runGroup(const HostKernel &kernel, const void *arguments) {
  using enum Thread::State;
  handoffs.beginGroup();
  std::ranges::fill(uses, Use());
  for (Thread &thread : threads)
    thread.state = New;
  std::vector<uint32_t> waves((threads.size() + kWaveSize - 1) / kWaveSize);
  std::iota(waves.begin(), waves.end(), 0);

  for (epoch = 1;; ++epoch) {
    std::ranges::shuffle(waves, random);
    for (uint32_t wave : waves)
      runWave(kernel, arguments, wave);
    auto waiting = std::ranges::find(threads, AtBarrier, &Thread::state);
    if (waiting == threads.end())
      return;
    for (Thread &thread : threads) {
      if (thread.state != AtBarrier || thread.site != waiting->site)
        fail("deadlock: thread ", &thread - threads.data(),
             " does not reach the barrier at which thread ",
             waiting - threads.begin(), " waits");
      thread.state = Ready;
    }
  }
}

void Workgroup::run(const HostKernel &kernel, const void *arguments,
                    uint32_t groups, uint32_t size, uint32_t sharedBytes) {
  if (groups == 0 || size == 0 || size > kMaxThreads)
    fail("a launch needs at least one workgroup, of 1 to ", kMaxThreads,
         " threads");
  threads.resize(size);
  shared.resize(sharedBytes / sizeof(FramePart) + 1);
  uses.resize(sharedBytes);
  // HSA's dispatch packet: the workgroup's size and the grid's, in threads.
  packet = {0, size | 1 << 16, 1, groups * size, 1, 1};
  std::vector<uint32_t> order(groups);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, random);
  handoffs.beginLaunch();
  for (uint32_t next : order) {
    group = next;
    try {
      runGroup(kernel, arguments);
    } catch (const Error &error) {
      fail("workgroup ", group, ", ", error.what());
    }
  }
}
