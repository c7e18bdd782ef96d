//===- LaunchBuilder.h - One launch of a GPU kernel -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_GPU_LAUNCHBUILDER_H
#define SCALELOOM_LIB_TARGET_GPU_LAUNCHBUILDER_H

#include "../Plan/PlanBuilder.h"

namespace mlir::sl {

namespace gpu = scaleloom::gpu;

/// Gathers a kernel's constants, buffers and grid, and then appends its
/// command.
class LaunchBuilder {
public:
  explicit LaunchBuilder(PlanBuilder &builder);

  /// Each passes the parts as the next buffers.
  gpu::MatrixConfig pass(Type type, ArrayRef<Extent> parts);
  gpu::MatrixConfig pass(Value value) {
    return pass(value.getType(), builder.read(value));
  }

  /// Gives the kernel `op`, or its epilogue, as `sl_element`.
  LogicalResult generate(Operation *op);

  /// A block for each tile of a batch of matrices.
  void coverTiles(ArrayRef<int64_t> shape, int rows, int columns);
  /// For a kernel whose blocks share items: about `threads` for each element of
  /// `shape`, whose dynamic extent is padded to `multiple`.
  void coverItems(ArrayRef<int64_t> shape, double threads = 1,
                  int64_t multiple = 1);

  /// `entry` is a function of kernels/.
  void append(StringLiteral entry);

  gpu::Config config = {};
  plan::LaunchT launch;

private:
  PlanBuilder &builder;
  SmallVector<Extent> buffers;
  OwningOpRef<ModuleOp> generated;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_GPU_LAUNCHBUILDER_H
