//===- Passes.h - Passes on nn ----------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_H
#define SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_H

#include "scaleloom/Dialect/NN/IR/NNOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/Pass.h"

namespace mlir::nn {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Dialect/NN/Transforms/Passes.h.inc"

} // namespace mlir::nn

#endif // SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_H
