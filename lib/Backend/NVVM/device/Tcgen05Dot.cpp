//===- Tcgen05Dot.cpp - TMA and tcgen05.mma -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For sm_100 and sm_103. One warp loads codes and swizzled scales into a ring
// of stages, one copies the scales to tensor memory and issues the MMAs, and
// four read the sums back. TMA fills in zeros past the last row and column,
// where the scales' padding is zero too.
//
// Titles in quotes are sections of the PTX ISA, under "TensorCore 5th
// Generation Family Instructions". A `side` is 0 for the left operand, its A,
// and 1 for the right, its B.
//
//===----------------------------------------------------------------------===//

#include "MmaDot.h"

using namespace scaleloom;
using namespace scaleloom::gpu;
using namespace scaleloom::gpu::tcgen05;

SL_CONFIG(Tcgen05Config, tcgen05Config);

/// A stage holds the left codes, the right codes, and up to four tiles of
/// scales for each.
static constexpr uint32_t kCodesBytes = kMmaTile * kRowBytes,
                          kScaleTileBytes = 512, kMaxScaleTiles = 4;
/// One MMA, a step, takes 32 bytes of each row.
static constexpr uint32_t kStepBytes = 32, kSteps = kRowBytes / kStepBytes;
static constexpr uint32_t kStagedStride = kMmaTile + 4;
/// Tensor memory holds the sums, and then four columns for each tile of scales.
static constexpr uint32_t kTensorColumns = 256;
/// An address in it has the lane above the column ("Tensor Memory Addressing").
static constexpr uint32_t kTensorLaneShift = 16;
static constexpr uint32_t kLoadWarp = 0, kMmaWarp = 1;

// Addresses in shared memory, for the `index`th stage along K. Its barrier
// `full` completes when TMA has written it, and `empty` when the MMAs have read
// it. `done` completes after the last MMA.

static uint32_t getCodes(uint32_t index, int side) {
  return getSharedBase() + index % kStages * kStageBytes + side * kCodesBytes;
}
static uint32_t getScales(uint32_t index, int side) {
  return getCodes(index, 2) + side * kMaxScaleTiles * kScaleTileBytes;
}
static uint32_t getFull(uint32_t index) {
  return getSharedBase() + kStages * kStageBytes + index % kStages * 8;
}
static uint32_t getEmpty(uint32_t index) {
  return getFull(index) + kStages * 8;
}
static uint32_t getDone() { return getEmpty(0) + kStages * 8; }
static uint32_t getTensorAddressSlot() { return getDone() + 8; }

static uint32_t getRowBytes() {
  return uint32_t(dot.lhs.columns.factor * dot.lhs.element.bits / 8);
}
static uint32_t getNumStages() {
  return uint32_t(divideCeil(getRowBytes(), kRowBytes));
}
static uint32_t getScalesPerStep() {
  return kStepBytes * 8 / dot.lhs.element.bits / dot.lhs.levels[0].columns;
}
/// The last stage may have fewer than `kSteps`.
static uint32_t getNumSteps(uint32_t index) {
  return min(kSteps,
             uint32_t(divideCeil(getRowBytes(), kStepBytes)) - index * kSteps);
}
static uint32_t getNumScaleTiles(uint32_t index) {
  return uint32_t(
      divideCeil(uint64_t(getNumSteps(index)) * getScalesPerStep(), 4));
}

static void wait(uint32_t barrier, uint32_t parity) {
  asm volatile("{ .reg .pred p; WAIT: mbarrier.try_wait.parity.shared::cta.b64 "
               "p, [%0], %1; @!p bra WAIT; }" ::"r"(barrier),
               "r"(parity)
               : "memory");
}
/// Arrives once every MMA and copy that this thread has issued is complete.
static void commit(uint32_t barrier) {
  asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::"
               "cluster.b64 [%0];" ::"r"(barrier)
               : "memory");
}
static void fenceBeforeSync() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
}
static void fenceAfterSync() {
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

static void loadSide(const DotTile &tile, const Matrix &matrix, Row first,
                     int side, uint32_t index) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::"
      "bytes [%0], [%1, {%2, %3, %4}], [%5];" ::"r"(getCodes(index, side)),
      "l"(tile.arguments.tensorMaps[side]), "r"(index * kRowBytes),
      "r"(uint32_t(first.index)),
      "r"(matrix.batch == 1 ? 0 : uint32_t(first.matrix)), "r"(getFull(index))
      : "memory");
  const uint8_t *scales =
      matrix.getScales(0) +
      matrix.locateScale(0, first,
                         uint64_t(index) * kSteps * getScalesPerStep());
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::"
               "bytes [%0], [%1], %2, [%3];" ::"r"(getScales(index, side)),
               "l"(scales), "r"(getNumScaleTiles(index) * kScaleTileBytes),
               "r"(getFull(index))
               : "memory");
}

