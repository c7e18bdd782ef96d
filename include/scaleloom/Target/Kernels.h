//===- Kernels.h - The catalogue of dot kernels ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_TARGET_KERNELS_H
#define SCALELOOM_TARGET_KERNELS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Layout/DotKernel.h"

namespace mlir::sl {

struct Kernel {
  StringLiteral name;
  StringLiteral backend;
  scaleloom::DotKernel id;

  /// Why it cannot compute `dot`, or nothing if it can.
  std::optional<std::string> findObstacle(DotOp dot) const;
};

/// Best first. The last one takes any plain operands.
ArrayRef<Kernel> getKernels();
const Kernel *lookupKernel(StringRef name);

/// The name under which the last resort is asked for and reported.
inline constexpr StringLiteral kFallbackKernel = "dequantize_then_dot";

/// Whether either operand has scales, or codes of at most 8 bits.
bool hasQuantizedOperand(DotOp dot);

} // namespace mlir::sl

#endif // SCALELOOM_TARGET_KERNELS_H
