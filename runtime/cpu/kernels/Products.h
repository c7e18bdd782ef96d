//===- Products.h - Ways to sum one step of a segment ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A step multiplies the four bytes of weights in each lane by the same four
// bytes of activations. A product defines `Sum`, the running sum of a vector of
// lanes, and `begin`, `add` and `end` on it. `kIsWide` says that a `Sum` has
// the range of an i32.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_KERNELS_PRODUCTS_H
#define SCALELOOM_RUNTIME_CPU_KERNELS_PRODUCTS_H

#include "cpu/kernels/Vector.h"

namespace scaleloom::cpu {

/// Unsigned weights times signed activations, summed in two i16 per lane. A
/// pair of products is at most 2 * 63 * 128, so it never saturates. The sums
/// may wrap on the way, but `Segment::start` cancels the weights' offset, and
/// they end within 16 * 15 * 128. For 6-bit codes they end within 8 * 32 * 128
/// = 2^15, so each starts one lower, and `end` adds the two back.
template <typename V, bool HasSixBits> struct BytePairs {
  using I32 = typename V::I32;
  using Sum = I32;
  static constexpr Method kMethod = Method::Bytes;
  static constexpr bool kIsWide = false;

  static SL_INLINE Sum begin(I32 start) { return start; }
  static SL_INLINE void add(Sum &sum, I32 weights, I32 x) {
    sum = I32(typename V::U16(sum) + V::multiplyBytePairs(weights, x));
    V::pin(sum);
  }
  static SL_INLINE I32 end(Sum sum) {
    return V::multiplyWordPairs(sum, I32{} + 0x00010001) + (HasSixBits ? 2 : 0);
  }

  /// `end` adds the two i16 by multiplying them by one, so it can apply a small
  /// integer scale for free: `endScaled(sum, pairScale(s)) + kShortfall * s` is
  /// `end(sum) * s`.
  static constexpr int kShortfall = HasSixBits ? 2 : 0;
  static SL_INLINE I32 pairScale(I32 scale) {
    return (scale & 0xFFFF) | I32(typename V::U32(scale) << 16);
  }
  static SL_INLINE I32 endScaled(Sum sum, I32 scales) {
    return V::multiplyWordPairs(sum, scales);
  }
};

/// For instructions that sum a lane's products straight into 32 bits.
template <typename V, Method Kind> struct WideProduct {
  using I32 = typename V::I32;
  using Sum = I32;
  static constexpr Method kMethod = Kind;
  static constexpr bool kIsWide = true;

  static SL_INLINE Sum begin(I32 start) { return start; }
  static SL_INLINE void add(Sum &sum, I32 weights, I32 x) {
    if constexpr (Kind == Method::Bytes)
      sum = V::addByteQuads(sum, weights, x);
    else if constexpr (Kind == Method::Words)
      sum += V::multiplyWordPairs(weights, x);
    else
      sum = V::addBf16Pairs(sum, weights, x);
    V::pin(sum);
  }
  static SL_INLINE I32 end(Sum sum) { return sum; }
};

/// The product for weights of `Bits` bits. A layer may have its own.
template <typename V, int Bits> struct ByteProduct {
  using Type = std::conditional_t<V::kTraits.sumsByteQuads,
                                  WideProduct<V, Method::Bytes>,
                                  BytePairs<V, Bits == 6>>;
};
template <typename V, int Bits>
  requires requires { typename V::template ByteProduct<Bits>; }
struct ByteProduct<V, Bits> {
  using Type = typename V::template ByteProduct<Bits>;
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_KERNELS_PRODUCTS_H
