//===- DeviceKernel.h - A kernel that `kernel.launch` names -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_DEVICEKERNEL_H
#define SCALELOOM_TARGET_DEVICEKERNEL_H

#include "scaleloom/Dialect/Kernel/Utils/Loops.h"
#include "scaleloom/Target/Target.h"

namespace mlir::sl {

/// How a launch is made, given its tile.
struct Geometry {
  kernel::GridAttr grid;
  int64_t threads, sharedBytes;
};

/// A dot whose K is split, so that more blocks have work.
struct KSplit {
  int64_t count;
  /// What each part's sums are.
  Type partialSum;
  /// The kernel that takes the factors, the partial sums and the epilogue's
  /// operands, and gives the result.
  StringRef finisher;
};

/// What the code of one launch is made from. Its buffers are the parts of the
/// launch's inputs, and then those of its outputs.
struct Specialization {
  /// A batch of matrices of bytes that TMA reads.
  struct TensorMap {
    int buffer;
    SmallVector<int64_t> shape;
  };

  /// `void entry(const LaunchArguments &)` is a function of `bitcode`.
  StringRef entry, bitcode;
  /// The bytes of each constant that `bitcode` only declares, by its symbol.
  SmallVector<std::pair<std::string, std::string>> constants = {};
  /// What its `sl_element` computes, if it calls one.
  std::optional<kernel::ElementFunction> element = std::nullopt;
  SmallVector<TensorMap> tensorMaps = {};
  /// What a fault that it reports means. "{}" stands for the culprit.
  std::string fault = {};
};

/// One GPU kernel: its rules, its tiles and its configuration.
class DeviceKernel {
public:
  using Tile = SmallVector<int64_t, 2>;

  explicit DeviceKernel(StringLiteral name) : name(name) {}
  virtual ~DeviceKernel();

  StringLiteral getName() const { return name; }

  /// Checks the operands and the config. The rest get only launches that pass.
  virtual LogicalResult verify(kernel::LaunchOp launch,
                               const Target &target) const = 0;

  /// The best tile, for calls whose dynamic extent is at most `maxExtent`.
  virtual Tile chooseTile(kernel::LaunchOp launch, int64_t maxExtent) const = 0;
  /// Which tiles it takes, if `tile` is not one of them. By default it takes
  /// only the one that it chooses.
  virtual std::optional<std::string>
  findTileFault(kernel::LaunchOp launch, ArrayRef<int64_t> tile) const;
  virtual Geometry getGeometry(kernel::LaunchOp launch,
                               ArrayRef<int64_t> tile) const = 0;

  /// For a launch with a tile. A kernel that can split K reads the count as
  /// `splits` in its config, and if that is above 1 has no epilogue and gives
  /// `[splits, ...]` partial sums.
  virtual std::optional<KSplit> chooseSplit(kernel::LaunchOp launch,
                                            int64_t maxExtent) const {
    return std::nullopt;
  }

  /// For a launch with a tile and a geometry.
  virtual Specialization specialize(kernel::LaunchOp launch,
                                    const Target &target) const = 0;

private:
  StringLiteral name;
};

/// Null if the target's back ends have none of that name.
const DeviceKernel *lookupDeviceKernel(kernel::LaunchOp launch,
                                       const Target &target);

/// Checks the kernel's own rules, and that the chip can hold its tile.
LogicalResult verifyLaunch(kernel::LaunchOp launch, const Target &target);

/// Gives a verified launch whichever of its tile, grid, threads and shared
/// memory it lacks.
void completeGeometry(kernel::LaunchOp launch, const Target &target);

/// The largest dynamic extent of a call in which `op` runs, in kernel IR.
int64_t getMaxExtent(Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_DEVICEKERNEL_H
