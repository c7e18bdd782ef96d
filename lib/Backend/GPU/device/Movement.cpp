//===- Movement.cpp - Loops, relayouts and gathers ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Matrix.h"

using namespace scaleloom::gpu;

SL_CONFIG(LoopConfig, loop);
SL_CONFIG(ScatterConfig, scatter);
SL_CONFIG(TransferConfig, transfer);
SL_CONFIG(GatherConfig, gather);

/// Stores `getCode(row number, column)` for every element. `lanes` threads make
/// each call together.
static void fillCodes(const Matrix &result, uint32_t lanes, auto getCode) {
  const Element &element = result.format.element;
  forEachItem(divideCeil(result.getSize(), getStoreCount(element)), lanes,
              [&](uint64_t unit, bool isReal) {
                const uint64_t codes = gatherCodes(
                    element, unit, result.getSize(), [&](uint64_t at) {
                      return getCode(at / result.columns, at % result.columns);
                    });
                if (isReal && getLane() % lanes == 0)
                  storeCodes(result.getCodes(), element, unit, codes);
              });
}

extern "C" void slLoop(const Arguments &arguments) {
  fillCodes(Matrix(loop.result, arguments), uint32_t(loop.lanes),
            [&](uint64_t row, uint64_t column) {
              return sl_element(arguments.buffers, arguments.extent,
                                int64_t(row), int64_t(column), 0);
            });
}

/// A thread owns one column of a band of rows, and looks at every update.
extern "C" void slScatter(const Arguments &arguments) {
  const Matrix result(scatter.result, arguments);
  const uint64_t rows = result.batch * result.rows, band = scatter.rows;
  forEachItem(divideCeil(rows, band) * result.columns, [&](uint64_t item) {
    const uint64_t first = item / result.columns * band;
    sl_scatter(arguments.buffers, arguments.extent, int64_t(first),
               int64_t(min(first + band, rows)),
               int64_t(item % result.columns));
  });
}

// For generated reductions that a warp shares.
extern "C" int64_t slGetLane() { return getLane(); }
extern "C" float slShuffleXor(float value, int64_t mask) {
  return shuffleXor(value, uint32_t(mask));
}

/// Rounds to odd, so that a second rounding to a narrower type is still exact.
static float narrowToOdd(double value) {
  const auto nearest = float(value);
  if (nearest == value || value != value)
    return nearest;
  return toFloat(
      (toBits(nearest) - (__builtin_fabs(nearest) > __builtin_fabs(value))) |
      1);
}

extern "C" void slDequantize(const Arguments &arguments) {
  const Matrix input(transfer.input, arguments),
      result(transfer.result, arguments);
  fillCodes(result, 1, [&](uint64_t row, uint64_t column) {
    const double value = input.getValue(input.getRow(row), column);
    return result.format.element.bits == 32
               ? toBits(float(value))
               : encode(result.format.element, narrowToOdd(value));
  });
}

extern "C" void slRelayout(const Arguments &arguments) {
  const Matrix input(transfer.input, arguments);
  Matrix(transfer.result, arguments).fillScales([&](Row row, uint64_t column) {
    return loadCode(input.getScales(0), input.format.levels[0].element,
                    input.locateScale(0, row, column));
  });
}

/// An index outside the table is reported, and reads the first row.
extern "C" void slGather(const Arguments &arguments) {
  const Matrix table(gather.table, arguments),
      indices(gather.indices, arguments), result(gather.result, arguments);
  auto lookUp = [&](uint64_t number) {
    const uint64_t bits =
        loadCode(indices.getCodes(), indices.format.element, number);
    const int64_t index =
        indices.format.element.bits == 32 ? int32_t(bits) : int64_t(bits);
    if (uint64_t(index) >= table.rows)
      reportFault(arguments, index);
    return Row{0, uint64_t(index) < table.rows ? uint64_t(index) : 0};
  };
  fillCodes(result, 1, [&](uint64_t row, uint64_t column) {
    return table.getCode(lookUp(row), column);
  });

  result.forEachLevel([&](int level) {
    const Matrix::Level &blocks = result.format.levels[level];
    auto getScale = [&](Row row, uint64_t column) {
      return table.getScaleCode(level, lookUp(result.getNumber(row)),
                                column * blocks.columns);
    };
    if (level == 0)
      return result.fillScales(getScale);
    const uint64_t columns = result.getScaleColumns(level);
    forEachItem(blocks.rows ? result.batch * result.rows * columns : 1,
                [&](uint64_t item) {
                  storeCodes(
                      result.getScales(level), blocks.element, item,
                      getScale(result.getRow(item / columns), item % columns));
                });
  });
}
