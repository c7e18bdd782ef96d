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

/// One kernel, in which each of some launches has its own range of blocks, of
/// buffers and of counters.
struct JointLaunch {
  struct Member {
    Specialization code;
    /// For each `rowsPerBlock` of the dynamic extent, if there is one.
    int64_t blocks;
    int64_t firstBuffer, firstCounter;
  };

  /// `launches` have their grids. If there are several, the error says why they
  /// cannot run as one.
  static llvm::Expected<JointLaunch> get(ArrayRef<LaunchOp> launches,
                                         const Target &target);

  SmallVector<Member, 1> members;
  Geometry geometry;
  /// 0 if the grid is static, or there is one member.
  int64_t rowsPerBlock = 0;
};

} // namespace mlir::sl::kernel

#endif // SCALELOOM_TARGET_JOINTLAUNCH_H
