//===- Quantize.cpp - Quantizing a tensor ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These write the same bytes as the layout library's Quantizer, straight into
// the result's layout, and zeros as its padding.
//
//===----------------------------------------------------------------------===//

#include "Quantizer.h"

using namespace scaleloom;
using namespace scaleloom::gpu;

SL_CONFIG(QuantizeConfig, quantizer);
SL_CONFIG(TransferConfig, transfer);

/// Each block writes the largest finite magnitude of its share, as bits.
extern "C" void slFindMaxima(const Arguments &arguments) {
  const Matrix input(transfer.input, arguments);
  uint32_t largest = 0;
  forEachItem(input.getSize(), [&](uint64_t index) {
    largest =
        max(largest, getFiniteMagnitude(input.getStep(uint32_t(loadCode(
                         input.getCodes(), input.format.element, index)))));
  });
  largest = reduceLanes(largest, kWarpSize, getLarger);
  if (getLane() == 0)
    atShared<uint32_t>(getSharedBase() + getWarp() * 4) = largest;
  syncThreads();
  if (getThread() != 0)
    return;
  for (int warp = 1; warp < launch.threads / kWarpSize; ++warp)
    largest =
        max<uint32_t>(largest, atShared<uint32_t>(getSharedBase() + warp * 4));
  reinterpret_cast<uint32_t *>(
      arguments.buffers[transfer.result.firstBuffer])[getBlock()] = largest;
}

static float getGlobalScale(const Arguments &arguments) {
  if (quantizer.result.numLevels < 2)
    return 1;
  const auto *given = reinterpret_cast<const uint32_t *>(
      arguments.buffers[quantizer.globalBuffer]);
  if (quantizer.hasGlobal)
    return toFloat(*given);
  return chooseGlobalScale(
      quantizer.result,
      toFloat(reduceLanes(given[getLane()], kWarpSize, getLarger)));
}

/// Each group of lanes takes one place in the padded scales.
extern "C" void slQuantize(const Arguments &arguments) {
  const Matrix input(quantizer.input, arguments),
      result(quantizer.result, arguments);
  const float global = getGlobalScale(arguments);
  if (result.format.numLevels > 1 && getBlock() == 0 && getThread() == 0)
    *reinterpret_cast<float *>(result.getScales(1)) = global;

  const uint64_t paddedRows = result.getPadded(true),
                 paddedColumns = result.getPadded(false);
  const uint32_t size = uint32_t(result.columns / result.getScaleColumns(0)),
                 lanes = quantizer.lanes, lane = getLane() % lanes;
  forEachItem(
      result.batch * paddedRows * paddedColumns, lanes,
      [&](uint64_t item, bool isReal) {
        const Row row = {item / paddedColumns / paddedRows,
                         item / paddedColumns % paddedRows};
        const uint64_t column = item % paddedColumns;
        const uint32_t count = isReal && row.index < result.rows &&
                                       column < result.getScaleColumns(0)
                                   ? size
                                   : 0;
        auto load = [&](uint64_t at) {
          return input.getStep(input.getCode(row, column * size + at));
        };

        const auto rule = QuantizeRule(quantizer.rule);
        Extreme extreme;
        for (uint32_t at = lane; at < count; at += lanes)
          extreme.include(load(at), at);
        const BlockQuantizer block(input.format.element, result.format, rule,
                                   extreme.share(lanes, rule), global);

        const Element &element = result.format.element;
        const uint64_t first =
            (result.getNumber(row) * result.columns + column * size) /
            getStoreCount(element);
        for (uint32_t unit = lane; unit < count / getStoreCount(element);
             unit += lanes)
          storeCodes(result.getCodes(), element, first + unit,
                     gatherCodes(element, unit, size, [&](uint64_t at) {
                       return block.quantize(load(at));
                     }));
        if (isReal && lane == 0)
          storeCodes(result.getScales(0), result.format.levels[0].element,
                     result.locateScale(0, row, column),
                     count ? block.code : 0);
      });
}
