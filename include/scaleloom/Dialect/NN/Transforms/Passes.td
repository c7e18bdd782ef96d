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
    It sets the `cache` of every `nn.attention`. Any type but f32 changes the results.
  }];
  let options = [
    Option<"type", "type", "std::string", "",
           "f32, f16, bf16, fp8 or int8; with none, nothing changes">
  ];
}

def PageCache : Pass<"nn-page-cache", "func::FuncOp"> {
  let summary = "Let several sequences share a language model's passes and its cache";
  let description = [{
    It gives the function `nn.batch`, which lists pools of pages of 16 tokens:

    ```mlir
    nn.batch = {pages = array<i64: 4096, 192>, sequences = 16, vocabulary = 32000,
                windows = array<i64: 0, 128>}
    ```

    The pool with the window 0 keeps whole sequences, and has `cache-tokens`. Attentions
    with a sliding window get a pool that holds only each sequence's window and the tokens
    of one run, if that is smaller. The function must take `tensor<?xi32>` tokens that index
    a table, give one result, and have its `?` first in every type.
  }];
  let options = [
    Option<"maxSequences", "max-sequences", "int64_t", "0",
           "With 0, and no cache-tokens, nothing changes">,
    Option<"cacheTokens", "cache-tokens", "int64_t", "0",
           "For all sequences, and at least one context; by default a context for each">
  ];
}

def Decompose : Pass<"nn-decompose", "func::FuncOp"> {
  let summary = "Write RMSNorm and RoPE in linalg, so that they fuse";
  let description = [{
    For a GPU it keeps the norms and the RoPE that only an attention's queries and keys
    go through, since attention's own launch does them.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The chip; with none, no op is kept">
  ];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "tensor::TensorDialect"];
}

#endif // SCALELOOM_DIALECT_NN_TRANSFORMS_PASSES_TD
