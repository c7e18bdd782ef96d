//===- Specializer.h - From a launch to its kernel's constants --*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_SPECIALIZER_H
#define SCALELOOM_LIB_BACKEND_GPU_SPECIALIZER_H

#include "device/Config.h"
#include "scaleloom/Target/DeviceKernel.h"

namespace mlir::sl {

namespace device = scaleloom::gpu;

/// The product of `sizes`. All the dynamic ones together count as the launch's
/// dynamic extent.
device::Size multiplySizes(ArrayRef<int64_t> sizes);
/// Describes a tensor or a scaled value whose codes are in `firstBuffer`.
device::MatrixConfig describeMatrix(Type type, int32_t firstBuffer);

/// Builds the Specialization of one of the kernels in the `device` folders.
class Specializer {
public:
  /// Defines the LaunchConfig.
  Specializer(kernel::LaunchOp launch, const Target &target, StringRef entry);

  const device::MatrixConfig &getInput(size_t index) const {
    return matrices[index];
  }
  const device::MatrixConfig &getOutput(size_t index = 0) const {
    return matrices[numInputs + index];
  }

  /// Defines what the kernel declares as `SL_CONFIG(type, ...)`.
  template <typename Config> void define(StringRef type, const Config &config) {
    result.constants.emplace_back(
        ("sl_" + type).str(),
        std::string(reinterpret_cast<const char *>(&config), sizeof config));
  }

  Specialization result;

private:
  /// Of each input, and then of each output.
  SmallVector<device::MatrixConfig, 0> matrices;
  size_t numInputs;
};

/// For a kernel whose only config is a TransferConfig, from its first input to
/// its first output.
Specialization specializeTransfer(kernel::LaunchOp launch, const Target &target,
                                  StringRef entry);

/// A block for each tile of a batch of matrices.
kernel::GridAttr coverTiles(MLIRContext *context, ArrayRef<int64_t> shape,
                            ArrayRef<int64_t> tile);

/// The attributes of a launch that only some kernels have a use for.
enum class LaunchExtra : uint8_t {
  None,
  Epilogue,
  Body,
  ScalesOnly,
  EndsState
};

/// Checks that `launch` has the attribute `own` and none of the others. An
/// epilogue is optional even for a kernel that takes one.
LogicalResult verifyExtras(kernel::LaunchOp launch,
                           LaunchExtra own = LaunchExtra::None);

/// A kernel that spreads independent items over its grid, by `forEachItem`. Its
/// tile is just the number of threads in a block.
class ItemKernel : public DeviceKernel {
public:
  using DeviceKernel::DeviceKernel;

  static constexpr int64_t kThreads = 256;

  Tile chooseTile(kernel::LaunchOp, int64_t) const final { return {kThreads}; }
  /// By default, a thread for each element of the output.
  Geometry getGeometry(kernel::LaunchOp launch,
                       ArrayRef<int64_t> tile) const override;

protected:
  /// About `threads` for each element of `type`, whose dynamic extent is padded
  /// to `multiple`.
  static Geometry coverItems(Type type, double threads = 1,
                             int64_t multiple = 1);
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_SPECIALIZER_H
