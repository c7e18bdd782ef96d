//===- BlockScaledKernel.h - A dot on block-scaled MMAs ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_BLOCKSCALEDKERNEL_H
#define SCALELOOM_LIB_BACKEND_NVVM_BLOCKSCALEDKERNEL_H

#include "../GPU/DotKernels.h"

namespace mlir::sl {

/// The base of the Blackwell dots. They have tiles of many sizes and can split
/// K within a launch. A cost model ranks those variants; its times are
/// estimated from counts of work, and not measured.
class BlockScaledKernel : public GpuDotKernel {
public:
  using GpuDotKernel::GpuDotKernel;

  LogicalResult verify(kernel::LaunchOp launch,
                       const Target &target) const final;
  SmallVector<Variant> getVariants(kernel::LaunchOp launch,
                                   const Target &target,
                                   int64_t maxExtent) const final;
  ArrayRef<int64_t> getRowSteps() const final;

  /// What one block does with a tile. Times are in microseconds.
  struct TileCost {
    /// The blocks that share it. If there are several, K cannot be split.
    int64_t blocks;
    /// The bytes of a row that a stage has, and the time for each stage.
    int64_t rowBytes;
    double stage;
    /// To read the sums and store them, and whether the next tile's MMAs run
    /// meanwhile.
    double epilogue;
    bool hidesEpilogue;
    /// How often the last block of a split tile waits for L2, for each four
    /// parts.
    int64_t roundTrips;
    /// Shared memory holds fewer stages than the kernel wants.
    bool isShallow = false;
  };

protected:
  /// Every tile's columns are a multiple of this.
  static constexpr int64_t kColumnStep = 16;

  virtual TileCost getCost(kernel::LaunchOp launch, const Target &target,
                           int64_t rows, int64_t columns) const = 0;

  /// As `getMmaBits` in the kernels.
  static int getMmaBits(kernel::LaunchOp launch);

  /// The bytes of scales that go with `bytes` of a row's codes.
  static int64_t countScaleBytes(kernel::LaunchOp launch, int64_t bytes);
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_NVVM_BLOCKSCALEDKERNEL_H
