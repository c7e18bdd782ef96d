//===- Passes.h - Passes on the plan dialect --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_H
#define SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir::sl::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Dialect/Plan/Transforms/Passes.h.inc"

} // namespace mlir::sl::plan

#endif // SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_H
