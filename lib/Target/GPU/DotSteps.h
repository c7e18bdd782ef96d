//===- DotSteps.h - The commands of a dot on a GPU --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_TARGET_GPU_DOTSTEPS_H
#define SCALELOOM_LIB_TARGET_GPU_DOTSTEPS_H

#include "../Plan/PlanBuilder.h"

namespace mlir::sl {

/// cuDNN can swizzle row-major scales itself, in its workspace. That is the
/// same one pass, unless another dot could have shared it.
bool isLeftToCudnn(RelayoutOp op, const Target &target);

/// If `codes` is a transpose that only a dot uses, and its kernel reads either
/// way round, the tensor that is transposed. Otherwise null.
Value getTransposedSource(Value codes, const Target &target);

LogicalResult emitDeviceDot(PlanBuilder &builder, DotOp dot);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_TARGET_GPU_DOTSTEPS_H
