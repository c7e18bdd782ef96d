//===- Intrinsics.h - What kernels need of an AMD GPU -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_INTRINSICS_H
#define SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_INTRINSICS_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

// NOLINTNEXTLINE(readability-identifier-naming): the launch gives it its size.
extern "C" __attribute__((address_space(3), aligned(16))) uint8_t sl_shared[];

namespace scaleloom::gpu {

inline uint32_t getThread() { return __builtin_amdgcn_workitem_id_x(); }
inline uint32_t getBlock() { return __builtin_amdgcn_workgroup_id_x(); }

/// Word 3 of the dispatch packet is `grid_size_x`, in threads (see
/// `hsa_kernel_dispatch_packet_t` in hsa.h). Every version of the code object
/// has that packet.
inline uint32_t countBlocks(uint32_t threads) {
  return static_cast<__attribute__((address_space(4))) const uint32_t *>(
             __builtin_amdgcn_dispatch_ptr())[3] /
         threads;
}

inline uint32_t getSharedBase() { return 0; }

inline void syncThreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

/// Returns `value`, but hides from LLVM how it was computed. It also forces the
/// computation to happen by this point of the program.
inline uint32_t makeOpaque(uint32_t value) {
  asm volatile("" : "+v"(value));
  return value;
}

/// Values of DPP_CTRL ("Vega" 7nm ISA, "DPP"). A row is 16 lanes.
namespace dpp {
/// Lane i of each four reads the lane that is the ith argument.
constexpr int permuteQuad(int a, int b, int c, int d) {
  return a | b << 2 | c << 4 | d << 6;
}
inline constexpr int kRotateRowBy8 = 0x128, kMirrorRow = 0x140,
                     kMirrorHalfRow = 0x141, kBroadcast15 = 0x142,
                     kBroadcast31 = 0x143;

/// The bits of the lane that `Control` names. The rows that are not in
/// `RowMask` get 0.
template <int Control, int RowMask = 0xF> uint32_t move(uint32_t bits) {
  return __builtin_amdgcn_update_dpp(0U, bits, Control, RowMask,
                                     /*bank_mask=*/0xF,
                                     /*bound_ctrl=*/RowMask == 0xF);
}
} // namespace dpp

/// Returns the `bits` of the lane whose number is this lane's XOR `mask`.
inline uint32_t exchangeBits(uint32_t bits, uint32_t mask) {
  // The offset field of ds_swizzle_b32 has `xor_mask` at bit 10, `or_mask` at
  // bit 5 and `and_mask` at bit 0 ("Vega" 7nm ISA, "DS_SWIZZLE_B32 Details").
  constexpr int swapRows = 16 << 10 | 0 << 5 | 31;
  switch (mask) {
  case 1:
    return dpp::move<dpp::permuteQuad(1, 0, 3, 2)>(bits);
  case 2:
    return dpp::move<dpp::permuteQuad(2, 3, 0, 1)>(bits);
  case 4:
    return dpp::move<dpp::permuteQuad(3, 2, 1, 0)>(
        dpp::move<dpp::kMirrorHalfRow>(bits));
  case 8:
    return dpp::move<dpp::kRotateRowBy8>(bits);
  case 16:
    return __builtin_amdgcn_ds_swizzle(int(bits), swapRows);
  default:
    return __builtin_amdgcn_ds_bpermute(int((getThread() % 64 ^ mask) * 4),
                                        int(bits));
  }
}

inline bool swapIfZero(int32_t *word, int32_t value) {
  int32_t expected = 0;
  return __scoped_atomic_compare_exchange_n(word, &expected, value, false,
                                            __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                            __MEMORY_SCOPE_DEVICE);
}

/// Adds, and returns what was there. It releases this thread's earlier stores
/// to the whole chip, and acquires those that others have released.
inline int32_t addAndSynchronize(int32_t *word, int32_t value) {
  return __scoped_atomic_fetch_add(word, value, __ATOMIC_ACQ_REL,
                                   __MEMORY_SCOPE_DEVICE);
}

/// AMD's launches never overlap.
inline void waitForEarlierLaunches() {}

inline float approximateExp2(float x) { return __builtin_elementwise_exp2(x); }

/// Each nibble of `selectors` names a byte: 0 to 3 of `low`, 4 to 7 of `high`.
inline uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  // v_perm_b32 has a byte for each selector, so first spread the nibbles out.
  return __builtin_amdgcn_perm(
      high, low,
      __builtin_amdgcn_perm(selectors >> 4, selectors, 0x05010400) &
          0x07070707);
}

using HalfPair [[clang::ext_vector_type(2)]] = _Float16;

/// Each converts the two codes in the low bits to a pair of f16. A code's
/// fields are moved to those of an f16, and a multiplication by a power of two
/// corrects the exponent's bias.
inline uint32_t convertE4M3Pair(uint32_t codes) {
  using ShortPair [[clang::ext_vector_type(2)]] = int16_t;
  // v_perm_b32 puts each code in the top of its half; 12 selects a zero.
  const auto apart = __builtin_bit_cast(
      ShortPair, __builtin_amdgcn_perm(0, codes, 0x010C000C));
  const auto small = __builtin_bit_cast(
      HalfPair, __builtin_bit_cast(uint32_t, apart >> 1) & 0xBF80BF80);
  // NaN's code is now 1.875, and the largest value 1.75. Only the first
  // overflows here, and infinity times zero is NaN.
  const HalfPair probe = small * _Float16(35840), zero = 0;
  return __builtin_bit_cast(
      uint32_t,
      __builtin_elementwise_fma(probe, zero, small * _Float16(0x1p8)));
}

inline uint32_t convertE2M1Pair(uint32_t codes) {
  const uint32_t apart = (codes & 0xF) | (codes & 0xF0) << 12;
  return __builtin_bit_cast(
      uint32_t, __builtin_bit_cast(HalfPair, (apart & 0x80008) << 12 |
                                                 (apart & 0x70007) << 9) *
                    _Float16(0x1p14));
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_ROCDL_DEVICE_INTRINSICS_H
