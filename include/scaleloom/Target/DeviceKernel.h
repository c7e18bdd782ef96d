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

/// One way to run a launch.
struct Variant {
  SmallVector<int64_t, 2> tile;
  /// The blocks that share each tile's K. If there are several, the launch has
  /// that number as `splits` in its config, and their partial sums as a second
  /// output. The last block to finish adds those in order.
  int64_t splits;
  /// What the kernel's cost model expects.
  double microseconds;
};

/// What the code of one launch is made from. Its buffers are the parts of the
/// launch's inputs, and then those of its outputs.
struct Specialization {
  /// A batch of matrices of bytes that TMA reads.
  struct TensorMap {
    int buffer;
    SmallVector<int64_t> shape;
    /// A box is 128 bytes of this many rows.
    int boxRows = 128;
    /// If 4 or 6, `shape` counts codes of that many bits, and each 16 of them
    /// are padded to 16 bytes in a box.
    int codeBits = 8;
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
  /// Outlined functions of scalars, by the symbol that `bitcode` calls. Each
  /// scalar is passed as 32 bits.
  SmallVector<std::pair<StringRef, Operation *>> scalarFunctions = {};
  /// Whether it calls `arriveLast`.
  bool counts = false;
  /// On NVIDIA, a kernel may start before the earlier ones end. It first waits
  /// for them, unless it calls `waitForEarlierLaunches` itself.
  bool waitsItself = false;
  /// The blocks of a cluster. It divides the grid.
  int cluster = 1;
  /// On NVIDIA, the blocks whose registers must fit a multiprocessor together.
  int residentBlocks = 1;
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

  /// Whether its first input may be a `kernel.prologue`.
  virtual bool readsPrologue() const { return false; }

  /// For a kernel with a cost model: the variants that fit the chip, best
  /// first, for calls whose dynamic extent is `maxExtent`. If the launch has
  /// a tile or `splits`, variants with those are among them.
  virtual SmallVector<Variant> getVariants(kernel::LaunchOp launch,
                                           const Target &target,
                                           int64_t maxExtent) const {
    return {};
  }
  /// If a dot's rows are dynamic, the calls with up to each of these numbers of
  /// rows get their own variant.
  virtual ArrayRef<int64_t> getRowSteps() const { return {}; }

  /// For a kernel with no variants: the best tile, for calls whose dynamic
  /// extent is at most `maxExtent`.
  virtual Tile chooseTile(kernel::LaunchOp launch, int64_t maxExtent) const {
    return {};
  }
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

/// The best variant of a verified launch that agrees with its tile and its
/// `splits`, if it has those. Nothing if there is none.
std::optional<Variant> chooseVariant(kernel::LaunchOp launch,
                                     const Target &target);

/// The second output of a dot with a tile whose K is split within the launch:
/// `[tiles, splits, tile rows, tile columns]`, for the largest call.
RankedTensorType getPartialSumsType(kernel::LaunchOp launch, int64_t splits);

/// The range of the dynamic extent, in the calls in which `op` runs.
int64_t getMinExtent(Operation *op);
int64_t getMaxExtent(Operation *op);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_DEVICEKERNEL_H
