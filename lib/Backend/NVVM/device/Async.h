//===- Async.h - Copies that threads do not wait for ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// From the PTX ISA's "mbarrier" and "Data Movement and Conversion Instructions:
// Bulk copy". A barrier is 8 bytes of shared memory. A phase of it completes
// when all of its threads have arrived, and all expected bytes have landed.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ASYNC_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ASYNC_H

#include "Device.h"

namespace scaleloom::gpu {

inline constexpr uint32_t kBarrierBytes = 8;

/// Whether this is the one lane of a converged warp that acts for it. Unlike a
/// test of the lane's number, it lets ptxas use the uniform datapath.
inline bool electOne() {
  uint32_t isElected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }"
               : "=r"(isElected));
  return isElected;
}

/// The warp's number, in a form that ptxas knows to be the same in every lane.
inline uint32_t getUniformWarp() {
  uint32_t warp;
  asm volatile("shfl.sync.idx.b32 %0, %1, 0, 31, -1;"
               : "=r"(warp)
               : "r"(getWarp()));
  return warp;
}

/// Waits for all 32 lanes; -1 is their mask.
inline void syncWarp() { asm volatile("bar.warp.sync -1;" ::: "memory"); }

/// Puts a warp's loads from shared memory before any copy that later overwrites
/// those bytes. No barrier does that, as copies go through the "async proxy".
inline void finishReading() {
  fenceAsyncProxy();
  syncWarp();
}

/// A barrier for `threads` threads of the block, in whole warps. `id` is from 1
/// to 15. Returns whether any of them voted.
inline bool syncSomeOr(uint32_t id, uint32_t threads, bool vote = false) {
  uint32_t result;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, "
               "%3, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(result)
               : "r"(uint32_t(vote)), "r"(id), "r"(threads)
               : "memory");
  return result;
}

inline void initBarrier(uint32_t barrier, uint32_t arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier),
               "r"(arrivals)
               : "memory");
}
/// Lets copies see the barriers that this thread has initialised.
inline void publishBarriers() {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  fenceAsyncProxy();
}

inline void arrive(uint32_t barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier)
               : "memory");
}
/// One lane of a converged warp arrives for it, if `condition` holds.
inline void arriveOnce(uint32_t barrier, bool condition = true) {
  asm volatile(
      "{ .reg .pred p, q; elect.sync _|p, -1; setp.ne.u32 q, %1, 0; "
      "and.pred p, p, q; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }" ::"r"(
          barrier),
      "r"(uint32_t(condition))
      : "memory");
}
/// Arrives, and has the phase wait for `bytes` more from copies.
inline void arriveExpecting(uint32_t barrier, uint32_t bytes) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier),
      "r"(bytes)
      : "memory");
}
/// Waits for a phase to complete. The first has parity 0. Waiting for parity 1
/// of a new barrier returns at once.
inline void waitForPhase(uint32_t barrier, uint32_t parity) {
  asm volatile("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared::cta.b64 "
               "p, [%0], %1; @!p bra WAIT; }" ::"r"(barrier),
               "r"(parity)
               : "memory");
}

/// Runs `COPY(space)` with the state space of the block's own shared memory.
/// Hopper's PTX can name only the cluster's, which on sm_120 costs a test and a
/// call. `convertsFp4` serves as the test for Blackwell.
#define SL_IN_OWN_BLOCK(COPY)                                                  \
  if (launch.convertsFp4)                                                      \
    COPY("shared::cta");                                                       \
  else                                                                         \
    COPY("shared::cluster")

// NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.

/// From global to shared memory. Both addresses and the size are multiples of
/// 16.
inline void copyBytes(uint32_t target, const uint8_t *source, uint32_t bytes,
                      uint32_t barrier) {
#define SL_COPY(SPACE)                                                         \
  asm volatile(                                                                \
      "cp.async.bulk." SPACE                                                   \
      ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(      \
          target),                                                             \
      "l"(source), "r"(bytes), "r"(barrier)                                    \
      : "memory")
  SL_IN_OWN_BLOCK(SL_COPY);
#undef SL_COPY
}

/// One lane of a converged warp arrives at the barrier, and starts such a copy.
inline void copyBytesOnce(uint32_t target, const uint8_t *source,
                          uint32_t bytes, uint32_t barrier) {
#define SL_COPY(SPACE)                                                         \
  asm volatile(                                                                \
      "{ .reg .pred p; elect.sync _|p, -1; "                                   \
      "@p mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2; "             \
      "@p cp.async.bulk." SPACE                                                \
      ".global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3]; }" ::"r"(    \
          target),                                                             \
      "l"(source), "r"(bytes), "r"(barrier)                                    \
      : "memory")
  SL_IN_OWN_BLOCK(SL_COPY);
#undef SL_COPY
}

/// Copies a box of a Specialization::TensorMap by TMA, which fills in zeros
/// outside the matrix. `target` is a multiple of 1,024.
inline void copyBox(uint32_t target, const uint8_t *tensorMap, uint32_t byte,
                    uint32_t row, uint32_t matrix, uint32_t barrier) {
#define SL_COPY(SPACE)                                                         \
  asm volatile("cp.async.bulk.tensor.3d." SPACE                                \
               ".global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, "     \
               "%4}], [%5];" ::"r"(target),                                    \
               "l"(tensorMap), "r"(byte), "r"(row), "r"(matrix), "r"(barrier)  \
               : "memory")
  SL_IN_OWN_BLOCK(SL_COPY);
#undef SL_COPY
}

// NOLINTEND(bugprone-branch-clone)
#undef SL_IN_OWN_BLOCK

/// A place in a ring of stages, with the parity of its present round.
struct RingCursor {
  void advance(uint32_t stages) {
    if ((stages & (stages - 1)) == 0) {
      ++count;
      stage = count % stages;
      parity = count / stages % 2;
    } else if (++stage == stages) {
      stage = 0;
      parity ^= 1;
    }
  }

  uint32_t stage = 0, parity = 0;

private:
  /// With a power of two of stages, this alone takes fewer instructions.
  uint32_t count = 0;
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_ASYNC_H
