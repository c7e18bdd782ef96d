//===- Kernels.h - The catalogue that routing picks from --------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_KERNELS_H
#define SCALELOOM_TARGET_KERNELS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Layout/DotKernel.h"
#include "scaleloom/Target/Target.h"

namespace mlir::sl {

/// How a kernel wants its scaled operands stored.
enum class OperandStorage : uint8_t {
  /// The right one in panels, and the left one in any layout.
  Panels,
  RowMajor,
  /// In the 128x4 layout, with zero padding.
  Swizzled,
  /// Any layout, with any padding.
  Either,
  /// In the layout that the kernel names, with zero padding.
  Stated,
  /// The right one in fragments, and the left one in any layout.
  Fragments,
};

/// Tells our own GPU dot kernels apart, for code that treats one specially.
enum class GpuKernel : uint8_t {
  SmallM,
  Tcgen05,
  WarpMma,
  DecodedMma,
  Dot4,
  Dot2,
  Fma,
  Naive,
  SmallMMma,
  FragmentMma,
};

/// A dot kernel as routing sees it: which dots it takes, how it wants their
/// operands stored, and how it ranks. A DeviceKernel describes its launches.
struct Kernel {
  using Check = std::optional<std::string> (*)(DotOp, const Target &);

  /// Whether `target` has one of `features`, or the kernel needs none.
  bool runsOn(const Target &target) const;
  /// Why it cannot compute `dot`, whatever the layouts of the operands; or
  /// nothing if it can.
  std::optional<std::string> findObstacle(DotOp dot,
                                          const Target &target) const;
  /// Nothing if the operands of `dot` are stored as it wants them, and
  /// otherwise a description of what it wants.
  std::optional<std::string> findLayoutFault(DotOp dot) const;
  /// `type` with the scale layout and zero padding that the kernel wants. Only
  /// for a kernel that wants one particular layout.
  ScaledType getWantedType(ScaledType type) const;
  /// Reports any obstacle or layout fault as an error at `step`, which computes
  /// `dot`.
  LogicalResult verifyTakes(Operation *step, DotOp dot,
                            const Target &target) const;

  /// What a step of the kernel dialect calls it.
  StringRef getStepName() const { return launch.empty() ? name : launch; }
  /// A user may ask for a kernel by either name.
  bool isCalled(StringRef some) const {
    return some == name || some == getStepName();
  }

  /// Kernels for different chips may share one name, and so form a family.
  StringLiteral name;
  StringLiteral backend;
  /// The chip must have one of these, if there are any.
  ArrayRef<StringRef> features;
  OperandStorage storage;
  Check check;
  /// For the CPU's kernels only.
  std::optional<scaleloom::DotKernel> id = std::nullopt;
  /// For our own GPU kernels only.
  std::optional<GpuKernel> gpuId = std::nullopt;
  /// Why it is a poor choice for a dot. Routing then picks it only if every
  /// other kernel that can take the dot has a drawback too.
  Check findDrawback = nullptr;
  /// For `OperandStorage::Stated`: a name, or digits.
  StringRef layout = {};
  /// Among our back ends, routing tries the kernels of lower rank first.
  int rank = 0;
  /// The DeviceKernel that it becomes, if there is one.
  StringRef launch = {};
  /// If not 0, it is the best kernel for up to this many rows, and a dot whose
  /// rows are dynamic may dispatch to it.
  int64_t maxRows = 0;
  /// Whether it also runs ragged dots. Its checks then see a dense dot that
  /// stands for one group.
  bool takesGroups = false;
};

/// The kernels of the target's back ends, best first. The last one takes any
/// plain operands.
SmallVector<const Kernel *> getKernels(const Target &target);

/// The best of `kernels` for `dot`, or null if none can take it.
const Kernel *chooseKernel(ArrayRef<const Kernel *> kernels, DotOp dot,
                           const Target &target);

/// The kernel that `dot` is routed to, or null. Within a family, it is the
/// first that can take the dot and that any `sl.kernel` allows; one that reads
/// the operands as they are stored is preferred.
const Kernel *lookupKernel(DotOp dot, const Target &target);
/// The kernel with that `getStepName`, or null if the target has none.
const Kernel *lookupKernel(StringRef stepName, const Target &target);

/// The first kernel with `maxRows` that can take `dot` and reads its operands
/// as they are stored, or null.
const Kernel *findFewRowsKernel(DotOp dot, const Target &target);

/// The best of our kernels that needs no library, and that reads the operands
/// of `dot` as they are stored. Null if there is none.
const Kernel *findBackupKernel(DotOp dot, const Target &target);

/// Whether a kernel of the chip wants its weights in panels. False if the
/// context knows no such chip, which routing reports.
bool packsPanels(StringRef chip, MLIRContext *context);

/// The name under which the last resort is asked for and reported.
inline constexpr StringLiteral kFallbackKernel = "dequantize_then_dot";

/// The fragments that a kernel reads the right operand of `dot` in.
scaleloom::MmaType chooseFragments(DotOp dot);

/// Whether either operand has scales, or codes of at most 8 bits.
bool hasQuantizedOperand(DotOp dot);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_KERNELS_H
