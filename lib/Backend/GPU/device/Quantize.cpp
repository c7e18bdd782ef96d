//===- Quantize.cpp - The quantize rules ----------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These write the same bytes as the layout library's Quantizer, straight into
// the result's layout, and zeros as its padding.
//
//===----------------------------------------------------------------------===//

#include "Matrix.h"

using namespace scaleloom;
using namespace scaleloom::gpu;

SL_CONFIG(QuantizeConfig, quantizer);
SL_CONFIG(TransferConfig, transfer);

static constexpr uint32_t kMagnitude = 0x7FFFFFFF, kInfinity = 0x7F800000;

static uint32_t getLarger(uint32_t a, uint32_t b) { return max(a, b); }
static bool isRule(QuantizeRule rule) {
  return quantizer.rule == int32_t(rule);
}
static const Element &getScaleElement() {
  return quantizer.result.levels[0].element;
}

/// The largest magnitude that codes reach on both sides of zero.
static float getMaxCode() {
  const MatrixConfig &format = quantizer.result;
  return min(format.element.largest - float(format.zero),
             float(format.zero) - format.element.lowest);
}

/// Each block writes the largest finite magnitude of its share, as bits.
extern "C" void slFindMaxima(const Arguments &arguments) {
  const Matrix input(transfer.input, arguments);
  uint32_t largest = 0;
  forEachItem(input.getSize(), [&](uint64_t index) {
    const uint32_t magnitude =
        toBits(input.getStep(uint32_t(
            loadCode(input.getCodes(), input.format.element, index)))) &
        kMagnitude;
    largest = max(largest, magnitude < kInfinity ? magnitude : 0);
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
  const float amax =
      toFloat(reduceLanes(given[getLane()], kWarpSize, getLarger));
  // It stays normal when multiplied by E4M3's smallest value.
  return amax == 0 ? 1
                   : max(amax / (getMaxCode() * getScaleElement().largest),
                         0x1p-117F);
}

namespace {
class BlockQuantizer {
public:
  /// `extreme` is the first value of the largest magnitude.
  BlockQuantizer(float extreme, float global) {
    const Element &scale = getScaleElement();
    const float amax = __builtin_fabsf(extreme),
                lowered =
                    amax *
                    toFloat(uint32_t(127 - quantizer.result.element.maxExponent)
                            << 23);
    if (isRule(QuantizeRule::Ggml)) {
      // Codes come from the scale before it is rounded.
      const float exact =
          quantizer.result.element.bits == 4 ? extreme / -8 : amax / 127;
      factor = __builtin_isnormal(exact) ? 1 / exact : 0;
      code = __builtin_isfinite(amax) ? encode(scale, exact) : scale.nanCode;
    } else if (isRule(QuantizeRule::Xla)) {
      code = encode(scale, roundTo(quantizer.input.element, lowered));
      factor = roundTo(quantizer.input.element, decode(scale, code));
    } else if (!__builtin_isfinite(amax) || amax == 0) {
      code = amax != 0                       ? scale.nanCode
             : isRule(QuantizeRule::Nearest) ? encode(scale, 1)
                                             : 0;
      factor = amax != 0 ? __builtin_nanf("") : 1;
    } else {
      code = isRule(QuantizeRule::Floor)
                 ? uint32_t(max(int32_t(toBits(amax) >> 23) -
                                    quantizer.result.element.maxExponent,
                                0))
             : isRule(QuantizeRule::RoundUp)
                 ? encodeE8M0RoundingUp(amax / getMaxCode())
                 : max(encode(scale, amax / (getMaxCode() * global), true), 1U);
      factor = decode(scale, code) * global;
    }
  }

  uint32_t quantize(float value) const {
    const Element &element = quantizer.result.element;
    if (isRule(QuantizeRule::Ggml))
      return encode(element, element.bits == 4
                                 ? __builtin_truncf(value * factor + 8.5F)
                                 : __builtin_roundf(value * factor));
    const float quotient =
        isRule(QuantizeRule::Xla)
            ? roundTo(quantizer.input.element, value / factor)
            : value / factor;
    if (quotient != quotient)
      return encode(element, __builtin_nanf(""));
    return encode(element,
                  element.isFloat ? quotient
                                  : __builtin_rintf(quotient) +
                                        float(quantizer.result.zero),
                  !isRule(QuantizeRule::Xla));
  }

  uint32_t code;

private:
  /// It divides the values, but under ggml's rule it multiplies them.
  float factor;
};
} // namespace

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

        // As integers, NaN is the largest magnitude.
        uint32_t largest = 0, place = 0;
        for (uint32_t at = lane; at < count; at += lanes)
          if (const uint32_t bits = toBits(load(at));
              (bits & kMagnitude) > largest) {
            largest = bits & kMagnitude;
            place = ~(at << 1 | bits >> 31);
          }
        const uint32_t amax = reduceLanes(largest, lanes, getLarger);
        place = isRule(QuantizeRule::Ggml)
                    ? reduceLanes(largest == amax ? place : 0, lanes, getLarger)
                    : 0;
        const BlockQuantizer quantizer(
            toFloat(place ? amax | ~place << 31 : amax), global);

        const Element &element = result.format.element;
        const uint64_t first =
            (result.getNumber(row) * result.columns + column * size) /
            getStoreCount(element);
        for (uint32_t unit = lane; unit < count / getStoreCount(element);
             unit += lanes)
          storeCodes(result.getCodes(), element, first + unit,
                     gatherCodes(element, unit, size, [&](uint64_t at) {
                       return quantizer.quantize(load(at));
                     }));
        if (isReal && lane == 0)
          storeCodes(result.getScales(0), getScaleElement(),
                     result.locateScale(0, row, column),
                     count ? quantizer.code : 0);
      });
}
