//===- Target.h - The table of chips ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_TARGET_H
#define SCALELOOM_TARGET_TARGET_H

#include "scaleloom/Layout/Chip.h"

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace mlir::sl {

struct Kernel;

using scaleloom::DeviceKind;
namespace feature = scaleloom::feature;

/// As cuDNN numbers itself: 9.13.1 is 91301.
inline constexpr int kDefaultCudnnVersion = 91900;

/// A chip, with the versions of its libraries.
struct Target {
  explicit Target(const scaleloom::Chip &chip);

  bool has(StringRef feature) const {
    return llvm::is_contained(features, feature);
  }

  bool hasBlockScaledMma() const {
    return has(feature::kTcgen05) || has(feature::kBlockScaledWarpMma);
  }

  /// The back ends that its dots may use.
  ArrayRef<StringLiteral> getBackends() const { return backends; }

  /// The processor that runs a plan's generated host code. A GPU plan has some,
  /// for its work at load.
  Target getHost() const;

  StringRef name, triple;
  DeviceKind device;
  SmallVector<StringRef> features;
  int computeCapability, ptxVersion;
  /// The oldest cuDNN that the plan must run with.
  int cudnnVersion = kDefaultCudnnVersion;
  /// The ptxas that adds a cubin to the plan: a path, "none", or empty to look
  /// for one.
  std::string ptxas;
  SmallVector<StringLiteral> backends;
  /// The kernels that a host has added to the Catalogue, and that run on this
  /// chip.
  SmallVector<const Kernel *> addedKernels;
  /// The most shared memory that one block of a GPU may have. 0 if the chip
  /// does not say.
  int sharedBytes;
  /// As in Chip.
  int multiprocessors, cacheBytes, bytesPerMicrosecond;
};

/// Finds a chip by its name. `host` means the best CPU target that this machine
/// can run, and `sm_121` means `sm_121a`. `backend` and `cudnnVersion` (as in
/// "9.13") may be empty. If `context` is given, the chips and kernels of its
/// Catalogue are included.
llvm::Expected<Target> lookupTarget(StringRef name, StringRef backend,
                                    StringRef cudnnVersion = {},
                                    MLIRContext *context = nullptr);

/// Whether it is one of ours, and not a host's.
bool isOwnBackend(StringRef backend);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_TARGET_H
