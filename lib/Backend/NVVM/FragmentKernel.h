//===- FragmentKernel.h - Dots whose weights are in fragments ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The weights are repacked into MMA fragments, usually at load.
// FragmentLayout.h defines their strips (32 rows) and records (128 columns of a
// strip).
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_NVVM_FRAGMENTKERNEL_H
#define SCALELOOM_LIB_BACKEND_NVVM_FRAGMENTKERNEL_H

#include "../GPU/DotKernels.h"
#include "device/FragmentConfig.h"
#include "scaleloom/Layout/FragmentLayout.h"

namespace mlir::sl {

/// The sizes of a verified launch whose right operand is in fragments, or has
/// records of the same size.
struct FragmentProblem {
  FragmentProblem(kernel::LaunchOp launch, int64_t maxExtent);

  bool multipliesIntegers() const { return mma == scaleloom::MmaType::I8; }
  /// Whether sums are scaled as they go along K.
  bool scalesBlocks() const {
    return layout.getScaling() == scaleloom::FragmentScaling::PerBlock ||
           (multipliesIntegers() && lhs.getNumInnerLevels() > 0);
  }
  /// About how many instructions a warp takes to multiply one record by
  /// `tileRows` rows with mma.sync, or only to decode it if that is 0.
  double countInstructions(int64_t tileRows) const;

  Format lhs, rhs;
  scaleloom::MmaType mma;
  scaleloom::FragmentLayout layout;
  /// Of the result, in the largest call.
  int64_t batch, rows, columns;
  /// Along K.
  int64_t records;
  /// The MMAs that each product takes.
  int64_t pieces;
  /// The shared memory of its prologue, if it has one.
  int64_t prologueBytes;
};

/// What these kernels share: their config, and the search among their tiles.
class FragmentKernel : public GpuDotKernel {
public:
  using GpuDotKernel::GpuDotKernel;

  SmallVector<Variant> getVariants(kernel::LaunchOp launch,
                                   const Target &target,
                                   int64_t maxExtent) const final;

protected:
  /// How a block uses its multiprocessor.
  struct Footprint {
    device::FragmentDotConfig config;
    int64_t sharedBytes;
  };

  /// The tiles that are worth trying. They need not fit the chip.
  virtual SmallVector<Tile> listTiles(const FragmentProblem &problem) const = 0;
  virtual Footprint getFootprint(const FragmentProblem &problem,
                                 ArrayRef<int64_t> tile,
                                 const Target &target) const = 0;
  /// The cycles of a multiprocessor that a block takes for `records` records.
  virtual double estimateCycles(const FragmentProblem &problem,
                                ArrayRef<int64_t> tile, int64_t records,
                                const Target &target) const = 0;

  /// The cycles in which a multiprocessor's share of the bandwidth moves a
  /// byte.
  static double getCyclesPerByte(const Target &target);

  Footprint getFootprint(kernel::LaunchOp launch, ArrayRef<int64_t> tile) const;

  /// `inputs` are the two factors and the epilogue's operands.
  static LogicalResult verifyFragmentDot(kernel::LaunchOp launch,
                                         const Target &target,
                                         TypeRange inputs);
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_NVVM_FRAGMENTKERNEL_H
