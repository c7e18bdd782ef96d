//===- Tcgen05.h - The instructions of tensor memory ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Titles in quotes are sections of the PTX ISA, under "TensorCore 5th
// Generation Family Instructions". In a pair of blocks ("CTA Pair"), the first
// issues each copy and MMA, which then runs in both, on the same addresses.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05_H

#include "Async.h"
#include "MmaDot.h"
#include "Tcgen05Config.h"

namespace scaleloom::gpu::tcgen05 {

SL_CONFIG(Tcgen05Config, config);

inline bool isPaired() { return config.blocks == 2; }
inline uint32_t getRank() { return getBlock() % config.blocks; }

/// An instruction that names the blocks that share it.
#define SL_TCGEN05(BEFORE, AFTER, ...)                                         \
  do {                                                                         \
    if (isPaired())                                                            \
      asm volatile(BEFORE ".cta_group::2" AFTER ::__VA_ARGS__ : "memory");     \
    else                                                                       \
      asm volatile(BEFORE ".cta_group::1" AFTER ::__VA_ARGS__ : "memory");     \
  } while (false)

// NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.

/// An address in tensor memory has the lane above the column ("Tensor Memory
/// Addressing").
inline constexpr uint32_t kLaneShift = 16, kColumns = 512;

/// One warp of each block takes all of tensor memory, and writes its address to
/// `slot`.
inline void allocate(uint32_t slot) {
  SL_TCGEN05("tcgen05.alloc", ".sync.aligned.shared::cta.b32 [%0], %1;",
             "r"(slot), "r"(kColumns));
  SL_TCGEN05("tcgen05.relinquish_alloc_permit", ".sync.aligned;");
}
inline void deallocate(uint32_t address) {
  SL_TCGEN05("tcgen05.dealloc", ".sync.aligned.b32 %0, %1;", "r"(address),
             "r"(kColumns));
}

inline void fenceBeforeSync() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}
inline void fenceAfterSync() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

/// A barrier for all threads of the block or pair, which orders tcgen05 work
/// too.
inline void syncBlocks() {
  syncWarp();
  fenceBeforeSync();
  if (isPaired())
    asm volatile(
        "barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::
            : "memory");
  else
    syncThreads();
  fenceAfterSync();
}

/// One lane of the warp arrives at the first block's copy of `barrier`.
inline void arriveAtIssuer(uint32_t barrier) {
  syncWarp();
  if (!electOne())
    return;
  if (isPaired())
    asm volatile(
        "{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, 0; "
        "mbarrier.arrive.shared::cluster.b64 _, [remote]; }" ::"r"(barrier)
        : "memory");
  else
    arrive(barrier);
}

inline constexpr uint16_t kBothBlocks = 0b11;

/// As `copyBytes`, to both blocks of the pair and to both of their barriers.
inline void copyBytesToPair(uint32_t target, const uint8_t *source,
                            uint32_t bytes, uint32_t barrier) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::"
      "bytes.multicast::cluster [%0], [%1], %2, [%3], %4;" ::"r"(target),
      "l"(source), "r"(bytes), "r"(barrier), "h"(kBothBlocks)
      : "memory");
}

/// Arrives in each block, once every MMA and copy that this thread has issued
/// is complete.
inline void commit(uint32_t barrier) {
  if (isPaired())
    asm volatile("tcgen05.commit.cta_group::2.mbarrier::arrive::one.shared::"
                 "cluster.multicast::cluster.b64 [%0], %1;" ::"r"(barrier),
                 "h"(kBothBlocks)
                 : "memory");
  else
    asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::"
                 "cluster.b64 [%0];" ::"r"(barrier)
                 : "memory");
}

/// The first bit of each field, from the PTX ISA's "Shared memory descriptor".
namespace shared_descriptor {
enum Field : uint8_t {
  StartAddress = 0,
  LeadingByteOffset = 16,
  StrideByteOffset = 32,
  FixedConstant = 46,
  SwizzleMode = 61,
};
enum Swizzle : uint8_t { NoSwizzle = 0, Swizzle128Bytes = 2 };

/// An address or an offset has 14 bits, and counts units of 16 bytes.
inline uint64_t encode(uint32_t bytes) { return (bytes & 0x3FFFF) >> 4; }
} // namespace shared_descriptor

/// `groupBytes` is the distance from each eight rows to the next. These layouts
/// have no use for the leading offset.
inline uint64_t describeShared(uint32_t address, uint32_t groupBytes,
                               shared_descriptor::Swizzle swizzle) {
  using namespace shared_descriptor;
  return encode(address) << StartAddress | encode(16) << LeadingByteOffset |
         encode(groupBytes) << StrideByteOffset | uint64_t(1) << FixedConstant |
         uint64_t(swizzle) << SwizzleMode;
}

