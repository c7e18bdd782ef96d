//===- Passes.td - Passes on nn ----------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD
#define SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def SetCacheType : Pass<"nn-set-cache-type", "func::FuncOp"> {
  let summary = "Give each attention's KV cache a type";
  let description = [{
    It sets the `cache` of every `nn.attention`. A 16-bit type changes the results, and
    halves the bytes that a GPU keeps and reads.
  }];
  let options = [
    Option<"type", "type", "std::string", "", "f32, f16 or bf16; with none, nothing changes">
  ];
}

def Decompose : Pass<"nn-decompose", "func::FuncOp"> {
  let summary = "Write RMSNorm and RoPE in linalg, so that they fuse";
  let description = [{
    For a GPU it keeps the norms and the RoPE that only an attention's queries and keys
    go through, since attention's own launch does them. For a CPU, whose cache holds f32,
    it also writes out the rounding that a 16-bit `cache` stands for.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The chip; with none, no op is kept">
  ];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "tensor::TensorDialect"];
}

#endif // SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD
