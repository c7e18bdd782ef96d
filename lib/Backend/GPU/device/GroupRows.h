//===- GroupRows.h - Writes the table of a ragged dot -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// One block does it, as a stable counting sort with no atomics: a thread counts
// its group's rows, a scan gives it their place, and it lists them.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPROWS_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPROWS_H

#include "Groups.h"

namespace scaleloom::gpu {

SL_CONFIG(GroupRowsConfig, grouping);

/// Some rows, and the runs that start among them.
struct Tally {
  uint32_t rows = 0, runs = 0;
};

/// An exclusive prefix sum over the threads of a block, which carries on from
/// one call to the next.
class BlockScan {
public:
  /// Rows saturate at `limit`.
  explicit BlockScan(uint32_t limit) : limit(limit) {}

  /// Returns the sum of all earlier threads and calls.
  Tally add(Tally own) {
    Tally before;
    SL_UNROLL
    for (uint32_t mask = 1; mask < kWarpSize; mask *= 2) {
      const Tally other = {shuffleXor(own.rows, mask),
                           shuffleXor(own.runs, mask)};
      before = getLane() & mask ? join(before, other) : before;
      own = join(own, other);
    }
    if (getLane() == 0)
      atShared<Words<2>>(getSharedBase() + getWarp() * 8) =
          Words<2>{own.rows, own.runs};
    syncThreads();
    before = join(before, total);
    SL_UNROLL
    for (uint32_t warp = 0; warp < GroupsConfig::kThreads / kWarpSize; ++warp) {
      const Words<2> other = atShared<Words<2>>(getSharedBase() + warp * 8);
      before = warp < getWarp() ? join(before, {other[0], other[1]}) : before;
      total = join(total, {other[0], other[1]});
    }
    syncThreads();
    return before;
  }

  Tally total;

private:
  Tally join(Tally a, Tally b) const {
    return {min(a.rows + b.rows, limit), a.runs + b.runs};
  }

  uint32_t limit;
};

/// `values` are the ids or the sizes. After a fault, the table still names only
/// rows and groups that exist.
inline void groupRows(const Arguments &arguments, const int32_t *values) {
  constexpr uint32_t threads = GroupsConfig::kThreads;
  const GroupTable table(grouping.groups, arguments);
  const uint32_t groups = grouping.groups.count,
                 rows = uint32_t(grouping.rows.get(arguments.extent));
  SL_NO_UNROLL
  for (uint32_t row = getThread(); row < rows; row += threads)
    if (!grouping.byId)
      table.getOrder()[row] = row;
    else if (uint32_t(values[row]) >= groups)
      reportFault(arguments, values[row]);

  // With few groups, neighbouring lanes each look through a part of the ids.
  const uint32_t parts = grouping.byId && groups < threads
                             ? min(1U << (31 - __builtin_clz(threads / groups)),
                                   uint32_t(kWarpSize))
                             : 1;
  BlockScan scan(rows + 1);
  SL_NO_UNROLL
  for (uint32_t first = 0; first < groups * parts; first += threads) {
    const uint32_t group = (first + getThread()) / parts,
                   part = getThread() % parts;
    auto forEachOwnRow = [&](auto visit) {
      _Pragma(
          "unroll 4") for (auto row = uint32_t(uint64_t(rows) * part / parts);
                           row < uint32_t(uint64_t(rows) * (part + 1) / parts);
                           ++row) if (uint32_t(values[row]) == group)
          visit(row);
    };
    uint32_t count = 0;
    if (group < groups && grouping.byId)
      forEachOwnRow([&](uint32_t) { ++count; });
    else if (group < groups)
      count = min(uint32_t(values[group]), rows + 1);
    const uint32_t size =
        reduceLanes(count, parts, [](uint32_t a, uint32_t b) { return a + b; });
    const bool startsRun = part == 0 && size > 0;
    Tally before = scan.add({count, startsRun});
    if (before.rows <= rows && before.rows + count > rows)
      reportFault(arguments, group);
    if (startsRun) {
      table.getStart(before.runs) = before.rows;
      table.getGroup(before.runs) = group;
    }
    if (grouping.byId && count > 0)
      forEachOwnRow(
          [&](uint32_t row) { table.getOrder()[before.rows++] = row; });
  }

  syncThreads();
  if (getThread() != 0)
    return;
  Tally all = scan.total.rows > rows ? Tally() : scan.total;
  if (!grouping.byId && scan.total.rows < rows) {
    // Rows that no group takes become one more run. Their sums are discarded,
    // so they are multiplied by a matrix that is read anyway.
    table.getStart(all.runs) = all.rows;
    table.getGroup(all.runs) =
        ~(all.runs > 0 ? table.getGroup(all.runs - 1) : 0);
    all = {rows, all.runs + 1};
  }
  table.getStart(all.runs) = all.rows;
  table.countRuns() = all.runs;
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_GROUPROWS_H
