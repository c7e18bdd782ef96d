//===- Kernels.cpp - What each instruction set provides -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "cpu/Kernels.h"
#include "cpu/ScaledMatrix.h"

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

DotRecipe::DotRecipe(DotKernel kernel, const Format &lhs, const Format &rhs,
                     int64_t k)
    : kernel(kernel),
      segment(kernel == DotKernel::Fma ? 8 : getSegmentLength(lhs, rhs)),
      sumsIntegers(kernel != DotKernel::Fma && !lhs.variesAlongK() &&
                   !rhs.variesAlongK() && sumFitsInt32(lhs, rhs, k)),
      sliceColumns(getSliceColumns(kernel, k)), element(rhs.element),
      zero(rhs.zero), unit(rhs.getIntegerUnit()), blockColumns(k), numBlocks(1),
      rounding(rhs.rounding) {
  if (hasBlockScales(rhs)) {
    scaleType = rhs.levels[0].type;
    blockColumns = rhs.levels[0].getBlockColumns(k);
    numBlocks = rhs.levels[0].getScaleColumns(k);
  }
  if (getBitWidth(element) == 4) {
    nibbleValues = getNibbleValues(rhs);
    nibbleOffset = int8_t((zero - getLowest(element)) / unit);
  }
}

std::vector<const KernelSet *> cpu::getAvailableKernels() {
  std::vector<const KernelSet *> sets;
  if (const KernelSet *avx2 = getAvx2Kernels())
    sets.push_back(avx2);
  sets.push_back(&getPortableKernels());
  return sets;
}
