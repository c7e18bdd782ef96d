//===- Wgmma.cpp - Hopper's asynchronous MMA ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Fragments.h"

using namespace scaleloom;
using namespace scaleloom::sim;

// Until its group is awaited, a wgmma's sum reads as a NaN whose payload is its
// place among the warp's awaited sums. The slot's upper half tells it from
// other data.
static constexpr uint64_t kAwaitedNaN = 0xA3A17ED57FC00000,
                          kPlaceMask = 0x3FFFFF;

static AwaitedSum *findAwaited(Warp &warp, uint64_t slot) {
  return (slot & ~kPlaceMask) == kAwaitedNaN
             ? &warp.awaitedSums.at(slot & kPlaceMask)
             : nullptr;
}

static void waitForGroups(Warp &warp, int64_t end) {
  bool isAnyLeft = false;
  for (uint64_t &slot : warp.slots)
    if (const AwaitedSum *sum = findAwaited(warp, slot);
        sum && sum->group < end)
      slot = std::bit_cast<uint32_t>(sum->value);
    else
      isAnyLeft |= sum != nullptr;
  if (!isAnyLeft)
    warp.awaitedSums.clear();
  std::erase_if(warp.block.shared.pins, [&](const SharedMemory::Pin &pin) {
    return pin.warp == warp.index && pin.group < end;
  });
}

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

/// Each of the four warps computes its own 16 rows.
static Handler decodeGroupMma(Decoder &decoder) {
  decoder.require({"mma_async", "f32"});
  const std::string_view shape = decoder.takeNext();
  const ElementType leftType = takeOperandType(decoder),
                    rightType = takeOperandType(decoder);
  const Registers sums = decoder.list(0, 0), left = decoder.list(1, 0);
  const int columns = 2 * int(sums.size()), bits = getBitWidth(leftType);
  if (shape !=
          "m64n" + std::to_string(columns) + "k" + std::to_string(256 / bits) ||
      columns % 8 != 0 || bits == 4 || getBitWidth(rightType) != bits ||
      (left.size() != 1 && left.size() != 4))
    decoder.refuse();
  const Registers options = Registers(decoder.statement.operands)
                                .subspan(std::min<size_t>(decoder.size(), 4));

  return [=, &right = decoder.value(2),
          &accumulates = decoder.value(3)](Warp &warp) {
    if (!warp.converge())
      return;
    if (!warp.isWgmmaFenced)
      fail("no wgmma.fence comes before it");
    for (size_t index = 0; index < options.size(); ++index)
      if (warp[options[index]][0] != (index < 2))
        fail("negated and transposed operands are not simulated");
    std::vector<MmaRow> a,
        b = readPinned(warp, rightType, warp[right][0], 0, columns);
    if (left.size() == 1)
      a = readPinned(warp, leftType, warp[left[0]][0], warp.index % 4 * 16, 16);
    for (int row = int(a.size()); row < 16; ++row)
      a.push_back(readRow(warp, leftType, left, row));
    for (int at = 0; at < 16 * columns; ++at) {
      uint64_t &slot = locateSum(warp, sums, at / columns, at % columns);
      if (!findAwaited(warp, slot)) {
        warp.awaitedSums.push_back({toFloat(slot), 0});
        slot = kAwaitedNaN | (warp.awaitedSums.size() - 1);
      }
      AwaitedSum &sum = *findAwaited(warp, slot);
      sum = {a[at / columns].multiplyAdd(
                 b[at % columns], warp.test(accumulates, 0) ? sum.value : 0,
                 bits == 8 ? 13 : 25),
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
    if (allowed)
      waitForGroups(warp, warp.wgmmaGroup - int64_t(warp[*allowed][0]));
  };
}
