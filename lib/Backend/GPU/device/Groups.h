//===- Groups.h - The table of a ragged dot ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The rows of the result are sorted by group, and each group that has any is
// one run of them. The first buffer has the number of runs, their starts and
// their groups. The second has the sorted rows' numbers.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPS_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPS_H

#include "Device.h"

namespace scaleloom::gpu {

/// Some neighbours among the sorted rows.
struct GroupRows {
  /// The row of the result that each sorted row is.
  const uint32_t *order;
  uint32_t first, count;
  /// Where their scales are in an operand that an earlier launch has sorted,
  /// with padding after each run.
  uint32_t firstScaleRow;

  /// An `index` past the end is clamped to the last row.
  uint32_t getResultRow(uint64_t index) const {
    return order[first + min(uint32_t(index), count - 1)];
  }
};

class GroupTable {
public:
  GroupTable(const GroupsConfig &config, const Arguments &arguments)
      : words(reinterpret_cast<uint32_t *>(
            arguments.buffers[config.firstBuffer])),
        order(reinterpret_cast<uint32_t *>(
            arguments.buffers[config.firstBuffer + 1])),
        count(config.count) {}

  uint32_t &countRuns() const { return words[0]; }
  /// The first sorted row of `run`. `getStart(countRuns())` is the end of the
  /// last run.
  uint32_t &getStart(uint32_t run) const { return words[1 + run]; }
  /// The run of rows that belong to no group has `~g`, for some valid group
  /// `g`.
  uint32_t &getGroup(uint32_t run) const { return words[count + 3 + run]; }
  uint32_t *getOrder() const { return order; }

  uint32_t getFirstTile(uint32_t run, uint32_t tileRows) const {
    return uint32_t(gpu::getFirstTile(getStart(run), run, tileRows));
  }
  uint32_t countTiles(uint32_t tileRows) const {
    return getFirstTile(countRuns(), tileRows);
  }

  /// The rows to write in a sorted copy that has room for `capacity`. The last
  /// tile reads past the sorted rows, so the copy repeats rows up to here.
  uint32_t countReadRows(uint64_t capacity) const {
    return min(countTiles(1) + GroupsConfig::kScaleRows - 1,
               uint32_t(capacity));
  }

  /// The run of a tile whose number is below `countTiles`.
  uint32_t findRun(uint32_t tile, uint32_t tileRows) const {
    uint32_t low = 0;
    SL_NO_UNROLL
    for (uint32_t high = countRuns(); high - low > 1;) {
      const uint32_t middle = (low + high) / 2;
      const bool isLater = getFirstTile(middle, tileRows) > tile;
      low = isLater ? low : middle;
      high = isLater ? middle : high;
    }
    return low;
  }

  GroupRows getRows(uint32_t run) const {
    constexpr uint32_t step = GroupsConfig::kScaleRows;
    return {order, getStart(run), getStart(run + 1) - getStart(run),
            getFirstTile(run, step) * step};
  }

private:
  uint32_t *words, *order;
  uint32_t count;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPS_H
