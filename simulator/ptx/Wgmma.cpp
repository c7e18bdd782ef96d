//===- Wgmma.cpp - Hopper's asynchronous MMA ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Fragments.h"

using namespace scaleloom;
using namespace scaleloom::sim;

// A wgmma is computed when it is issued, but its results must not be visible
// until the warp waits for its group. Until then each accumulator's slot holds
// a NaN whose payload is an index into Warp::awaitedSums, so a premature read
// gives a wrong answer. A marker in the slot's upper half tells that NaN from
// real data.
static constexpr uint64_t kAwaitedNaN = 0xA3A17ED57FC00000,
                          kPlaceMask = 0x3FFFFF;

static AwaitedSum *findAwaited(Warp &warp, uint64_t slot) {
  return (slot & ~kPlaceMask) == kAwaitedNaN
             ? &warp.awaitedSums.at(slot & kPlaceMask)
             : nullptr;
}

/// Remembers A's registers, to check when the wgmma is awaited that they were
/// left alone.
static void pinRegisters(Warp &warp, Registers fragment) {
  for (const Operand &operand : fragment) {
    PinnedRegister &pin = warp.pinnedRegisters.emplace_back(
        PinnedRegister{warp.statement, operand.slot, {}, warp.wgmmaGroup});
    std::copy_n(warp[operand], kLanes, pin.values.begin());
  }
}

static void checkRegisters(Warp &warp) {
  for (const PinnedRegister &pin : warp.pinnedRegisters)
    for (int lane = 0; lane < kLanes; ++lane)
      if (uint32_t(warp[{.slot = pin.slot}][lane]) != pin.values[lane])
        fail("a register was overwritten while the wgmma of line ",
             pin.origin->line, " may still read it; a wait is missing");
}

/// Writes the real values of the sums of the groups before `end` to their
/// registers, and renumbers the sums that are still awaited.
static void releaseSums(Warp &warp, int64_t end) {
  constexpr uint32_t unseen = UINT32_MAX;
  std::vector<AwaitedSum> remaining;
  std::vector<uint32_t> places(warp.awaitedSums.size(), unseen);
  for (uint64_t &slot : warp.slots) {
    const AwaitedSum *sum = findAwaited(warp, slot);
    if (!sum)
      continue;
    uint32_t &place = places[slot & kPlaceMask];
    if (place == unseen) {
      place = uint32_t(remaining.size());
      if (sum->group >= end)
        remaining.push_back(*sum);
    }
    slot = sum->group < end ? sum->bits : kAwaitedNaN | place;
  }
  if (std::ranges::count(places, unseen))
    fail("a sum was overwritten while a wgmma may still write it; a wait is "
         "missing");
  warp.awaitedSums = std::move(remaining);
}

/// A wgmma belongs to the whole warpgroup, so it completes only once all four
/// warps have issued it. CUTLASS relies on that when it frees a pipeline stage
/// after only one thread's wait.
static void waitForGroups(Warp &warp, int64_t end) {
  for (const Warp &other : warp.block.warps)
    if (other.index / 4 == warp.index / 4 && other.live &&
        other.wgmmaGroup < end)
      return warp.stall();
  ++warp.block.events;
  checkRegisters(warp);
  releaseSums(warp, end);
  std::erase_if(warp.pinnedRegisters,
                [&](const PinnedRegister &pin) { return pin.group < end; });
  std::erase_if(warp.block.shared.pins, [&](const SharedMemory::Pin &pin) {
    return pin.warp / 4 == warp.index / 4 && pin.group < end;
  });
}

/// Reads `count` rows through the descriptor `bits`, and pins their bytes, so
/// that overwriting them before the wait is an error.
static std::vector<MmaRow> readPinned(Warp &warp, ElementType type,
                                      uint64_t bits, int first, int count) {
  const MatrixDescriptor matrix = MatrixDescriptor::forWgmma(bits);
  std::vector<MmaRow> rows;
  SharedMemory::Pin pin = {UINT64_MAX, 0, warp.index, warp.wgmmaGroup};
  for (int row = first; row < first + count; ++row) {
    rows.push_back(matrix.read(warp.block.shared, type, row));
    for (int byte : {0, 16}) {
      pin.begin = std::min(pin.begin, matrix.getAddress(row, byte));
      pin.end = std::max(pin.end, matrix.getAddress(row, byte) + 16);
    }
  }
  warp.block.shared.pins.push_back(pin);
  return rows;
}

