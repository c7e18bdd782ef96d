//===- QuantizeKernel.h - Vector forms of the quantize rules --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These write the same bytes as Quantizer::quantizeBlock, which still picks
// each scale.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_QUANTIZEKERNEL_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_QUANTIZEKERNEL_H

#include "cpu/kernels/Vector.h"

#include <bit>
#include <cmath>

namespace scaleloom::cpu {

template <typename V> class QuantizeKernel : VectorHelpers<V> {
  using Base = VectorHelpers<V>;
  using F32 = typename V::F32;
  using I32 = typename V::I32;
  using U32 = typename V::U32;
  using Base::kLanes;

  static constexpr int32_t kMagnitude = 0x7FFFFFFF;
  static constexpr int32_t kInfinity = 0x7F800000;

  static SL_INLINE I32 max(I32 a, I32 b) { return a > b ? a : b; }
  static SL_INLINE I32 min(I32 a, I32 b) { return a < b ? a : b; }

  struct ToInteger {
    int32_t lowest, largest, zero, mask;

    explicit ToInteger(const Format &format)
        : lowest(int32_t(getLowest(format.element))),
          largest(int32_t(getMax(format.element))), zero(format.zero),
          mask((1 << getBitWidth(format.element)) - 1) {}

    SL_INLINE I32 encode(F32 value) const {
      // Adding this leaves the rounded integer in the low bits.
      constexpr float magic = 0x1.8p23F;
      constexpr int32_t limit = std::bit_cast<int32_t>(1024.0F);
      I32 bits = I32(value);
      F32 bounded =
          F32((bits & ~kMagnitude) | min(bits & kMagnitude, I32{} + limit));
      I32 code = I32(bounded + magic) - std::bit_cast<int32_t>(magic) + zero;
      return min(max(code, I32{} + lowest), I32{} + largest) & mask;
    }
  };

  struct ToFloat {
    int32_t largest, smallestNormal, droppedBits, signShift;
    /// Codes below this get no sign bit. It is 1 for FNUZ, which has no -0.
    int32_t leastSigned;

    explicit ToFloat(const Format &format)
        : largest(std::bit_cast<int32_t>(float(getMax(format.element)))),
          smallestNormal((getInfo(format.element).minExponent + 127) << 23),
          droppedBits(23 - getInfo(format.element).getMantissaBits()),
          signShift(getBitWidth(format.element) - 1),
          leastSigned(getInfo(format.element).hasNaNForNegativeZero()) {}

    SL_INLINE I32 encode(F32 value) const {
      I32 magnitude = min(I32(value) & kMagnitude, I32{} + largest);
      I32 binade = max(magnitude & kInfinity, I32{} + smallestNormal);
      // The last bit of this power of two is one step of the target type.
      I32 magic = binade + (droppedBits << 23);
      I32 steps = I32(F32(magnitude) + F32(magic)) - magic;
      I32 code = ((binade - smallestNormal) >> droppedBits) + steps;
      return code |
             (I32(U32(value) >> 31 << signShift) & (code >= leastSigned));
    }
  };

  /// Each stage takes several blocks, so that their latencies overlap.
  template <typename Encoder> static void quantizeWith(const QuantizeRow &row) {
    constexpr int64_t batch = 32;
    const Encoder encoder(*row.format);
    const int64_t size = row.blockColumns;
    const int64_t blocks = std::ssize(row.values) / size;
    for (int64_t first = 0; first < blocks; first += batch) {
      const int64_t count = std::min(batch, blocks - first);
      const float *values = row.values.data() + first * size;
      uint8_t *codes = row.codes + first * size;
      float amax[batch], divisors[batch];
      for (int64_t block = 0; block < count; ++block) {
        // As integers, NaN is the largest magnitude.
        I32 largest = {};
        SL_ROLLED
        for (int64_t k = block * size; k < (block + 1) * size; k += kLanes)
          largest =
              max(largest, Base::template load<I32>(values + k) & kMagnitude);
        amax[block] = std::bit_cast<float>(V::reduceMax(largest));
      }
      row.quantizer->chooseScales({amax, size_t(count)}, row.global,
                                  row.scaleCodes + first, divisors);
      for (int64_t block = 0; block < count; ++block) {
        if (!std::isfinite(amax[block])) {
          row.quantizer->quantizeBlock({values + block * size, size_t(size)},
                                       row.global, codes + block * size);
          continue;
        }
        SL_ROLLED
        for (int64_t k = block * size; k < (block + 1) * size; k += kLanes)
          V::storeLowBytes(codes + k,
                           encoder.encode(Base::template load<F32>(values + k) /
                                          divisors[block]));
      }
    }
  }

public:
  static void quantizeRow(const QuantizeRow &row) {
    if (isFloat(row.format->element))
      quantizeWith<ToFloat>(row);
    else
      quantizeWith<ToInteger>(row);
  }

  static float findFiniteMax(std::span<const float> values) {
    int32_t largest = 0;
    for (float value : values) {
      int32_t magnitude = std::bit_cast<int32_t>(value) & kMagnitude;
      largest = std::max(largest, magnitude < kInfinity ? magnitude : 0);
    }
    return std::bit_cast<float>(largest);
  }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_QUANTIZEKERNEL_H
