//===- WarpMma.cpp - mma.sync ---------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ptx/Fragments.h"

using namespace scaleloom;
using namespace scaleloom::sim;

namespace {
struct BlockScales {
  /// Scales the rows of A or of B. In each group of four lanes, two hold scales
  /// of A, and one holds scales of B. `selectors` picks the byte and the lanes.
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

/// mma.sync on s8. With k16, a row has only its first 16 bytes. Sums wrap
/// around.
static Handler decodeIntegerMma(Decoder &decoder) {
  decoder.require({"sync", "aligned", "row", "col", "s32", "s8", "s8"});
  const std::string_view shape = decoder.takeAny({"m16n8k16", "m16n8k32"});
  if (shape.empty())
    decoder.refuse();
  const int halves = shape == "m16n8k32" ? 2 : 1;
  return
      [=, results = decoder.list(0, 4), left = decoder.list(1, 2 * halves),
       right = decoder.list(2, halves), sums = decoder.list(3, 4)](Warp &warp) {
        if (!warp.converge())
          return;
        std::array<uint32_t, size_t(16) * 8> totals;
        for (int at = 0; at < std::ssize(totals); ++at) {
          const int row = at / 8, column = at % 8;
          totals[at] = uint32_t(locateSum(warp, sums, row, column));
          for (int k = 0; k < 16 * halves; ++k) {
            const uint64_t a = warp[left[k / 16 * 2 + row / 8]]
                                   [row % 8 * 4 + k / 4 % 4],
                           b = warp[right[k / 16]][column * 4 + k / 4 % 4];
            totals[at] += int8_t(a >> k % 4 * 8) * int8_t(b >> k % 4 * 8);
          }
        }
        for (int at = 0; at < std::ssize(totals); ++at)
          locateSum(warp, results, at / 8, at % 8) = totals[at];
        ++warp.block.counters.mmas;
      };
}

static Handler decodeMma(Decoder &decoder) {
  if (decoder.take("s32"))
    return decodeIntegerMma(decoder);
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
  // kind::mxf8f6f4 gives a byte to any type that fits one.
  const int bits = !scales ? 16 : scales->count == 1 ? 8 : 4;
  const auto packing =
      bits == 8 ? MmaRow::Packing::PaddedCodes : MmaRow::Packing::Dense;
  auto fits = [&](ElementType type) {
    return bits == 8 ? getBitWidth(type) <= 8 : getBitWidth(type) == bits;
  };
  if (shape != "m16n8k" + std::to_string(256 / bits) || !fits(leftType) ||
      !fits(rightType))
    decoder.refuse();

  return [=, results = decoder.list(0, 4), left = decoder.list(1, 4),
          right = decoder.list(2, 2), sums = decoder.list(3, 4)](Warp &warp) {
    if (!warp.converge())
      return;
    std::array<MmaRow, 16> a;
    std::array<MmaRow, 8> b;
    for (int row = 0; row < 16; ++row)
      a[row] = readRow(warp, leftType, left, row, packing);
    for (int row = 0; row < 8; ++row)
      b[row] = readRow(warp, rightType, right, row, packing);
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

Handler sim::decodeWarpMma(Decoder &decoder) {
  return decoder.name == "mma" ? decodeMma(decoder) : nullptr;
}
