//===- Passes.h - Passes on the kernel dialect ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_H
#define SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::sl::kernel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Dialect/Kernel/Transforms/Passes.h.inc"

} // namespace mlir::sl::kernel

#endif // SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_H
