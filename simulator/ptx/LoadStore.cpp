//===- LoadStore.cpp - ld, st, atom and ldmatrix --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/LoadStore.h"
#include "ptx/Decoder.h"
#include "scaleloom/Layout/ElementType.h"

using namespace scaleloom;
using namespace scaleloom::sim;

static void resolve(Space &space, uint64_t &address) {
  if (space != Space::Generic)
    return;
  space = Space(address >> kSpaceShift);
  if (space == Space::Shared || space == Space::Parameter ||
      space == Space::Local)
    address -= uint64_t(space) << kSpaceShift;
}

static uint8_t *locateLocal(Warp &warp, int lane, uint64_t address,
                            int64_t bytes) {
  const uint64_t size = warp.local.size() / kLanes;
  if (address > size || address + bytes > size)
    fail("it is out of bounds of the thread's local memory");
  return &warp.local[lane * size + address];
}

const uint8_t *sim::readMemory(Warp &warp, int lane, Space space,
                               uint64_t address, int64_t bytes) {
  resolve(space, address);
  if (space == Space::Shared)
    return warp.block.shared.read(address, bytes);
  if (space == Space::Local)
    return locateLocal(warp, lane, address, bytes);
  if (space != Space::Parameter)
    return warp.block.global.read(address, bytes);
  const std::vector<uint8_t> &parameters = warp.block.launch.parameters;
  if (address > parameters.size() || address + bytes > parameters.size())
    fail("it is out of bounds of the kernel's parameters");
  return &parameters[address];
}

static uint8_t *writeMemory(Warp &warp, int lane, Space space, uint64_t address,
                            int64_t bytes) {
  resolve(space, address);
  if (space == Space::Parameter)
    fail("it writes to the kernel's parameters");
  if (space == Space::Shared)
    return warp.block.shared.write(address, bytes, warp.index);
  return space == Space::Local ? locateLocal(warp, lane, address, bytes)
                               : warp.block.global.write(address, bytes);
}

/// Calls `access(lane, address)` for each active lane, and counts bank
/// conflicts.
static void forEachAccess(Warp &warp, Space space, const Operand &operand,
                          int bytes, auto access) {
  std::array<uint32_t, kLanes> offsets;
  Mask inShared = 0;
  forEachLane(warp.active, [&](int lane) {
    const uint64_t address = warp.getAddress(operand, lane);
    if (address & (bytes - 1))
      checkAlignment(address, bytes);
    offsets[lane] = uint32_t(address);
    inShared |= Mask(space == Space::Shared ||
                     Space(address >> kSpaceShift) == Space::Shared)
                << lane;
    access(lane, address);
  });
  if (inShared)
    countConflicts(warp, offsets, inShared, bytes);
}

static Handler decodeTransfer(Decoder &decoder) {
  const bool isLoad = decoder.name == "ld";
  const Space space = decoder.takeSpace();
  decoder.takeAny({"nc", "volatile"});
  const std::string_view vector = decoder.takeAny({"v2", "v4", "v8"});
  Type type = decoder.takeType();
  std::span<const Operand> given =
      decoder.list(isLoad ? 0 : 1, vector.empty() ? 1 : vector[1] - '0');
  std::vector<Operand> values(given.begin(), given.end());
  if (type.bits > 64 && values[0].bits > 64) {
    values.push_back({.slot = values[0].slot + 1});
    type.bits = 64;
  }
  const int width = type.bits / 8, bytes = width * int(values.size());
  if (width < 1 || width > 8 || bytes > 32)
    decoder.refuse();
  return [=, &operand = decoder.address(isLoad ? 1 : 0)](Warp &warp) {
    forEachAccess(warp, space, operand, bytes, [&](int lane, uint64_t address) {
      const uint8_t *from =
          isLoad ? readMemory(warp, lane, space, address, bytes) : nullptr;
      uint8_t *to =
          isLoad ? nullptr : writeMemory(warp, lane, space, address, bytes);
      for (int64_t index = 0; index < std::ssize(values); ++index) {
        if (isLoad)
          warp[values[index]][lane] = type.extend(loadCode(from, index, width));
        else
          storeCode(to, index, width, warp[values[index]][lane]);
      }
    });
  };
}

static Handler decodeCompareAndSwap(Decoder &decoder) {
  const Space space = decoder.takeSpace();
  decoder.require({"cas"});
  decoder.take("relaxed");
  decoder.takeAny({"gpu", "sys"});
  const Type type = decoder.takeType();
  return [=, &result = decoder.value(0), &operand = decoder.address(1),
          &expected = decoder.value(2),
          &desired = decoder.value(3)](Warp &warp) {
    const int bytes = std::clamp(type.bits / 8, 4, 8);
    forEachAccess(warp, space, operand, bytes, [&](int lane, uint64_t address) {
      uint64_t old =
          loadCode(readMemory(warp, lane, space, address, bytes), 0, bytes);
      if (old == type.truncate(warp[expected][lane]))
        storeCode(writeMemory(warp, lane, space, address, bytes), 0, bytes,
                  warp[desired][lane]);
      warp[result][lane] = old;
    });
  };
}

/// Eight lanes give the rows of each 8x8 matrix, and four lanes share each row.
static Handler decodeLoadMatrix(Decoder &decoder) {
  decoder.require({"sync", "aligned", "m8n8", "b16"});
  const std::string_view count = decoder.takeAny({"x1", "x2", "x4"});
  if (count.empty() || decoder.takeSpace() != Space::Shared)
    decoder.refuse();
  return [results = decoder.list(0, count[1] - '0'),
          &operand = decoder.address(1)](Warp &warp) {
    if (!warp.converge())
      return;
    std::array<uint32_t, kLanes> rows;
    for (int lane = 0; lane < kLanes; ++lane)
      rows[lane] = uint32_t(warp.getAddress(operand, lane));
    for (int row = 0; row < 8 * std::ssize(results); ++row) {
      checkAlignment(rows[row], 16);
      const uint8_t *bytes = warp.block.shared.read(rows[row], 16);
      for (int word = 0; word < 4; ++word)
        warp[results[row / 8]][row % 8 * 4 + word] = loadCode(bytes, word, 4);
    }
    countConflicts(warp, rows, ~Mask(0) >> (kLanes - 8 * results.size()), 16);
  };
}

Handler sim::decodeLoadStore(Decoder &decoder) {
  if (decoder.name == "ld" || decoder.name == "st")
    return decodeTransfer(decoder);
  if (decoder.name == "atom")
    return decodeCompareAndSwap(decoder);
  if (decoder.name == "prefetch" && decoder.take("tensormap"))
    return [](Warp &) {};
  return decoder.name == "ldmatrix" ? decodeLoadMatrix(decoder) : nullptr;
}