static void loadStages(const DotTile &tile) {
  SL_NO_UNROLL
  for (uint32_t index = 0; index < getNumStages(); ++index) {
    if (index >= kStages)
      wait(getEmpty(index), (index / kStages - 1) % 2);
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(
            getFull(index)),
        "r"(2 * (kCodesBytes + getNumScaleTiles(index) * kScaleTileBytes))
        : "memory");
    loadSide(tile, tile.lhs, tile.getLeft(0), 0, index);
    loadSide(tile, tile.rhs, tile.getRight(0), 1, index);
  }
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
static uint64_t encode(uint32_t bytes) { return (bytes & 0x3FFFF) >> 4; }
} // namespace shared_descriptor

/// `groupBytes` is the distance from each eight rows to the next. These layouts
/// have no use for the leading offset.
static uint64_t describeShared(uint32_t address, uint32_t groupBytes,
                               shared_descriptor::Swizzle swizzle) {
  using namespace shared_descriptor;
  return encode(address) << StartAddress | encode(16) << LeadingByteOffset |
         encode(groupBytes) << StrideByteOffset | uint64_t(1) << FixedConstant |
         uint64_t(swizzle) << SwizzleMode;
}

/// One step's 32 bytes of each row, in the layout that TMA wrote.
static uint64_t describeCodes(uint32_t index, int side, uint32_t step) {
  return describeShared(getCodes(index, side) + step * kStepBytes,
                        8 * kRowBytes, shared_descriptor::Swizzle128Bytes);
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

/// For mxf8f6f4, E4M3 is 0 and E5M2 is 1. For mxf4 and mxf4nvf4, E2M1 is 1.
static uint32_t encode(const Element &element) {
  return !element.is(ElementType::E4M3);
}
} // namespace instruction_descriptor

/// `scaleId` says at which of the four bytes of a column of tensor memory the
/// step's scales start.
static uint32_t describeInstruction(uint32_t scaleId) {
  using namespace instruction_descriptor;
  const uint32_t isE8M0 = dot.lhs.levels[0].element.is(ElementType::E8M0);
  return scaleId << ScaleIdA | scaleId << ScaleIdB |
         encode(dot.lhs.element) << TypeA | encode(dot.rhs.element) << TypeB |
         kMmaTile / 128 << MOver128 | kMmaTile / 8 << NOver8 |
         isE8M0 << ScalesAreUE8M0;
}

static uint32_t locateTensorScales(uint32_t sums, int side,
                                   uint32_t scaleTile) {
  return sums + kMmaTile + (side * kMaxScaleTiles + scaleTile) * 4;
}

