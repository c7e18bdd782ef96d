//===- Kernels.cpp - What each instruction set provides -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Kernels.h"
#include "cpu/ScaledMatrix.h"

#include <cmath>
#include <numeric>

using namespace scaleloom;
using namespace scaleloom::cpu;

std::array<int8_t, 16> cpu::getNibbleValues(const Format &format) {
  std::array<int8_t, 16> values = {};
  if (getBitWidth(format.element) == 4)
    for (int code = 0; code < 16; ++code)
      values[code] = int8_t((decode(format.element, code) - format.zero) /
                            format.getIntegerUnit());
  return values;
}

const uint8_t *cpu::getBf16Bytes(ElementType element) {
  static constexpr auto tabulate = [](ElementType type) {
    std::array<uint8_t, 256> bytes = {};
    for (int code = 0; code < 128; ++code) {
      const auto bits = std::bit_cast<uint32_t>(getDecodeTable(type)[code]);
      bytes[code] = uint8_t(bits >> 16);
      bytes[128 + code] = uint8_t(bits >> 24);
    }
    return bytes;
  };
  static const auto tables = [] {
    std::array<std::array<uint8_t, 256>, kNumElementTypes> all = {};
    for (int index = 0; index < kNumElementTypes; ++index)
      if (getBitWidth(ElementType(index)) == 8)
        all[index] = tabulate(ElementType(index));
    return all;
  }();
  return tables[size_t(element)].data();
}

static std::array<int8_t, 32> getNormalizedFp6(ElementType element) {
  const float least = std::ldexp(1.0F, -126 - getTiniestExponent(element));
  std::array<int8_t, 32> bytes = {};
  for (size_t code = 0; code < bytes.size(); ++code)
    bytes[code] = int8_t(
        std::bit_cast<uint32_t>(getDecodeTable(element)[code] * least) >> 20);
  return bytes;
}

/// K is cut into nearly equal slices, because each slice prefetches as many
/// bytes as it reads.
static int64_t getSliceColumns(Method method, Scaling scaling, int64_t k) {
  return roundUp(divideCeil(k, divideCeil(k, getMaxSliceColumns(method))),
                 scaling == Scaling::SuperBlocks
                     ? Format::kSuperBlockColumns
                     : PanelLayout::kColumnMultiple);
}

static bool fitsSignedByte(const Format &format) {
  std::optional<IntegerRange> range = format.getIntegerRange();
  return range && range->min >= INT8_MIN && range->max <= INT8_MAX;
}

/// bf16 holds any FP8 code, and f32 any product of two bf16 values.
static bool takesBf16(const Format &lhs, const Format &rhs) {
  return isFloat(rhs.element) && getBitWidth(rhs.element) == 8 &&
         getBitWidth(lhs.element) <= 8 &&
         holdsAllValuesOf(ElementType::BF16, lhs.element) && !lhs.rounding &&
         !rhs.rounding && lhs.getNumInnerLevels() <= 1 && !rhs.hasOffset() &&
         getSegmentLength(lhs, rhs) != 0;
}

/// Whether BytePairs' i16 sums can overflow: eight products of +32 and -128
/// reach -2^15, and for 6-bit codes each sum starts one lower.
static bool overflowsBytePairs(const Format &rhs) {
  std::optional<IntegerRange> range = rhs.getIntegerRange();
  return range && range->max >= 32;
}

static Method chooseMethod(DotKernel routed, const Format &lhs,
                           const Format &rhs, KernelTraits traits) {
  if (routed == DotKernel::Fma)
    return traits.sumsBf16Pairs && takesBf16(lhs, rhs) ? Method::Bf16
                                                       : Method::Floats;
  if (!traits.sumsByteQuads && overflowsBytePairs(rhs))
    return Method::Words;
  return routed == DotKernel::Int4 ||
                 (traits.sumsByteQuads && fitsSignedByte(lhs))
             ? Method::Bytes
             : Method::Words;
}

static Scaling chooseScaling(Method method, const Format &lhs,
                             const Format &rhs, int64_t k) {
  if (method != Method::Bytes && method != Method::Words)
    return Scaling::EachSegment;
  if (getSegmentLength(lhs, rhs) == 32 && lhs.getNumInnerLevels() == 0 &&
      rhs.getNumInnerLevels() == 0 && sumFitsInt32(lhs, rhs, k))
    return Scaling::None;
  const bool isLhsCoarse =
      lhs.getNumInnerLevels() == 0 ||
      lhs.levels[0].columns % Format::kSuperBlockColumns == 0;
  return method == Method::Bytes && rhs.hasSuperBlocks() && isLhsCoarse
             ? Scaling::SuperBlocks
             : Scaling::EachSegment;
}

DotRecipe::DotRecipe(DotKernel routed, const Format &lhs, const Format &rhs,
                     int64_t k, KernelTraits traits)
    : traits(traits), method(chooseMethod(routed, lhs, rhs, traits)),
      segment(method == Method::Floats ? 8 : getSegmentLength(lhs, rhs)),
      scaling(chooseScaling(method, lhs, rhs, k)),
      sliceColumns(getSliceColumns(method, scaling, k)), element(rhs.element),
      zero(rhs.zero), unit(rhs.getIntegerUnit()),
      codeBits(PanelLayout::getCodeBits(element)), rounding(rhs.rounding) {
  const PanelLayout layout(rhs, 1, k);
  for (size_t index = 0; index < rhs.getNumInnerLevels(); ++index) {
    const ScaleLevel &level = rhs.levels[index];
    // A rounded format's second level is not folded into the first. The kernel
    // applies it to each weight, from `Slice::secondScales`.
    if (rounding && index > 0 && !level.isOffset)
      continue;
    Fields &fields = level.isOffset ? offsets : scales;
    fields.items[fields.size++] = {level.type, layout.getScalesStart(index),
                                   level.getBlockColumns(k),
                                   level.getScaleColumns(k)};
    if (level.isOffset && !rounding)
      offsetColumns =
          int(std::gcd(offsetColumns ? offsetColumns : 32, level.columns));
  }
  // `codeOffset` makes each weight unsigned. For an instruction that takes
  // signed weights, those that span the whole byte are shifted back by 128. A
  // table's values span it, as 8-bit codes do.
  const bool fillsByte = codeBits == 8 || isTable(element);
  if (method == Method::Bytes)
    codeOffset = int((zero - getLowest(element)) / unit) -
                 (traits.hasSignedWeights && fillsByte ? 128 : 0);
  nibbleValues = getNibbleValues(rhs);
  if (isFloat(element) && codeBits == 6)
    normalizedFp6 = getNormalizedFp6(element);
}
