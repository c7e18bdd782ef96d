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

/// The grid, the threads of a block and its shared memory, for a given tile.
struct Geometry {
  kernel::GridAttr grid;
  int64_t threads, sharedBytes;
};

/// A split of K across two launches, so that more blocks have work. The first
/// writes partial sums, and the second adds them.
struct KSplit {
  int64_t count;
  /// The element type of the partial sums.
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

/// All that code generation needs to specialize a kernel's bitcode for one
/// launch. Buffers are numbered through the parts (codes, then scales) of the
/// launch's inputs, and then through those of its outputs.
struct Specialization {
  /// A batch of matrices of bytes that TMA reads.
  struct TensorMap {
    int buffer;
    SmallVector<int64_t> shape;
    /// The rows of a box, which is the tile that one TMA copy moves. A box has
    /// 128 bytes of each row.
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
  /// The message for a fault that the kernel reports at run time. "{}" stands
  /// for the value that it passes to `reportFault`.
  std::string fault = {};
  /// Outlined functions of scalars, by the symbol that `bitcode` calls. Each
  /// scalar is passed as 32 bits.
  SmallVector<std::pair<StringRef, Operation *>> scalarFunctions = {};
  /// Whether the kernel calls `arriveLast`, and so needs counters.
  bool counts = false;
  /// On NVIDIA, a kernel may start before the earlier ones end. If this is
  /// false, its entry point waits for them first. If true, the kernel calls
  /// `waitForEarlierLaunches` itself.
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

  /// Checks the operands and the config. The other methods are called only on
  /// launches that have passed.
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
  /// Thresholds for a dot whose number of rows is dynamic. The calls with up to
  /// each of these numbers of rows get their own variant.
  virtual ArrayRef<int64_t> getRowSteps() const { return {}; }

  /// For a kernel with no variants: the best tile, for calls whose dynamic
  /// extent is at most `maxExtent`.
  virtual Tile chooseTile(kernel::LaunchOp launch, int64_t maxExtent) const {
    return {};
  }
  /// Nothing if the kernel supports `tile`, and otherwise a description of the
  /// tiles that it does support. By default that is only the one from
  /// `chooseTile`.
  virtual std::optional<std::string>
  findTileFault(kernel::LaunchOp launch, ArrayRef<int64_t> tile) const;
  virtual Geometry getGeometry(kernel::LaunchOp launch,
                               ArrayRef<int64_t> tile) const = 0;

  /// How to split the K of a launch that has its tile, if that is worthwhile.
  /// The kernel reads the count as `splits` in its config. If the count is
  /// above 1, the launch has no epilogue and gives `[splits, ...]` partial
  /// sums.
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

/// The kernel that `launch` names, or null if the target's back ends have none
/// of that name.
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