static void issueStep(uint32_t sums, uint32_t index, uint32_t step) {
  const uint32_t firstScale = step * getScalesPerStep();
#define SL_MMA(KIND)                                                           \
  asm volatile(                                                                \
      "{ .reg .pred p; setp.ne.u32 p, %6, 0; "                                 \
      "tcgen05.mma.cta_group::1.kind::" KIND                                   \
      " [%0], %1, %2, %3, [%4], [%5], p; }" ::"r"(sums),                       \
      "l"(describeCodes(index, 0, step)), "l"(describeCodes(index, 1, step)),  \
      "r"(describeInstruction(firstScale % 4)),                                \
      "r"(locateTensorScales(sums, 0, firstScale / 4)),                        \
      "r"(locateTensorScales(sums, 1, firstScale / 4)), "r"(index + step)      \
      : "memory")
  // NOLINTBEGIN(bugprone-branch-clone): it does not compare asm strings.
  if (tcgen05Config.namesBlocks) {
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
// NOLINTEND(bugprone-branch-clone)
#undef SL_MMA
}

static void multiplyStages(uint32_t sums) {
  SL_NO_UNROLL
  for (uint32_t index = 0; index < getNumStages(); ++index) {
    wait(getFull(index), index / kStages % 2);
    fenceAfterSync();
    // Each 128x4 tile of scales is 32 rows of 16 bytes, just as tensor memory
    // wants them.
    SL_UNROLL
    for (uint32_t at = 0; at < 2 * kMaxScaleTiles; ++at)
      if (const int side = int(at % 2); at / 2 < getNumScaleTiles(index))
        asm volatile("tcgen05.cp.cta_group::1.32x128b.warpx4 [%0], %1;" ::"r"(
                         locateTensorScales(sums, side, at / 2)),
                     "l"(describeShared(getScales(index, side) +
                                            at / 2 * kScaleTileBytes,
                                        8 * 16, shared_descriptor::NoSwizzle))
                     : "memory");
    SL_UNROLL
    for (uint32_t step = 0; step < kSteps; ++step)
      if (step < getNumSteps(index))
        issueStep(sums, index, step);
    if (index + kStages < getNumStages())
      commit(getEmpty(index));
  }
  commit(getDone());
}

/// Copies the sums from tensor memory to shared memory, over the stages, which
/// are free by now. A warp can reach only its own quarter of the lanes.
static void stageSums(uint32_t sums) {
  wait(getDone(), 0);
  fenceAfterSync();
  const uint32_t firstRow = getWarp() % 4 * kWarpSize;
  SL_UNROLL
  for (uint32_t column = 0; column < kMmaTile; column += 8) {
    uint32_t v[8];
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x8.b32 {%0, %1, %2, %3, %4, "
                 "%5, %6, %7}, [%8];\n\ttcgen05.wait::ld.sync.aligned;"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]), "=r"(v[4]),
                   "=r"(v[5]), "=r"(v[6]), "=r"(v[7])
                 : "r"(sums + (firstRow << kTensorLaneShift) + column)
                 : "memory");
    const uint32_t address =
        getSharedBase() + ((firstRow + getLane()) * kStagedStride + column) * 4;
    atShared<Words<4>>(address) = Words<4>{v[0], v[1], v[2], v[3]};
    atShared<Words<4>>(address + 16) = Words<4>{v[4], v[5], v[6], v[7]};
  }
}

/// Whether this thread's share of the tile's scales has a negative one. The
/// four warps that will read the sums call it while the MMAs run.
static bool findNegativeScale(const Matrix &matrix, Row first) {
  const auto *words = reinterpret_cast<const Words<4> *>(
      matrix.getScales(0) + matrix.locateScale(0, first, 0));
  Words<4> bits = {};
  for (uint32_t at = getThread() % kMmaTile;
       at < kMmaTile * matrix.getPadded(false) / 16; at += kMmaTile)
    bits |= words[at];
  return __builtin_reduce_or(bits) & kScaleSigns;
}

/// A barrier for the whole block that orders tcgen05 work too. Returns whether
/// any thread's `vote` is true.
static bool syncRoles(bool vote = false) {
  asm volatile("bar.warp.sync -1;" ::: "memory");
  fenceBeforeSync();
  const bool result = syncThreadsOr(vote);
  fenceAfterSync();
  return result;
}

extern "C" void slTcgen05Dot(const Arguments &arguments) {
  const DotTile tile(arguments);
  if (getThread() == 0) {
    for (uint32_t barrier = getFull(0); barrier <= getDone(); barrier += 8)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier)
                   : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    fenceAsyncProxy();
  }
  if (getWarp() == kMmaWarp)
    asm volatile(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], "
        "%1;\n\ttcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;" ::
            "r"(getTensorAddressSlot()),
        "r"(kTensorColumns)
        : "memory");
  syncRoles();

  const uint32_t sums = atShared<uint32_t>(getTensorAddressSlot());
  bool hasNegative = false;
  if (getThread() == kLoadWarp * kWarpSize) {
    loadStages(tile);
  } else if (getThread() == kMmaWarp * kWarpSize) {
    multiplyStages(sums);
  } else if (getWarp() > kMmaWarp) {
    hasNegative =
        hasSignedScales() && (findNegativeScale(tile.lhs, tile.getLeft(0)) ||
                              findNegativeScale(tile.rhs, tile.getRight(0)));
    stageSums(sums);
  }
  hasNegative = syncRoles(hasNegative) && hasSignedScales();

  if (getWarp() == kMmaWarp)
    asm volatile(
        "tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(sums),
        "r"(kTensorColumns)
        : "memory");
  finishStaged(tile, kStagedStride, [&](float) { return hasNegative; });
}
