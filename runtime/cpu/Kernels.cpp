//===- Kernels.cpp - What each instruction set provides -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Kernels.h"
#include "cpu/ScaledMatrix.h"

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

/// Slices are nearly equal, as each prefetches as much as it reads.
static int64_t getSliceColumns(DotKernel kernel, int64_t k) {
  int64_t most = kernel == DotKernel::Int4   ? kInt4SliceColumns
                 : kernel == DotKernel::Int8 ? kInt8SliceColumns
                                             : kFmaSliceColumns;
  return roundUp(divideCeil(k, divideCeil(k, most)),
                 PanelLayout::kColumnMultiple);
}

static bool fitsSignedByte(const Format &format) {
  std::optional<IntegerRange> range = format.getIntegerRange();
  return range && range->min >= INT8_MIN && range->max <= INT8_MAX;
}

DotRecipe::DotRecipe(DotKernel routed, const Format &lhs, const Format &rhs,
                     int64_t k, bool sumsByteQuads)
    : sumsByteQuads(sumsByteQuads),
      kernel(routed == DotKernel::Int8 && sumsByteQuads && fitsSignedByte(lhs)
                 ? DotKernel::Int4
                 : routed),
      segment(kernel == DotKernel::Fma ? 8 : getSegmentLength(lhs, rhs)),
      sumsIntegers(kernel != DotKernel::Fma && segment == 32 &&
                   lhs.getNumInnerLevels() == 0 &&
                   rhs.getNumInnerLevels() == 0 && sumFitsInt32(lhs, rhs, k)),
      sliceColumns(getSliceColumns(kernel, k)), element(rhs.element),
      zero(rhs.zero), unit(rhs.getIntegerUnit()),
      codeBits(PanelLayout::getCodeBits(element)), rounding(rhs.rounding) {
  const PanelLayout layout(rhs, 1, k);
  // A rounded format's second level is applied after its first, element by
  // element.
  size_t count =
      std::min(rhs.getNumInnerLevels(), rounding ? 1 : Format::kMaxLevels);
  for (size_t index = 0; index < count; ++index) {
    const ScaleLevel &level = rhs.levels[index];
    Fields &fields = level.isOffset ? offsets : scales;
    fields.items[fields.size++] = {level.type, layout.getScalesStart(index),
                                   level.getBlockColumns(k),
                                   level.getScaleColumns(k)};
    if (level.isOffset)
      offsetColumns =
          int(std::gcd(offsetColumns ? offsetColumns : 32, level.columns));
  }
  if (kernel != DotKernel::Fma)
    codeOffset = int((zero - getLowest(element)) / unit);
  nibbleValues = getNibbleValues(rhs);
}

std::vector<const KernelSet *> cpu::getAvailableKernels() {
  std::vector<const KernelSet *> sets;
  for (const KernelSet *set :
       {getAvx512Kernels(), getAvx2Kernels(), &getPortableKernels()})
    if (set)
      sets.push_back(set);
  return sets;
}
