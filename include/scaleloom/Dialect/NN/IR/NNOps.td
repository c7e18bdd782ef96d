//===- NNOps.td - The nn dialect ---------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_NN_IR_NNOPS_TD
#define SCALELOOM_DIALECT_NN_IR_NNOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::mlir::nn";
  let summary = "What a language model needs between its dots";
  let description = [{
    A function with the attribute `nn.context = 4096` works on a sequence of at
    most that many tokens, and its `?` counts them. Its meaning is that of one call
    on the whole sequence. The runtime may take the sequence in pieces of up to
    `sl.max_m` tokens, over any number of calls: so every input and result starts
    with the `?`, and only `nn.attention` may look from one token to another.
  }];
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kContextAttr = "nn.context";
  }];
}

class NN_Op<string mnemonic, list<Trait> traits = []>
    : Op<NN_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let hasVerifier = 1;
}

def NN_Heads : TensorRankOf<[F32], [3]>;

def NN_PositionsOp : NN_Op<"positions", [AllShapesMatch<["tokens", "result"]>]> {
  let summary = "Where each token stands in the sequence, from 0";
  let description = [{
    ```mlir
    %positions = nn.positions %tokens : tensor<?xi32> -> tensor<?xi32>
    ```
  }];
  let arguments = (ins TensorRankOf<[AnyType], [1]>:$tokens);
  let results = (outs TensorRankOf<[I32], [1]>:$result);
  let assemblyFormat = "$tokens attr-dict `:` type($tokens) `->` type($result)";
}

def NN_RMSNormOp : NN_Op<"rms_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "`x * rsqrt(mean(x * x) + epsilon) * weight`, over the last axis";
  let description = [{
    ```mlir
    %y = nn.rms_norm %x, %weight epsilon 1.0e-5 : tensor<?x64xf32>, tensor<64xf32>
    ```
  }];
  let arguments = (ins Non0RankedTensorOf<[F32]>:$input,
                       TensorRankOf<[F32], [1]>:$weight, F32Attr:$epsilon);
  let results = (outs Non0RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $input `,` $weight `epsilon` $epsilon attr-dict `:` type($input) `,` type($weight)
  }];
}

def NN_RopeOp : NN_Op<"rope", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Turns pair `i` of each head by `position * frequencies[i]`";
  let description = [{
    The input is `[tokens, heads, size]`. Pair `i` is the elements `i` and
    `i + size / 2`, as in transformers; if `interleaved`, it is `2i` and `2i + 1`,
    as in the GGUF files of Llama.

    ```mlir
    %y = nn.rope %x, %positions, %frequencies
        : tensor<?x8x64xf32>, tensor<?xi32>, tensor<32xf32>
    ```
  }];
  let arguments = (ins NN_Heads:$input, TensorRankOf<[I32], [1]>:$positions,
                       TensorRankOf<[F32], [1]>:$frequencies, UnitAttr:$interleaved);
  let results = (outs NN_Heads:$result);
  let assemblyFormat = [{
    $input `,` $positions `,` $frequencies (`interleaved` $interleaved^)? attr-dict
    `:` type($input) `,` type($positions) `,` type($frequencies)
  }];
}

def NN_CacheType : I32EnumAttr<"CacheType", "what a KV cache holds", [
    I32EnumAttrCase<"F32", 0, "f32">,
    I32EnumAttrCase<"F16", 1, "f16">,
    I32EnumAttrCase<"BF16", 2, "bf16">]> {
  let cppNamespace = "::mlir::nn";
}

def NN_AttentionOp : NN_Op<"attention", [AllTypesMatch<["queries", "result"]>,
                                         AllTypesMatch<["keys", "values"]>]> {
  let summary = "Grouped causal attention, with a KV cache of its own";
  let description = [{
    Each operand is `[tokens, heads, size]`, and neighbouring query heads share a
    key head. A token sees itself and the earlier ones; with a `window`, that many
    in all. The keys and values of earlier calls are in the op's cache.

    With a 16-bit `cache`, every key and value is first rounded to that type, to the
    nearest and ties to even. Tensor cores may then take the queries and the softmax's
    weights rounded to it too. With `f32`, the default, nothing is narrowed.

    ```mlir
    %y = nn.attention %q, %k, %v scale 0.125 window 4096 cache f16
        : tensor<?x32x64xf32>, tensor<?x8x64xf32>
    ```
  }];
  let arguments = (ins NN_Heads:$queries, NN_Heads:$keys, NN_Heads:$values,
                       F32Attr:$scale,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
                       DefaultValuedOptionalAttr<NN_CacheType, "CacheType::F32">:$cache);
  let results = (outs NN_Heads:$result);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values `scale` $scale (`window` $window^)?
    (`cache` custom<CacheType>($cache)^)? attr-dict `:` type($queries) `,` type($keys)
  }];
  let extraClassDeclaration = [{
    FloatType getCacheElementType();
  }];
}

#endif // SCALELOOM_DIALECT_NN_IR_NNOPS_TD
