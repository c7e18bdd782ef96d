//===- WarpMma.cpp - mma.sync and wgmma -----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Four lanes share a row. Of its 32 bytes, lane t has those from 4t in one
// register and those from 16 + 4t in another. Rows 8 to 15 are in the registers
// between.
//
//===----------------------------------------------------------------------===//

#include "ptx/Decoder.h"
#include "ptx/TensorCore.h"

#include <charconv>

using namespace scaleloom;
using namespace scaleloom::sim;

using Registers = std::span<const Operand>;

static ElementType takeOperandType(Decoder &decoder) {
  using enum ElementType;
  static const std::map<std::string_view, ElementType> types = {{"f16", F16},
                                                                {"bf16", BF16},
                                                                {"e4m3", E4M3},
                                                                {"e5m2", E5M2},
                                                                {"e2m1", E2M1}};
  auto found = types.find(decoder.takeNext());
  if (found == types.end())
    decoder.refuse();
  return found->second;
}

static MmaRow readRow(Warp &warp, ElementType type, Registers fragment,
                      int row) {
  std::array<uint8_t, MmaRow::kBytes> bytes;
  for (int word = 0; word < 8; ++word)
    storeCode(bytes.data(), word, 4,
              warp[fragment[row / 8 + word / 4 * fragment.size() / 2]]
                  [row % 8 * 4 + word % 4]);
  return {type, bytes.data()};
}

static uint64_t &locateSum(Warp &warp, Registers sums, int row, int column) {
  return warp[sums[column / 8 * 4 + row / 8 * 2 + column % 2]]
             [row % 8 * 4 + column % 8 / 2];
}

static float toFloat(uint64_t bits) {
  return std::bit_cast<float>(uint32_t(bits));
}

namespace {
struct BlockScales {
  /// A's rows come from two lanes of each four, and B's from one.
  void apply(Warp &warp, std::span<MmaRow> rows, const Operand &words,
             Registers selectors) const {
    const int perRow = int(rows.size() / 8);
    const int byte = uint16_t(warp[selectors[0]][0]),
              thread = uint16_t(warp[selectors[1]][0]);
    if (thread * perRow >= 4)
      fail("the scale's thread ", thread, " is not legal");
    for (int row = 0; row < std::ssize(rows); ++row)
      rows[row].scale(
          type, uint32_t(warp[words][row % 8 * 4 + thread * perRow + row / 8]),
          byte, count);
  }

  ElementType type;
  int count;
  const Operand *left, *right;
  Registers leftSelectors, rightSelectors;
};
} // namespace

static BlockScales takeBlockScales(Decoder &decoder, std::string_view kind) {
  decoder.requireFeature(feature::kBlockScaledWarpMma);
  const std::string_view vector =
                             decoder.takeAny({"scale_vec::1X", "scale_vec::2X",
                                              "scale_vec::4X"}),
                         type = decoder.takeAny({"ue8m0", "ue4m3"});
  const int count = !vector.empty()        ? vector.end()[-2] - '0'
                    : kind == "kind::mxf4" ? 2
                                           : 1;
  if (kind.empty() || type != (count == 4 ? "ue4m3" : "ue8m0") ||
      (kind == "kind::mxf8f6f4") != (count == 1) ||
      (kind == "kind::mxf4" && count != 2))
    decoder.refuse();
  return {count == 4 ? ElementType::E4M3 : ElementType::E8M0,
          count,
          decoder.list(4, 1).data(),
          decoder.list(6, 1).data(),
          decoder.list(5, 2),
          decoder.list(7, 2)};
}

static Handler decodeMma(Decoder &decoder) {
  decoder.require({"sync", "aligned", "row", "col", "f32", "f32"});
  const std::string_view shape =
      decoder.takeAny({"m16n8k16", "m16n8k32", "m16n8k64"});
  std::optional<BlockScales> scales;
  if (decoder.take("block_scale"))
    scales = takeBlockScales(
        decoder,
        decoder.takeAny({"kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4"}));
  const ElementType leftType = takeOperandType(decoder),
                    rightType = takeOperandType(decoder);
  const int bits = getBitWidth(leftType);
  if (shape != "m16n8k" + std::to_string(256 / bits) ||
      getBitWidth(rightType) != bits ||
      (scales ? bits != (scales->count == 1 ? 8 : 4) : bits != 16))
    decoder.refuse();

  return [=, results = decoder.list(0, 4), left = decoder.list(1, 4),
          right = decoder.list(2, 2), sums = decoder.list(3, 4)](Warp &warp) {
    if (!warp.converge())
      return;
    std::array<MmaRow, 16> a;
    std::array<MmaRow, 8> b;
    for (int row = 0; row < 16; ++row)
      a[row] = readRow(warp, leftType, left, row);
    for (int row = 0; row < 8; ++row)
      b[row] = readRow(warp, rightType, right, row);
    if (scales) {
      scales->apply(warp, a, *scales->left, scales->leftSelectors);
      scales->apply(warp, b, *scales->right, scales->rightSelectors);
    }
    std::array<float, size_t(16) * 8> totals;
    for (int at = 0; at < std::ssize(totals); ++at)
      totals[at] = a[at / 8].multiplyAdd(
          b[at % 8], toFloat(locateSum(warp, sums, at / 8, at % 8)));
    for (int at = 0; at < std::ssize(totals); ++at)
      locateSum(warp, results, at / 8, at % 8) =
          std::bit_cast<uint32_t>(totals[at]);
    ++warp.block.counters.mmas;
  };
}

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

static Handler decodeWgmma(Decoder &decoder) {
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

Handler sim::decodeWarpMma(Decoder &decoder) {
  if (decoder.name == "mma")
    return decodeMma(decoder);
  return decoder.name == "wgmma" ? decodeWgmma(decoder) : nullptr;
}