static ElementType takeIntegerType(Decoder &decoder) {
  const std::string_view name = decoder.takeNext();
  if (name != "s8" && name != "u8")
    decoder.refuse();
  return name == "s8" ? ElementType::I8 : ElementType::U8;
}

/// Each of the four warps computes its own 16 rows.
static Handler decodeGroupMma(Decoder &decoder) {
  const bool isInteger = decoder.take("s32");
  decoder.require({"mma_async"});
  if (!isInteger)
    decoder.require({"f32"});
  const std::string_view shape = decoder.takeNext();
  const auto takeType = isInteger ? takeIntegerType : takeOperandType;
  const ElementType leftType = takeType(decoder), rightType = takeType(decoder);
  const Registers sums = decoder.list(0, 0), left = decoder.list(1, 0);
  const int columns = 2 * int(sums.size()), bits = getBitWidth(leftType);
  if (shape !=
          "m64n" + std::to_string(columns) + "k" + std::to_string(256 / bits) ||
      columns % 8 != 0 || bits < 8 || getBitWidth(rightType) != bits ||
      (left.size() != 1 && left.size() != 4))
    decoder.refuse();
  const int keptBits =
      bits == 8 ? MmaRow::kHopperFp8KeptBits : MmaRow::kKeptBits;
  const Registers options = Registers(decoder.statement.operands)
                                .subspan(std::min<size_t>(decoder.size(), 4));

  return [=, &right = decoder.value(2),
          &accumulates = decoder.value(3)](Warp &warp) {
    if (!warp.converge())
      return;
    if (!warp.isWgmmaFenced)
      fail("no wgmma.fence comes before it");
    // The scales of A and B must be 1, and their transpose flags 0.
    for (size_t index = 0; index < options.size(); ++index)
      if (warp[options[index]][0] != (index < 2))
        fail("negated and transposed operands are not simulated");
    std::vector<MmaRow> a,
        b = readPinned(warp, rightType, warp[right][0], 0, columns);
    if (left.size() == 1)
      a = readPinned(warp, leftType, warp[left[0]][0], warp.index % 4 * 16, 16);
    else
      pinRegisters(warp, left);
    for (int row = int(a.size()); row < 16; ++row)
      a.push_back(readRow(warp, leftType, left, row));
    for (int at = 0; at < 16 * columns; ++at) {
      uint64_t &slot = locateSum(warp, sums, at / columns, at % columns);
      if (!findAwaited(warp, slot)) {
        warp.awaitedSums.push_back({uint32_t(slot), 0});
        slot = kAwaitedNaN | (warp.awaitedSums.size() - 1);
      }
      AwaitedSum &sum = *findAwaited(warp, slot);
      const MmaRow &row = a[at / columns], &column = b[at % columns];
      const uint32_t earlier = warp.test(accumulates, 0) ? sum.bits : 0;
      // One row's products of bytes sum to less than 2^24, which is exact.
      sum = {isInteger ? earlier + uint32_t(int32_t(row.multiplyAdd(column, 0)))
                       : std::bit_cast<uint32_t>(row.multiplyAdd(
                             column, toFloat(earlier), keptBits)),
             warp.wgmmaGroup};
    }
    warp.block.counters.mmas += warp.index % 4 == 0;
  };
}

Handler sim::decodeWgmma(Decoder &decoder) {
  if (decoder.name != "wgmma")
    return nullptr;
  decoder.requireFeature(feature::kWgmma);
  decoder.require({"sync", "aligned"});
  const std::string_view action =
      decoder.takeAny({"fence", "commit_group", "wait_group"});
  if (action.empty())
    return decodeGroupMma(decoder);
  return [action, allowed = action == "wait_group" ? &decoder.value(0)
                                                   : nullptr](Warp &warp) {
    if (!warp.converge())
      return;
    warp.isWgmmaFenced |= action == "fence";
    warp.wgmmaGroup += action == "commit_group";
    warp.block.events += action == "commit_group";
    if (allowed)
      waitForGroups(warp, warp.wgmmaGroup - int64_t(warp[*allowed][0]));
  };
}
