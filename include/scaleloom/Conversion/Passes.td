//===- Passes.td - Conversions into the sl dialect ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_CONVERSION_PASSES_TD
#define SCALELOOM_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertStableHLOToSL : Pass<"convert-stablehlo-to-sl", "ModuleOp"> {
  let summary = "Translate StableHLO to sl, linalg and tensor ops";
  let description = [{
    Inlines calls and composites, then translates op by op, with no change of
    meaning. It goes by op and attribute names and checks every operand itself,
    so it needs no particular definition of the StableHLO dialect.
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "sl::SLDialect",
                           "tensor::TensorDialect"];
}

#endif // SCALELOOM_CONVERSION_PASSES_TD
