//===- Passes.td - Passes on nn ----------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD
#define SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def Decompose : Pass<"nn-decompose", "func::FuncOp"> {
  let summary = "Write RMSNorm and RoPE in linalg, so that they fuse";
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "tensor::TensorDialect"];
}

#endif // SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD
