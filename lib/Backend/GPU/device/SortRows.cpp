//===- SortRows.cpp - A left operand, in the order of its groups ----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// TMA cannot gather, so the dots that load by it read this copy. With a
// prologue, this is the quantizer, and each scale is written once, in its
// group's place.
//
//===----------------------------------------------------------------------===//

#include "Prologue.h"

using namespace scaleloom::gpu;

SL_CONFIG(SortConfig, sorting);

/// Zeroes the padding of the swizzled scales, which have whole tiles of 128
/// rows for each run. The blocks of a run share out its padding rows, and each
/// also clears the padding columns of its own row.
static void clearPadding(const Matrix &result, uint32_t index) {
  const uint32_t count = result.group.count, step = GroupsConfig::kScaleRows;
  const auto columns = uint32_t(result.getPadded(/*isRow=*/false));
  SL_NO_UNROLL
  for (uint32_t row = index; row < divideCeil(count, step) * step; row += count)
    for (uint32_t column = getThread(); column < columns;
         column += launch.threads)
      if (row >= count || column >= result.getScaleColumns(0))
        storeCodes(result.getScales(0), result.format.levels[0].element,
                   result.locateScale(0, {0, row}, column), 0);
}

/// A block takes one sorted row. A result with no scales gets only the codes.
extern "C" void slSortRows(const Arguments &arguments) {
  constexpr int part = Run::kPart;
  const GroupTable table(sorting.groups, arguments);
  const uint32_t place = getBlock();
  if (place >= table.countTiles(1))
    return;
  const GroupRows group = table.getRows(table.findRun(place, 1));
  const Matrix source(sorting.input, arguments),
      result(sorting.result, arguments, group);
  const Row from = {0, group.order[place] / uint32_t(sorting.input.slots)},
            to = {0, result.isGrouped() ? place - group.first : place};
  const Prologue input(source, arguments, getSharedBase());
  input.prepare(from, 1, getWarp(), launch.threads / kWarpSize, syncThreads);

  const MatrixConfig &format = result.format;
  const auto columns = uint32_t(result.columns);
  SL_NO_UNROLL
  for (uint32_t first = 0; first < columns; first += launch.threads * part) {
    const uint32_t k = first + getThread() * part,
                   inside = min(k, columns - part);
    Run codes;
    uint32_t scale = 0;
    if (prologue.isPresent)
      scale = input.computeCodes(codes, from, inside);
    else
      codes.load(source, from, inside, part);
    if (k >= columns)
      continue;
    SL_NO_UNROLL
    for (uint32_t ahead = 0;
         place + ahead < table.countReadRows(result.storedRows);
         ahead += table.countTiles(1))
      storeRun(result, {0, to.index + ahead}, k, codes);
    if (format.numLevels > 0 && k % format.levels[0].columns == 0)
      storeCodes(result.getScales(0), format.levels[0].element,
                 result.locateScale(0, to, k / format.levels[0].columns),
                 prologue.isPresent ? scale : source.getScaleCode(0, from, k));
  }
  if (format.numLevels > 0)
    clearPadding(result, uint32_t(to.index));
  result.forEachLevel([&](int level) {
    if (level > 0 && place == 0 && getThread() == 0)
      storeCodes(result.getScales(level), format.levels[level].element, 0,
                 prologue.isPresent ? toBits(input.getGlobal())
                                    : source.getScaleCode(level, from, 0));
  });
}