/// Of codes in the layout that TMA writes.
inline uint64_t describeCodes(uint32_t address) {
  return describeShared(address, 8 * kRowBytes,
                        shared_descriptor::Swizzle128Bytes);
}
inline uint64_t describeScales(uint32_t address) {
  return describeShared(address, 8 * 16, shared_descriptor::NoSwizzle);
}
/// The descriptor of what lies `bytes` further on.
inline uint64_t advance(uint64_t descriptor, uint32_t bytes) {
  auto halves = __builtin_bit_cast(Words<2>, descriptor);
  halves[0] += bytes / 16;
  return __builtin_bit_cast(uint64_t, halves);
}

/// A tile of scales is 32 rows of 16 bytes, just as four columns of tensor
/// memory want them.
inline constexpr uint32_t kScaleTileColumns = 4;
inline void copyScales(uint32_t target, uint64_t descriptor) {
  SL_TCGEN05("tcgen05.cp", ".32x128b.warpx4 [%0], %1;", "r"(target),
             "l"(descriptor));
}

/// The first bit of each field, from the PTX ISA's "Instruction descriptor",
/// for the block-scaled kinds.
namespace instruction_descriptor {
enum Field : uint8_t {
  ScaleIdB = 4,
  TypeA = 7,
  TypeB = 10,
  NOver8 = 17,
  ScalesAreUE8M0 = 23,
  MOver128 = 27,
  ScaleIdA = 29,
};

/// For mxf4 and mxf4nvf4, E2M1 is 1. The rest are the types of mxf8f6f4.
inline uint32_t encode(const Element &element) {
  using enum ElementType;
  if (getMmaBits() == 4)
    return 1;
  return element.is(E4M3)   ? 0
         : element.is(E5M2) ? 1
         : element.is(E2M3) ? 3
         : element.is(E3M2) ? 4
                            : 5;
}
} // namespace instruction_descriptor

inline uint32_t getScalesPerStep() {
  return kStepBytes * 8 / getMmaBits() / dot.lhs.levels[0].columns;
}

/// `scaleId` says at which of the four bytes of a column of tensor memory the
/// step's scales start.
inline uint32_t describeInstruction(uint32_t scaleId) {
  using namespace instruction_descriptor;
  const uint32_t isE8M0 = dot.lhs.levels[0].element.is(ElementType::E8M0);
  return scaleId << ScaleIdA | scaleId << ScaleIdB |
         encode((config.isSwapped ? dot.rhs : dot.lhs).element) << TypeA |
         encode((config.isSwapped ? dot.lhs : dot.rhs).element) << TypeB |
         config.blocks << MOver128 | config.b.scaleRows / 8 << NOver8 |
         isE8M0 << ScalesAreUE8M0;
}

/// `a` and `b` are descriptors. The sums and the scales are in tensor memory.
inline void multiply(uint32_t sums, uint64_t a, uint64_t b, uint32_t aScales,
                     uint32_t bScales, uint32_t scaleId, bool accumulates) {
#define SL_MMA(KIND)                                                           \
  SL_TCGEN05("{ .reg .pred p; setp.ne.u32 p, %6, 0; tcgen05.mma",              \
             ".kind::" KIND " [%0], %1, %2, %3, [%4], [%5], p; }", "r"(sums),  \
             "l"(a), "l"(b), "r"(describeInstruction(scaleId)), "r"(aScales),  \
             "r"(bScales), "r"(uint32_t(accumulates)))
  if (config.namesBlocks) {
    if (getScalesPerStep() == 4)
      SL_MMA("mxf4nvf4.block_scale.block16");
    else if (getScalesPerStep() == 2)
      SL_MMA("mxf4.block_scale.block32");
    else
      SL_MMA("mxf8f6f4.block_scale.block32");
  } else if (getScalesPerStep() == 4) {
    SL_MMA("mxf4nvf4.block_scale.scale_vec::4X");
  } else if (getScalesPerStep() == 2) {
    SL_MMA("mxf4.block_scale.scale_vec::2X");
  } else {
    SL_MMA("mxf8f6f4.block_scale.scale_vec::1X");
  }
#undef SL_MMA
}

// NOLINTEND(bugprone-branch-clone)
#undef SL_TCGEN05

/// Sixteen columns of this thread's lane. A warp can reach only its own quarter
/// of the lanes ("Access restrictions").
inline Words<16> loadSums(uint32_t address) {
  uint32_t v[16];
  asm volatile(
      "tcgen05.ld.sync.aligned.32x32b.x16.b32 {%0, %1, %2, %3, %4, %5, "
      "%6, %7, %8, %9, %10, %11, %12, %13, %14, %15}, [%16];\n\t"
      "tcgen05.wait::ld.sync.aligned;"
      : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]), "=r"(v[4]), "=r"(v[5]),
        "=r"(v[6]), "=r"(v[7]), "=r"(v[8]), "=r"(v[9]), "=r"(v[10]),
        "=r"(v[11]), "=r"(v[12]), "=r"(v[13]), "=r"(v[14]), "=r"(v[15])
      : "r"(address + (getWarp() * kWarpSize << kLaneShift))
      : "memory");
  return __builtin_bit_cast(Words<16>, v);
}

} // namespace scaleloom::gpu::tcgen05

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_TCGEN05_H
