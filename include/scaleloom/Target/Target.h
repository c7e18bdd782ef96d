//===- Target.h - The table of chips ----------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_TARGET_H
#define SCALELOOM_TARGET_TARGET_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"
#include "llvm/Support/Error.h"

namespace mlir::sl {

/// Plans store these numbers: append, never renumber.
enum class DeviceKind : uint8_t { Cpu, Cuda, Hip };

/// What kernels ask of a GPU. A later chip need not have an earlier one's.
namespace feature {
inline constexpr StringLiteral kMma16 = "f16-bf16-mma";
/// Datacenter Blackwell: block-scaled MMA from tensor memory.
inline constexpr StringLiteral kTcgen05 = "tcgen05";
/// Consumer Blackwell: block-scaled MMA from a warp's registers.
inline constexpr StringLiteral kBlockScaledWarpMma = "block-scaled-mma.sync";
inline constexpr StringLiteral kDot4 = "v_dot4_i32_i8";
} // namespace feature

/// As cuDNN numbers itself: 9.13.1 is 91301.
inline constexpr int kDefaultCudnnVersion = 91900;

struct Target {
  bool has(StringRef name) const { return llvm::is_contained(features, name); }

  /// The back ends that its dots may use.
  ArrayRef<StringLiteral> getBackends() const;

  /// The processor that runs a plan's generated host code. A GPU plan has some,
  /// for its work at load.
  const Target &getHost() const;

  StringLiteral name;
  DeviceKind device;
  StringLiteral triple;
  /// A CPU's are in LLVM's spelling, and settle only the generated code: the
  /// runtime picks its dot kernels when it loads a plan.
  ArrayRef<StringLiteral> features;
  /// 121 for sm_121a. It only tells the runtime which GPU to expect.
  int computeCapability = 0;
  /// The oldest cuDNN that the plan must run with.
  int cudnnVersion = kDefaultCudnnVersion;
};

/// `host` is the best CPU target that this machine can run, and `sm_121` is
/// `sm_121a`. `backend` and `cudnnVersion`, as in "9.13", may be empty.
llvm::Expected<Target> lookupTarget(StringRef name, StringRef backend,
                                    StringRef cudnnVersion = {});

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_TARGET_H
