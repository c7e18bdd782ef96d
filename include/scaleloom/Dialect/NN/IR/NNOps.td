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
    with the `?`. Only `nn.attention`, `nn.causal_conv` and `nn.delta_rule` may look from
    one token to another.

    With `nn.batch` too, a call may have the tokens of several sequences, each of which
    gets the results that it would alone. `nn-page-cache` writes that attribute.
  }];
  let hasOperationAttrVerify = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kContextAttr = "nn.context";
    static constexpr ::llvm::StringLiteral kBatchAttr = "nn.batch";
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
  let summary = "Rotates pair `i` of each head by `position * frequencies[i]`";
  let description = [{
    The input is `[tokens, heads, size]`. With `n` frequencies, pair `i` is the elements
    `i` and `i + n`, as in transformers; if `interleaved`, it is `2i` and `2i + 1`,
    as in the GGUF files of Llama. Elements from `2n` on stay as they are.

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
    I32EnumAttrCase<"BF16", 2, "bf16">,
    I32EnumAttrCase<"FP8", 3, "fp8">,
    I32EnumAttrCase<"Int8", 4, "int8">]> {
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

    With `fp8` (E4M3) or `int8`, each key and each value of a head has one f32 scale: its
    largest magnitude over 448 or 127. A `key_scale` or `value_scale` takes that place for
    `fp8`, and elements beyond it saturate. An element that is not finite makes its whole
    head NaN.

    `sinks` has one more score for each query head. It is not scaled, takes its share of
    the softmax, and has no value.

    ```mlir
    %y = nn.attention %q, %k, %v scale 0.125 window 4096 cache f16
        : tensor<?x32x64xf32>, tensor<?x8x64xf32>
    ```
  }];
  let arguments = (ins NN_Heads:$queries, NN_Heads:$keys, NN_Heads:$values,
                       Optional<TensorRankOf<[F32], [1]>>:$sinks, F32Attr:$scale,
                       OptionalAttr<F32Attr>:$key_scale, OptionalAttr<F32Attr>:$value_scale,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$window,
                       DefaultValuedOptionalAttr<NN_CacheType, "CacheType::F32">:$cache);
  let results = (outs NN_Heads:$result);
  let assemblyFormat = [{
    $queries `,` $keys `,` $values (`sinks` `(` $sinks^ `:` type($sinks) `)`)?
    `scale` $scale (`window` $window^)?
    (`cache` custom<CacheType>($cache)^)? attr-dict `:` type($queries) `,` type($keys)
  }];
  // With no sinks.
  defvar heads = (ins "Value":$queries, "Value":$keys, "Value":$values);
  defvar window = (ins "IntegerAttr":$window, CArg<"CacheType", "CacheType::F32">:$cache);
  defvar forward = [{
    build($_builder, $_state, queries.getType(), queries, keys, values, Value(), scale,
          /*key_scale=*/nullptr, /*value_scale=*/nullptr, window);
    if (cache != CacheType::F32)
      $_state.getOrAddProperties<Properties>().cache =
          CacheTypeAttr::get($_builder.getContext(), cache);
  }];
  let builders = !listflatten(!foreach(scale, ["FloatAttr", "APFloat"], [
    OpBuilder<!con(heads, (ins scale:$scale), window), forward>,
    OpBuilder<!con((ins "Type":$result), heads, (ins scale:$scale), window), forward>]));
}

def NN_Rows : TensorRankOf<[F32], [2]>;

def NN_ChooseExpertsOp : NN_Op<"choose_experts", [AllShapesMatch<["ids", "weights"]>]> {
  let summary = "The best few experts for each token, and their weights";
  let description = [{
    An expert's score is the softmax of a token's logits, or with `sigmoid` that of its own.
    Experts rank by their score plus any `bias`, and among equals the first wins. With
    `groups`, only those in the best `top_groups` of that many equal runs take part; a run
    ranks by the sum of its best two.

    The weights are the chosen scores, divided by their sum if `normalize` is set, times
    `scale`. The ids are distinct and valid even if a logit is NaN, which ranks last.

    ```mlir
    %ids, %weights = nn.choose_experts %logits {normalize}
        : tensor<?x32xf32> -> tensor<?x4xi32>, tensor<?x4xf32>
    ```
  }];
  let arguments = (ins NN_Rows:$logits, Optional<TensorRankOf<[F32], [1]>>:$bias,
                       UnitAttr:$sigmoid, UnitAttr:$normalize,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$groups,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntPositive]>>:$top_groups,
                       OptionalAttr<F32Attr>:$scale);
  let results = (outs TensorRankOf<[I32], [2]>:$ids, NN_Rows:$weights);
  let assemblyFormat = [{
    $logits (`bias` `(` $bias^ `:` type($bias) `)`)? attr-dict `:` type($logits) `->`
    type($ids) `,` type($weights)
  }];
  let extraClassDeclaration = [{
    /// A warp keeps a token's scores in its registers.
    static constexpr int64_t kMaxExperts = 1024, kMaxSlots = 32, kMaxGroups = 32;
  }];
}

def NN_CausalConvOp : NN_Op<"causal_conv", [AllTypesMatch<["input", "result"]>]> {
  let summary = "SiLU of a short convolution of each channel along the sequence";
  let description = [{
    The input is `[tokens, channels]`, and the weight `[channels, taps]`. The last tap meets
    the token itself, and zeros precede the sequence. The op keeps the latest tokens as state.

    ```mlir
    %y = nn.causal_conv %x, %weight : tensor<?x256xf32>, tensor<256x4xf32>
    ```
  }];
  let arguments = (ins NN_Rows:$input, NN_Rows:$weight);
  let results = (outs NN_Rows:$result);
  let assemblyFormat = "$input `,` $weight attr-dict `:` type($input) `,` type($weight)";
  let extraClassDeclaration = [{
    static constexpr int64_t kMaxTaps = 16;
  }];
}

def NN_DeltaRuleOp : NN_Op<"delta_rule", [AllTypesMatch<["decay", "rate"]>]> {
  let summary = "The gated delta rule: linear attention with a state of fixed size";
  let description = [{
    A row of the input has `key_heads` queries, as many keys, and then the result's values.
    Neighbouring value heads share a key head; if `tiled`, they take the key heads in turn.
    Each query and key is divided by `sqrt(sum(x * x) + 1e-6)`. A value head keeps a matrix
    `S`, at first zero, and each token does:

    ```
    S = S * exp(decay)
    S = S + outer(key, rate * (value - key @ S))
    result = query @ S / sqrt(key size)
    ```

    ```mlir
    %y = nn.delta_rule %qkv, %decay, %rate {key_heads = 2}
        : tensor<?x256xf32>, tensor<?x4xf32> -> tensor<?x4x32xf32>
    ```
  }];
  let arguments = (ins NN_Rows:$input, NN_Rows:$decay, NN_Rows:$rate,
                       ConfinedAttr<I64Attr, [IntPositive]>:$key_heads, UnitAttr:$tiled);
  let results = (outs NN_Heads:$result);
  let assemblyFormat = [{
    $input `,` $decay `,` $rate attr-dict `:` type($input) `,` type($decay) `->` type($result)
  }];
  let extraClassDeclaration = [{
    static constexpr int64_t kMaxHeadSize = 512;

    int64_t getKeySize();
  }];
}

#endif // SCALELOOM_DIALECT_NN_IR_NNOPS_TD
