//===- Device.h - Threads, barriers and shared memory -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Kernels are freestanding C++, for the nvptx64 and amdgcn targets. The
// compiler inlines each into an entry point, so nothing here needs the
// annotations or headers of CUDA or HIP. A warp is 32 lanes on both: half of an
// AMD wave.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DEVICE_DEVICE_H
#define SCALELOOM_LIB_BACKEND_GPU_DEVICE_DEVICE_H

#include "Config.h"
#include "Intrinsics.h" // Of the back end that the kernel is built for.
#include "abi/Launch.h"

#define SL_UNROLL _Pragma("unroll")
#define SL_NO_UNROLL _Pragma("nounroll")

/// Declares a configuration that the compiler defines for each launch.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it is a declaration.
#define SL_CONFIG(TYPE, NAME) extern const TYPE NAME asm("sl_" #TYPE)

/// The generated epilogue or loop body: the bits of one element of the result.
// NOLINTNEXTLINE(readability-identifier-naming): the compiler defines it.
extern "C" uint64_t sl_element(uint8_t *const *buffers, int64_t extent,
                               int64_t row, int64_t column, uint32_t sum);
/// A generated scatter: writes one column of some rows of the result.
// NOLINTNEXTLINE(readability-identifier-naming): the compiler defines it.
extern "C" void sl_scatter(uint8_t *const *buffers, int64_t extent,
                           int64_t rowBegin, int64_t rowEnd, int64_t column);

namespace scaleloom::gpu {

using Arguments = plan::LaunchArguments;
SL_CONFIG(LaunchConfig, launch);

template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> T max(T a, T b) { return a > b ? a : b; }
inline uint64_t divideCeil(uint64_t value, uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}
inline float toFloat(uint32_t bits) { return __builtin_bit_cast(float, bits); }
inline uint32_t toBits(float value) {
  return __builtin_bit_cast(uint32_t, value);
}

inline constexpr float kLog2OfE = 0x1.715476p0F;
inline float approximateExp(float x) { return approximateExp2(x * kLog2OfE); }

inline uint32_t getLane() { return getThread() % kWarpSize; }
inline uint32_t getWarp() { return getThread() / kWarpSize; }

/// Shares `count` items among the grid's groups of `lanes` threads. Every lane
/// of a warp makes the same calls, so they can shuffle; `isReal` is false past
/// the end.
inline void forEachItem(uint64_t count, uint32_t lanes, auto visit) {
  const uint64_t perBlock = launch.threads / lanes,
                 step = perBlock * countBlocks(launch.threads);
  SL_NO_UNROLL
  for (uint64_t first = getBlock() * perBlock + getWarp() * (kWarpSize / lanes);
       first < count; first += step) {
    const uint64_t item = first + getLane() / lanes;
    visit(min(item, count - 1), item < count);
  }
}
inline void forEachItem(uint64_t count, auto visit) {
  forEachItem(count, 1, [&](uint64_t item, bool isReal) {
    if (isReal)
      visit(item);
  });
}

template <typename T> T shuffleXor(T value, uint32_t mask) {
  return __builtin_bit_cast(
      T, exchangeBits(__builtin_bit_cast(uint32_t, value), mask));
}

/// Gives each of `lanes` neighbouring lanes the combination of their values.
template <typename T> T reduceLanes(T value, uint32_t lanes, auto combine) {
  SL_UNROLL
  for (uint32_t mask = 1; mask < kWarpSize; mask *= 2)
    if (mask < lanes)
      value = combine(value, shuffleXor(value, mask));
  return value;
}
inline float sumWarp(float value) {
  return reduceLanes(value, kWarpSize, [](float a, float b) { return a + b; });
}

/// A vector of 32-bit words, which is loaded or stored as a whole.
template <int Count> using Words [[clang::ext_vector_type(Count)]] = uint32_t;

template <typename T>
__attribute__((address_space(3))) T &atShared(uint32_t address) {
  using Pointer = __attribute__((address_space(3))) T *;
#ifdef __NVPTX__
  // NOLINTNEXTLINE(performance-no-int-to-ptr): an offset would cost two adds.
  return *reinterpret_cast<Pointer>(uintptr_t(address));
#else
  return *reinterpret_cast<Pointer>(sl_shared + (address - getSharedBase()));
#endif
}
/// Records a run-time error, with `culprit` as the value for its message. Only
/// the first is kept, and the host reports it when it next waits.
inline void reportFault(const Arguments &arguments, int64_t culprit) {
  if (swapIfZero(&arguments.status->fault, int32_t(arguments.command + 1)))
    arguments.status->culprit = culprit;
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_GPU_DEVICE_DEVICE_H
