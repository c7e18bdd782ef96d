//===- WarpGroupMultiplier.h - Multiplies records by wgmma ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Hopper's four warps multiply 64 rows of weights, from their registers, by all
// of the tile's activations, from shared memory. They decode the next step
// while that runs. Titles are those of the PTX ISA's "Asynchronous Warpgroup
// Level Matrix Multiply-Accumulate Instructions".
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPGROUPMULTIPLIER_H
#define SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPGROUPMULTIPLIER_H

#include "StripSums.h"

namespace scaleloom::gpu {

class WarpGroupMultiplier : public StripSums<16> {
public:
  /// `left.locateStep(piece, step)` is where the first row has a step's
  /// columns. `release` is called once the record before this one has been
  /// read.
  void multiply(uint32_t record, const auto &left, auto release) {
    RecordDecoder decoder(record);
    SL_UNROLL
    for (int step = 0; step < kStepsPerRecord; ++step) {
      uint32_t a[kTilesPerStrip][4];
      decoder.advance(step);
      SL_UNROLL
      for (int tile = 0; tile < kTilesPerStrip; ++tile)
        decoder.decodeBf16(tile, step, a[tile]);
      // The fence must follow every write to those registers.
      SL_UNROLL
      for (int at = 0; at < 4 * kTilesPerStrip; ++at)
        asm volatile("" : "+r"(a[at / 4][at % 4]));
      asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
      SL_UNROLL
      for (int at = 0; at < countPieces() * kTilesPerStrip; ++at)
        issue(sums[at % kTilesPerStrip], a[at % kTilesPerStrip],
              describe(left.locateStep(at / kTilesPerStrip, step)));
      asm volatile("wgmma.commit_group.sync.aligned;\n\t"
                   "wgmma.wait_group.sync.aligned 1;" ::
                       : "memory");
      if (step == 0)
        release();
    }
  }

  void wait() {
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    // The compiler does not know that the wait wrote these.
    SL_UNROLL
    for (int at = 0; at < kTilesPerStrip * 4 * countGroups(); ++at)
      asm volatile("" : "+f"(sums[at / 4 % 2][at / 8][at % 4]) : : "memory");
  }

private:
  /// A "Matrix Descriptor" of rows of 128 bytes, swizzled as TMA wrote them.
  /// Its address and offsets count units of 16 bytes.
  static uint64_t describe(uint32_t address) {
    enum Field : uint8_t {
      LeadingOffset = 16,
      StrideOffset = 32,
      Swizzle = 62
    };
    constexpr uint64_t swizzle128Bytes = 1, groupBytes = kGroupRows * 128ULL;
    return swizzle128Bytes << Swizzle | groupBytes / 16 << StrideOffset |
           (address / 16 + (1 << LeadingOffset));
  }

  static void issue(float (&d)[16][4], const uint32_t (&a)[4], uint64_t b) {
#define SL_GROUP(G) "+f"(d[G][0]), "+f"(d[G][1]), "+f"(d[G][2]), "+f"(d[G][3])
#define SL_GROUPS(G)                                                           \
  SL_GROUP(G), SL_GROUP((G) + 1), SL_GROUP((G) + 2), SL_GROUP((G) + 3)
#define SL_FIRST_16                                                            \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define SL_NEXT_16                                                             \
  ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, "   \
  "%30, %31"
#define SL_LAST_32                                                             \
  ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, "   \
  "%46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, "     \
  "%60, %61, %62, %63"
// The last four operands: add to the sums, negate neither factor, and do not
// transpose the activations.
#define SL_WGMMA(ROWS, SUMS, ...)                                              \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #ROWS                       \
               "k16.f32.bf16.bf16 {" SUMS                                      \
               "}, {%[a0], %[a1], %[a2], %[a3]}, %[b], 1, 1, 1, 0;"            \
               : __VA_ARGS__                                                   \
               : [a0] "r"(a[0]), [a1] "r"(a[1]), [a2] "r"(a[2]),               \
                 [a3] "r"(a[3]), [b] "l"(b)                                    \
               : "memory")
    // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
    if (dot.tileRows == 32)
      SL_WGMMA(32, SL_FIRST_16, SL_GROUPS(0));
    else if (dot.tileRows == 64)
      SL_WGMMA(64, SL_FIRST_16 SL_NEXT_16, SL_GROUPS(0), SL_GROUPS(4));
    else
      SL_WGMMA(128, SL_FIRST_16 SL_NEXT_16 SL_LAST_32, SL_GROUPS(0),
               SL_GROUPS(4), SL_GROUPS(8), SL_GROUPS(12));
    // NOLINTEND(bugprone-branch-clone)
#undef SL_WGMMA
#undef SL_LAST_32
#undef SL_NEXT_16
#undef SL_FIRST_16
#undef SL_GROUPS
#undef SL_GROUP
  }
};

} // namespace scaleloom::gpu

#endif // SCALELOOM_LIB_BACKEND_NVVM_DEVICE_WARPGROUPMULTIPLIER_H
