//===- Memory.cpp - Memories that know what was written -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "common/Memory.h"
#include "support/Error.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace scaleloom;
using namespace scaleloom::sim;

static constexpr uint64_t kGlobalWindow = uint64_t(Space::Global)
                                          << kSpaceShift;

uint64_t GlobalMemory::allocate(int64_t bytes) {
  allocations.push_back(
      std::make_unique<Allocation>(Allocation{std::vector<uint8_t>(bytes, 0xFF),
                                              std::vector<uint8_t>(bytes),
                                              {bytes}}));
  return kGlobalWindow + (allocations.size() << kIndexShift);
}

GlobalMemory::Allocation *GlobalMemory::find(uint64_t address) const {
  uint64_t index = ((address - kGlobalWindow) >> kIndexShift) - 1;
  return index < allocations.size() ? allocations[index].get() : nullptr;
}

bool GlobalMemory::release(uint64_t address) {
  if (!find(address) || (address & kOffsetMask) != 0)
    return false;
  allocations[((address - kGlobalWindow) >> kIndexShift) - 1].reset();
  return true;
}

bool GlobalMemory::contains(uint64_t address) const {
  return find(address) && (address & kOffsetMask) < find(address)->data.size();
}

GlobalMemory::Allocation &GlobalMemory::locate(uint64_t address,
                                               int64_t bytes) const {
  Allocation *allocation = find(address);
  if (!allocation)
    fail("the address 0x", std::hex, address,
         " is out of bounds: it is in no allocation");
  if (int64_t(address & kOffsetMask) + bytes > allocation->traffic.size)
    fail(bytes, " bytes at offset ", address & kOffsetMask,
         " are out of bounds of an allocation of ", allocation->traffic.size);
  return *allocation;
}

const uint8_t *GlobalMemory::read(uint64_t address, int64_t bytes) {
  Allocation &allocation = locate(address, bytes);
  const uint64_t offset = address & kOffsetMask;
  if (bytes == 1
          ? !allocation.isWritten[offset]
          : std::memchr(&allocation.isWritten[offset], 0, bytes) != nullptr)
    fail("it reads unwritten global memory, at offset ", offset,
         " of an allocation of ", allocation.traffic.size);
  allocation.traffic.bytesRead += bytes;
  return &allocation.data[offset];
}

uint8_t *GlobalMemory::write(uint64_t address, int64_t bytes) {
  Allocation &allocation = locate(address, bytes);
  std::fill_n(&allocation.isWritten[address & kOffsetMask], bytes, 1);
  allocation.traffic.bytesWritten += bytes;
  return &allocation.data[address & kOffsetMask];
}

std::vector<GlobalMemory::Traffic> GlobalMemory::takeTraffic() {
  std::vector<Traffic> touched;
  for (const std::unique_ptr<Allocation> &allocation : allocations)
    if (allocation &&
        (allocation->traffic.bytesRead || allocation->traffic.bytesWritten))
      touched.push_back(
          std::exchange(allocation->traffic, {allocation->traffic.size}));
  return touched;
}

void SharedMemory::reset(int64_t end) {
  data.resize(end);
  states.assign(end, Unwritten);
  unfenced.fill({UINT64_MAX, 0});
  pins.clear();
}

void SharedMemory::checkBounds(uint64_t address, int64_t bytes) const {
  if (address < kStart || address > data.size() ||
      address + bytes > data.size())
    fail(bytes, " bytes at shared offset ", int64_t(address - kStart),
         " are out of bounds of the block's ", data.size() - kStart);
}

void SharedMemory::checkPins(uint64_t address, int64_t bytes) const {
  for (const Pin &pin : pins)
    if (address < pin.end && address + bytes > pin.begin)
      fail("it overwrites shared offset ", address - kStart,
           " while a wgmma may still read it; a wait is missing");
}

const uint8_t *SharedMemory::read(uint64_t address, int64_t bytes,
                                  Proxy proxy) {
  checkBounds(address, bytes);
  for (uint64_t at = address; at < address + bytes; ++at) {
    if (states[at] == Unwritten)
      fail("it reads unwritten shared memory, at offset ", at - kStart);
    if (states[at] == InFlight)
      fail("it reads shared offset ", at - kStart,
           " while an asynchronous copy may still write it; a wait is missing");
    if (states[at] != Visible && proxy == Proxy::Async)
      fail("it reads shared offset ", at - kStart,
           ", which was written with no fence.proxy.async since");
  }
  return &data[address];
}

uint8_t *SharedMemory::write(uint64_t address, int64_t bytes,
                             std::optional<int> warp) {
  checkBounds(address, bytes);
  checkPins(address, bytes);
  std::fill_n(&states[address], bytes,
              warp ? UnfencedByWarp0 + *warp : Visible);
  if (warp)
    unfenced[*warp] = {std::min(unfenced[*warp].first, address),
                       std::max(unfenced[*warp].second, address + bytes)};
  return &data[address];
}

void SharedMemory::reserve(uint64_t address, int64_t bytes) {
  checkBounds(address, bytes);
  checkPins(address, bytes);
  if (std::memchr(&states[address], InFlight, bytes))
    fail("two asynchronous copies write shared offset ", address - kStart,
         " at once; a wait is missing");
  std::fill_n(&states[address], bytes, InFlight);
}

void SharedMemory::fence(int warp) {
  auto [begin, end] = std::exchange(unfenced[warp], {UINT64_MAX, 0});
  if (begin < end)
    std::replace(states.begin() + int64_t(begin), states.begin() + int64_t(end),
                 uint8_t(UnfencedByWarp0 + warp), uint8_t(Visible));
}

int sim::countBankConflicts(std::span<const uint32_t> addresses, int bytes) {
  constexpr int banks = 32;
  std::array<uint32_t, banks> words;
  size_t count = 0;
  for (uint32_t address : addresses)
    for (int word = 0; word < std::max(bytes / 4, 1); ++word)
      words.at(count++) = address / 4 + word;
  // Lanes that access the same word get a broadcast, and do not conflict.
  std::sort(words.begin(), words.begin() + count);
  std::array<int, banks> passes = {};
  for (uint32_t word : std::ranges::subrange(
           words.begin(), std::unique(words.begin(), words.begin() + count)))
    ++passes[word % banks];
  return std::max(std::ranges::max(passes) - 1, 0);
}
