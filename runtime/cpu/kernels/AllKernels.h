//===- AllKernels.h - Every kernel, for one vector layer ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H

#include "cpu/kernels/AttentionKernel.h"
#include "cpu/kernels/FmaKernel.h"
#include "cpu/kernels/IntegerKernel.h"
#include "cpu/kernels/OffsetKernel.h"
#include "cpu/kernels/QuantizeKernel.h"

namespace scaleloom::cpu {

template <typename V> struct AllKernels : QuantizeKernel<V> {
  template <DotKernel Kernel>
  static SliceKernel selectInteger(const DotRecipe &recipe) {
    if (recipe.sumsIntegers)
      return IntegerKernel<V, Kernel, 32, true>::select(recipe);
    return recipe.segment == 32
               ? IntegerKernel<V, Kernel, 32, false>::select(recipe)
               : IntegerKernel<V, Kernel, 16, false>::select(recipe);
  }

  static SliceKernel selectSliceKernel(const DotRecipe &recipe) {
    if (recipe.kernel == DotKernel::Int4 && recipe.codeBits == 6)
      return IntegerKernel<V, DotKernel::Int4, 16, false, true>::select(recipe);
    if (recipe.kernel == DotKernel::Int4)
      return selectInteger<DotKernel::Int4>(recipe);
    if (recipe.kernel == DotKernel::Int8)
      return selectInteger<DotKernel::Int8>(recipe);
    return FmaKernel<V>::select(recipe);
  }

  static constexpr KernelSet kSet = {V::kName,
                                     V::kSumsByteQuads,
                                     selectSliceKernel,
                                     OffsetKernel<V>::addOffsets,
                                     AllKernels::quantizeRow,
                                     AllKernels::findFiniteMax,
                                     AttentionKernel<V>::attend,
                                     V::kFmaTileRows};
  static_assert(V::kFmaTileRows <= kMaxAttentionRows);
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H
