//===- JointLaunch.h - Launches that run as one -----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_JOINTLAUNCH_H
#define SCALELOOM_TARGET_JOINTLAUNCH_H

#include "scaleloom/Target/DeviceKernel.h"

#include "llvm/Support/Error.h"

namespace mlir::sl::kernel {

/// Several launches that are merged into one kernel. Each member has its own
/// range of blocks, of buffers and of counters.
struct JointLaunch {
  struct Member {
    Specialization code;
    /// Its number of blocks; with a dynamic extent, for each `rowsPerBlock`
    /// rows.
    int64_t blocks;
    int64_t firstBuffer, firstCounter;
  };

  /// Each of `launches` must already have its grid. If several cannot run as
  /// one, the error says why.
  static llvm::Expected<JointLaunch> get(ArrayRef<LaunchOp> launches,
                                         const Target &target);

  SmallVector<Member, 1> members;
  Geometry geometry;
  /// 0 if the grid is static, or there is one member.
  int64_t rowsPerBlock = 0;
};

} // namespace mlir::sl::kernel

#endif // SCALELOOM_TARGET_JOINTLAUNCH_H
