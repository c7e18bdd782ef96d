//===- Intrinsics.h - What kernels need of an NVIDIA GPU --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// ROCDL/device/Intrinsics.h has the same functions for AMD, as far as the
// shared kernels use them. The PTX ISA documents each instruction under its
// name.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_INTRINSICS_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_INTRINSICS_H

#include <stdint.h> // NOLINT(modernize-deprecated-headers)

// NOLINTNEXTLINE(readability-identifier-naming): the launch gives it its size.
extern "C" __attribute__((address_space(3), aligned(1024))) uint8_t sl_shared[];

namespace scaleloom::gpu {

inline uint32_t getThread() { return __nvvm_read_ptx_sreg_tid_x(); }
inline uint32_t getBlock() { return __nvvm_read_ptx_sreg_ctaid_x(); }
inline uint32_t countBlocks(uint32_t) {
  return __nvvm_read_ptx_sreg_nctaid_x();
}

/// Shared memory goes by 32-bit addresses, as PTX's own instructions take them.
inline uint32_t getSharedBase() {
  return uint32_t(reinterpret_cast<uintptr_t>(sl_shared));
}

inline void syncThreads() { asm volatile("bar.sync 0;" ::: "memory"); }
/// Whether any thread of the block says so.
inline bool syncThreadsOr(bool vote) {
  uint32_t result;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, 0, p; "
               "selp.u32 %0, 1, 0, p; }"
               : "=r"(result)
               : "r"(uint32_t(vote))
               : "memory");
  return result;
}

/// Lets TMA and the tensor cores see what this thread stored in shared memory.
inline void fenceAsyncProxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Four 8 x 8 matrices of halves from shared memory. Each lane gives the
/// address of one row.
inline void loadMatrices(uint32_t (&words)[4], uint32_t address) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
      : "r"(address)
      : "memory");
}

/// Returns the `bits` of the lane whose number is this lane's XOR `mask`. In
/// shfl.sync, 31 is the highest lane and -1 is the mask of all lanes.
inline uint32_t exchangeBits(uint32_t bits, uint32_t mask) {
  uint32_t result;
  asm volatile("shfl.sync.bfly.b32 %0, %1, %2, 31, -1;"
               : "=r"(result)
               : "r"(bits), "r"(mask));
  return result;
}

inline bool swapIfZero(int32_t *word, int32_t value) {
  int32_t earlier;
  asm volatile("atom.cas.b32 %0, [%1], 0, %2;"
               : "=r"(earlier)
               : "l"(word), "r"(value)
               : "memory");
  return earlier == 0;
}

/// Adds, and returns what was there. It releases this thread's earlier stores
/// to the whole chip, and acquires those that others have released.
inline int32_t addAndSynchronize(int32_t *word, int32_t value) {
  int32_t earlier;
  asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], %2;"
               : "=r"(earlier)
               : "l"(word), "r"(value)
               : "memory");
  return earlier;
}

/// Waits for the earlier launches to finish (PTX ISA, "griddepcontrol"). Before
/// this call, a kernel may read only what was fixed at load, and write nothing.
inline void waitForEarlierLaunches() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

inline float approximateExp2(float x) {
  float result;
  asm("ex2.approx.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

/// Each nibble of `selectors` names a byte: 0 to 3 of `low`, 4 to 7 of `high`.
inline uint32_t permuteBytes(uint32_t low, uint32_t high, uint32_t selectors) {
  return __nvvm_prmt(low, high, selectors);
}

/// Each converts the two codes in the low bits to a pair of f16.
inline uint32_t convertE4M3Pair(uint32_t codes) {
  uint32_t halves;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(uint16_t(codes)));
  return halves;
}

inline uint32_t convertE2M1Pair(uint32_t codes) {
  uint32_t halves;
  asm("{ .reg .b8 pair, rest; mov.b16 {pair, rest}, %1; cvt.rn.f16x2.e2m1x2 "
      "%0, pair; }"
      : "=r"(halves)
      : "h"(uint16_t(codes)));
  return halves;
}

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_INTRINSICS_H
