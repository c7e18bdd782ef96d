//===- DotKernels.h - What every dot kernel of a GPU shares -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_DOTKERNELS_H
#define SCALELOOM_LIB_BACKEND_GPU_DOTKERNELS_H

#include "Specializer.h"
#include "scaleloom/Dialect/Kernel/Utils/Checks.h"
#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

/// The shape `[batch.., rows, N]` of a dot's sums, in a call with that dynamic
/// extent. A ragged dot is taken for a batch of equal groups.
SmallVector<int64_t> getLargestSums(kernel::LaunchOp launch, int64_t maxExtent);

/// Checks that the first input has rows that a kernel can read in runs of 16.
LogicalResult verifyLeftOperand(kernel::LaunchOp launch);

/// A block computes one tile of the result. The inputs are those that
/// `countDotOperands` counts, any that are the kernel's own, and then the extra
/// operands of the epilogue.
class GpuDotKernel : public DeviceKernel {
public:
  using DeviceKernel::DeviceKernel;

  /// Takes only `acc` as its config.
  LogicalResult verify(kernel::LaunchOp launch,
                       const Target &target) const override;

  /// While `dot` is lowered: adds the launches that must run before this
  /// kernel, and their results to `inputs`, which start as the dot's operands.
  virtual void prepareInputs(OpBuilder &builder, DotOp dot,
                             SmallVectorImpl<Value> &inputs) const {}

  /// As `prepareInputs`, for a ragged dot and its table of groups. Returns one
  /// more input for the kernel, or null.
  virtual Value prepareRaggedInput(OpBuilder &builder, RaggedDotOp dot,
                                   ValueRange table) const {
    return nullptr;
  }
  /// Whether a ragged dot's left operand is the result of `sort_rows`.
  virtual bool readsSortedRows() const { return false; }

protected:
  static constexpr kernel::ConfigField kAcc = {"acc",
                                               kernel::ConfigField::ScalarType};
  /// The right codes are stored as [batch.., K, N].
  static constexpr kernel::ConfigField kRhsTransposed = {
      "rhs_transposed", kernel::ConfigField::Flag, /*isOptional=*/true};

  /// The number of parts of K: see Variant, or KSplit for AMD's DL GEMMs.
  static constexpr kernel::ConfigField kSplits = {
      "splits", kernel::ConfigField::Count, /*isOptional=*/true};

  /// Checks that `launch` has these fields, two factors and one output; or, if
  /// K is split within it, the partial sums as a second.
  static LogicalResult verifyForm(kernel::LaunchOp launch,
                                  ArrayRef<kernel::ConfigField> fields);
  /// Checks that `inputs` and `result` are those of a dot with the launch's
  /// epilogue, and that the kernel takes it.
  static LogicalResult verifyDot(kernel::LaunchOp launch, const Target &target,
                                 TypeRange inputs, Type result);

  /// The blocks that share each tile within this launch. It is 1 until
  /// kernel-split-k has run, whatever the config asks for.
  static int64_t countSplits(kernel::LaunchOp launch);

  /// A grid with `blocks` blocks for each tile of the result and each split of
  /// K.
  static kernel::GridAttr coverResult(kernel::LaunchOp launch,
                                      ArrayRef<int64_t> tile,
                                      int64_t blocks = 1);

  /// Defines the DotConfig and the epilogue.
  static Specializer specializeDot(kernel::LaunchOp launch,
                                   const Target &target, StringRef entry,
                                   size_t ownInputs = 0);
};

/// The DeviceKernel that `kernel` launches. `kernel` must belong to one of our
/// own GPU back ends.
const GpuDotKernel &getGpuDotKernel(const Kernel &kernel, MLIRContext *context);

/// Builds the launch of a dense or a ragged dot, with its epilogue and its
/// pins.
kernel::LaunchOp createDotLaunch(OpBuilder &builder, Operation *dot,
                                 StringRef kernel, ValueRange inputs,
                                 SmallVector<NamedAttribute> config,
                                 const LoweringContext &context);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_DOTKERNELS_H
