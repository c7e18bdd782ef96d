//===- SegmentScales.h - From segments' sums to a dot's -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A *run* of segments is totalled in registers, and then added to the sums in
// memory. A run is a super-block, or else the whole slice. SegmentKernel and
// MatrixUnitKernel both scale through this class, so they give the same bits.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTSCALES_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTSCALES_H

#include "cpu/kernels/Vector.h"

namespace scaleloom::cpu {

/// One panel's scales over a slice.
template <typename V, typename Product, int Length, Scaling Kind>
class SegmentScales : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using Base::kLanes;
  using Base::kParts;

  static constexpr int kMaxColumns = getMaxSliceColumns(Product::kMethod);
  static constexpr bool kHasSuperBlocks = Kind == Scaling::SuperBlocks;
  /// Whether the product applies a super-block's byte scales itself, as
  /// BytePairs can. Other products convert each sum to f32, which is cheaper
  /// than an i32 multiply.
  static constexpr bool kScalesPairs =
      kHasSuperBlocks && requires { Product::kShortfall; };

public:
  using Total =
      std::conditional_t<Kind == Scaling::None || kScalesPairs, I32, F32>;
  using Result = std::conditional_t<Kind == Scaling::None, I32, F32>;

  static SL_INLINE int64_t getRunSegments(const Slice &slice) {
    return (kHasSuperBlocks ? kSuperBlockColumns : slice.length) / Length;
  }

  SL_INLINE void decode(const Slice &slice) {
    const DotRecipe::Fields &fields = slice.recipe->scales;
    if constexpr (Kind == Scaling::EachSegment)
      Base::decodeScales(slice, fields, Length, 1,
                         reinterpret_cast<float *>(segments));
    else if constexpr (kHasSuperBlocks)
      fields.items[0].type == ElementType::I8 ? decodeSuperBlocks<true>(slice)
                                              : decodeSuperBlocks<false>(slice);
  }

  SL_INLINE Total beginRun(int64_t run, int part) const {
    if constexpr (kScalesPairs)
      return Product::kShortfall ? shortfalls[run][part] : I32{};
    else
      return Total{};
  }

  SL_INLINE Total get(int64_t segment, int part) const {
    return Kind == Scaling::None ? Total{} : segments[segment][part];
  }

  /// Whether `add` takes a product's raw `Sum`, rather than the result of
  /// `end`.
  static constexpr bool kEndsSums = kScalesPairs;

  /// `scale` is from `get`.
  static SL_INLINE Total add(Total total, I32 sum, Total scale, F32 rowScale) {
    if constexpr (Kind == Scaling::None)
      return total + sum;
    else if constexpr (kScalesPairs)
      return total + Product::endScaled(sum, scale);
    else
      return V::fma(Product::kMethod == Method::Bf16 ? F32(sum)
                                                     : Base::toFloat(sum),
                    kHasSuperBlocks ? scale : scale * rowScale, total);
  }

  /// `rowScale` is that of any segment of the run.
  SL_INLINE void endRun(Result &result, Total total, int64_t run, int part,
                        F32 rowScale) const {
    if constexpr (kHasSuperBlocks)
      result = V::fma(__builtin_convertvector(total, F32),
                      runs[run][part] * rowScale, result);
    else
      result += total;
  }

private:
  template <bool IsSigned> void decodeSuperBlocks(const Slice &slice) {
    constexpr int perRun = kSuperBlockColumns / Length;
    const DotRecipe::Field &fine = slice.recipe->scales.items[0],
                           &coarse = slice.recipe->scales.items[1];
    // Segments of 16 may share a block of 32.
    const int shift = Length == 16 && fine.blockColumns == 32;
    const int64_t first = slice.begin / kSuperBlockColumns;
    for (int64_t run = 0; run < slice.length / kSuperBlockColumns; ++run) {
      const uint8_t *bytes = slice.panel + fine.start +
                             (first + run) * (perRun >> shift) * kLanesPerPanel;
      SL_UNROLL
      for (int part = 0; part < kParts; ++part) {
        runs[run][part] = Base::template loadFloats<ElementType::F16>(
            slice.panel + coarse.start,
            (first + run) * kLanesPerPanel + part * kLanes);
        I32 total = {};
        SL_UNROLL
        for (int at = 0; at < perRun; ++at) {
          const auto byte =
              V::loadU8(bytes + (at >> shift) * kLanesPerPanel + part * kLanes);
          const I32 scale = IsSigned ? I32(byte << 24) >> 24 : I32(byte);
          total += scale;
          if constexpr (kScalesPairs)
            segments[run * perRun + at][part] = Product::pairScale(scale);
          else
            segments[run * perRun + at][part] = Base::toFloat(scale);
        }
        if constexpr (kScalesPairs)
          shortfalls[run][part] = total * Product::kShortfall;
      }
    }
  }

  static constexpr int kMaxRuns = kMaxColumns / kSuperBlockColumns;
  alignas(kCacheLine)
      Total segments[Kind == Scaling::None ? 1 : kMaxColumns / Length][kParts];
  F32 runs[kMaxRuns][kParts];
  I32 shortfalls[kMaxRuns][kParts];
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_SEGMENTSCALES_H
