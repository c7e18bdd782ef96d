//===- AllKernels.h - Every kernel, for one vector layer ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H

#include "cpu/kernels/AttentionKernel.h"
#include "cpu/kernels/FmaKernel.h"
#include "cpu/kernels/MatrixUnitKernel.h"
#include "cpu/kernels/OffsetKernel.h"
#include "cpu/kernels/QuantizeKernel.h"
#include "cpu/kernels/SegmentKernel.h"

namespace scaleloom::cpu {

template <typename V, typename Product, typename Source, int Length,
          Scaling Kind>
SliceKernel getSegmentKernel() {
  using Kernel = std::conditional_t<requires { typename V::Tiles; },
                                    MatrixUnitKernel<V, Product, Length, Kind>,
                                    SegmentKernel<V, Product, Length, Kind>>;
  return {Kernel::template multiply<Source>, Kernel::countPanels};
}

template <typename V, typename Product, typename Source, int Length>
SliceKernel selectScaling(const DotRecipe &recipe) {
  using enum Scaling;
  if constexpr (Length == 32 && Product::kMethod != Method::Bf16)
    if (recipe.scaling == None)
      return getSegmentKernel<V, Product, Source, Length, None>();
  if constexpr (Product::kMethod == Method::Bytes && Source::kBits < 8)
    if (recipe.scaling == SuperBlocks)
      return getSegmentKernel<V, Product, Source, Length, SuperBlocks>();
  return getSegmentKernel<V, Product, Source, Length, EachSegment>();
}

template <typename V, typename Product, typename Source>
SliceKernel selectSegmentKernel(const DotRecipe &recipe) {
  // 6-bit codes always come in segments of 16.
  if constexpr (Source::kBits != 6)
    if (recipe.segment == 32)
      return selectScaling<V, Product, Source, 32>(recipe);
  return selectScaling<V, Product, Source, 16>(recipe);
}

template <typename V> SliceKernel selectByteKernel(const DotRecipe &recipe) {
  auto select = [&]<typename Source>() {
    return selectSegmentKernel<V, typename ByteProduct<V, Source::kBits>::Type,
                               Source>(recipe);
  };
  if constexpr (V::kTraits.sumsByteQuads) {
    if constexpr (V::kTraits.hasSignedWeights)
      if (recipe.element == ElementType::I8)
        return select.template operator()<WholeBytes<V, Method::Bytes, true>>();
    if (recipe.codeBits == 8)
      return select.template operator()<WholeBytes<V, Method::Bytes, false>>();
    // A table's values span the whole byte, so they need the 8-bit product.
    if (isTable(recipe.element))
      return selectSegmentKernel<V, typename ByteProduct<V, 8>::Type,
                                 Nibbles<V, Method::Bytes>>(recipe);
  }
  if (recipe.codeBits == 6)
    return select.template operator()<UnsignedCodes<V, 6>>();
  return recipe.element == ElementType::U4
             ? select.template operator()<UnsignedCodes<V, 4>>()
             : select.template operator()<Nibbles<V, Method::Bytes>>();
}

template <typename V> SliceKernel selectWordKernel(const DotRecipe &recipe) {
  using Product = WideProduct<V, Method::Words>;
  if (recipe.codeBits == 4)
    return selectSegmentKernel<V, Product, Nibbles<V, Method::Words>>(recipe);
  if (recipe.codeBits == 6)
    return selectSegmentKernel<V, Product, SixBitWords<V>>(recipe);
  // An instruction set that sums bytes in i32 uses words only for activations
  // that do not fit a signed byte, which is too rare for a special case.
  if constexpr (!V::kTraits.sumsByteQuads)
    if (recipe.element == ElementType::I8 && recipe.zero == 0)
      return selectSegmentKernel<V, Product,
                                 WholeBytes<V, Method::Words, true>>(recipe);
  return selectSegmentKernel<V, Product, WholeBytes<V, Method::Words, false>>(
      recipe);
}

template <typename V> SliceKernel selectSliceKernel(const DotRecipe &recipe) {
  return recipe.method == Method::Bytes   ? selectByteKernel<V>(recipe)
         : recipe.method == Method::Words ? selectWordKernel<V>(recipe)
                                          : FmaKernel<V>::select(recipe);
}

/// A template only so that it is vectorised with each layer's instructions.
template <typename V>
void scaleSums(float *__restrict sums, bool areIntegers, double factor,
               const double *__restrict factors) {
  if (areIntegers)
    for (int lane = 0; lane < kLanesPerPanel; ++lane)
      sums[lane] =
          float(std::bit_cast<int32_t>(sums[lane]) * factor * factors[lane]);
  else
    for (int lane = 0; lane < kLanesPerPanel; ++lane)
      sums[lane] = float(sums[lane] * factor * factors[lane]);
}

template <typename V> constexpr KernelSet makeKernels() {
  static_assert(V::kFmaTileRows <= kMaxAttentionRows &&
                V::kDirectRows <= V::kSegmentTileRows);
  return {V::kName,
          V::kTraits,
          selectSliceKernel<V>,
          OffsetKernel<V>::addOffsets,
          scaleSums<V>,
          QuantizeKernel<V>::quantizeRow,
          QuantizeKernel<V>::findFiniteMax,
          AttentionKernel<V>::attend,
          V::kFmaTileRows};
}

/// Builds the KernelSet of a layer that only adds multiply instructions to
/// another. The kernels of the Methods `Kinds` are compiled again, and the rest
/// come from `GetBase()`.
template <typename V, const KernelSet &(*GetBase)(), Method... Kinds>
struct Extension {
  static SliceKernel select(const DotRecipe &recipe) {
    if constexpr (((Kinds == Method::Bytes) || ...))
      if (recipe.method == Method::Bytes)
        return selectByteKernel<V>(recipe);
    if constexpr (((Kinds == Method::Bf16) || ...))
      if (recipe.method == Method::Bf16)
        return selectSegmentKernel<V, WideProduct<V, Method::Bf16>,
                                   Fp8Pairs<V>>(recipe);
    return GetBase().selectSliceKernel(recipe);
  }

  static KernelSet makeKernels() {
    KernelSet set = GetBase();
    set.name = V::kName;
    set.traits = V::kTraits;
    set.selectSliceKernel = select;
    return set;
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_ALLKERNELS_H
