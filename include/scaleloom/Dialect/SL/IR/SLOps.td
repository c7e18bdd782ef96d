//===- SLOps.td - Ops on block-scaled tensors -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLOPS_TD
#define SCALELOOM_DIALECT_SL_IR_SLOPS_TD

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "scaleloom/Dialect/SL/IR/SLTypes.td"

class SL_Op<string mnemonic, list<Trait> traits = []>
    : Op<SL_Dialect, mnemonic, traits>;

def SL_FloatTensor : RankedTensorOf<[F16, BF16, F32]>;
def SL_DotOperand : AnyTypeOf<[SL_ScaledType, AnyRankedTensor]>;

def SL_ParameterOp : SL_Op<"parameter", [Pure]> {
  let summary = "A weight of the module's checkpoint, by its logical name";
  let description = [{
    The type must have the weight's format and shape. It may state any layout: loading
    converts the weight to it. `stored` records the layout in the file.

    ```mlir
    %w = sl.parameter "model.layers.0.mlp.down_proj.weight"
        : !sl.scaled<896x4864, #nvfp4, scales = #sl.layout<row_major>>
    ```
  }];
  let arguments = (ins StrAttr:$name, OptionalAttr<StrAttr>:$stored);
  let results = (outs AnyTypeOf<[SL_ScaledType, AnyStaticShapeTensor]>:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def SL_AssembleOp : SL_Op<"assemble", [Pure]> {
  let summary = "Reads codes and scales as one scaled value";
  let description = [{
    Takes the codes and then one tensor for each scale level, and moves no
    data. Scales have the shape `[batch.., rows, blocks]`, padded as their
    layout demands; the padding may hold anything, unless the type says that it is zero.
    A global scale has rank 0.

    ```mlir
    %w = sl.assemble %codes, %scales
        : tensor<130x96xf4E2M1FN>, tensor<256x4xf8E8M0FNU>
        -> !sl.scaled<130x96, #mxfp4, scales = #sl.layout<swizzled_128x4>>
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$parts);
  let results = (outs SL_ScaledType:$result);
  let assemblyFormat = [{
    $parts attr-dict `:` type($parts) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def SL_DisassembleOp : SL_Op<"disassemble", [Pure]> {
  let summary = "Gives the codes and scales of a scaled value";
  let description = [{
    The inverse of `sl.assemble`: the tensors are as they are stored.

    ```mlir
    %codes, %scales = sl.disassemble %x
        : !sl.scaled<4x64, #mxfp8, scales = #sl.layout<row_major>>
        -> tensor<4x64xf8E4M3FN>, tensor<4x2xf8E8M0FNU>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input);
  let results = (outs Variadic<AnyRankedTensor>:$parts);
  let builders = [OpBuilder<(ins "Value":$input), [{
    $_state.addOperands(input);
    llvm::append_range($_state.types,
                       cast<ScaledType>(input.getType()).getPartTypes());
  }]>];
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($parts)
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def SL_QuantizeOp : SL_Op<"quantize", [Pure]> {
  let summary = "Picks scales and codes for a float tensor";
  let description = [{
    `rule` says how each block's scale is chosen. A format's global scale is
    `global` if that is given, and is otherwise chosen from the whole input.
    Padding is written as zero bytes.

    ```mlir
    %x = sl.quantize %h global %g rule = nearest
        : tensor<?x896xf32>, tensor<f32>
        -> !sl.scaled<?x896, #nvfp4, scales = #sl.layout<row_major>>
    ```
  }];
  let arguments = (ins SL_FloatTensor:$input,
                       Optional<0DTensorOf<[F32]>>:$global, SL_Rule:$rule);
  let results = (outs SL_ScaledType:$result);
  let assemblyFormat = [{
    $input (`global` $global^)? `rule` `=` $rule attr-dict `:` type($input)
    (`,` type($global)^)? `->` qualified(type($result))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    QuantizeRule getQuantizeRule() { return QuantizeRule(getRule()); }
  }];
}

def SL_DequantizeOp : SL_Op<"dequantize", [Pure]> {
  let summary = "Gives the values of a scaled tensor";
  let description = [{
    Each value is rounded once, to the result's type.

    ```mlir
    %v = sl.dequantize %w
        : !sl.scaled<8x64, #q4_0, scales = #sl.layout<row_major>>
        -> tensor<8x64xf32>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input);
  let results = (outs SL_FloatTensor:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def SL_RelayoutOp : SL_Op<"relayout", [Pure]> {
  let summary = "Stores the same values another way";
  let description = [{
    Changes the layout of the scales, or packs the value into a CPU's panels or a GPU's
    fragments. Padding is written as zero bytes.

    ```mlir
    %packed = sl.relayout %w
        : !sl.scaled<8x64, #q4_0, scales = #sl.layout<row_major>>
        -> !sl.scaled<8x64, #q4_0, panels>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input);
  let results = (outs SL_ScaledType:$result);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
  let hasVerifier = 1;
  let hasFolder = 1;
}

def SL_DotOp : SL_Op<"dot", [Pure, IsolatedFromAbove]> {
  let summary = "Multiplies `[batch.., M, K]` by `[batch.., N, K]`";
  let description = [{
    Either side may be scaled or a plain float tensor. A right operand of rank 2
    multiplies every matrix of the batch. Only the left operand may be dynamic.

    Each sum has the type `acc`. An `f32` sum may be formed in any order, from
    operands that are never narrowed. An `i32` sum is exact.

    The epilogue turns one sum into one element of the result. It also gets an
    element of each extra operand, whose dimensions are the result's or 1. No
    conversion is implicit: without an epilogue the result has the type `acc`.

    ```mlir
    %y = sl.dot %x, %w acc f32
        : tensor<?x64xf32>, !sl.scaled<8x64, #q4_0, panels> -> tensor<?x8xbf16>
      epilogue (%bias : tensor<1x8xf32>) {
      ^bb0(%sum: f32, %b: f32):
        %0 = arith.addf %sum, %b : f32
        %1 = arith.truncf %0 : f32 to bf16
        sl.yield %1 : bf16
      }
    ```

    Routing sets `backend` and `kernel`, and sets `fallback` to the reason if an
    operand is expanded to floats in memory first. `merged` asks for the dot to run
    together with the one in front of it, if they are siblings. `adaptive` lets a call
    whose dynamic extent gives few rows use the kernel `small_m` instead: see
    `kernel-dispatch-on-m`. `replaceable` says that the compiler, not the user, chose the
    library that it is routed to, so one of our kernels may be its backup: see
    `kernel-add-backups`.
  }];
  let arguments = (ins SL_DotOperand:$lhs, SL_DotOperand:$rhs,
                       Variadic<AnyRankedTensor>:$extras, TypeAttr:$acc,
                       OptionalAttr<StrAttr>:$backend,
                       OptionalAttr<StrAttr>:$kernel,
                       OptionalAttr<StrAttr>:$fallback, UnitAttr:$merged,
                       UnitAttr:$adaptive, UnitAttr:$replaceable);
  let results = (outs AnyRankedTensor:$result);
  let regions = (region MaxSizedRegion<1>:$epilogue);
  let builders = [OpBuilder<(ins "Type":$result, "Value":$lhs, "Value":$rhs,
                                 "Type":$acc,
                                 CArg<"ValueRange", "{}">:$extras), [{
    build($_builder, $_state, result, lhs, rhs, extras, acc, nullptr, nullptr,
          nullptr);
  }]>];
  let assemblyFormat = [{
    $lhs `,` $rhs `acc` $acc attr-dict `:` type($lhs) `,` type($rhs) `->`
    type($result)
    (`epilogue` ` ` `(` custom<Extras>($extras, type($extras)) `)` $epilogue^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Gives the dot an epilogue block with its arguments and nothing else.
    Block *addEpilogueBlock();

    /// Copies the pins and the `sl.tuned` of the op that it replaces.
    void inheritPins(Operation *source);

    /// Whether both have one left operand and one kernel, and weights that differ
    /// only in their values and their number of rows.
    bool canMergeWith(DotOp other);

    std::array<OpOperand *, 2> getFactors() {
      return {&getLhsMutable(), &getRhsMutable()};
    }
  }];
}

def SL_AtLoadOp : SL_Op<"at_load", [RecursiveMemoryEffects, NoRegionArguments]> {
  let summary = "Work that is done once, when the model is loaded";
  let description = [{
    The body may use weight arguments and constants. Its results are kept with
    the model.

    ```mlir
    %packed = sl.at_load -> !sl.scaled<8x64, #q4_0, panels> {
      %w = sl.assemble %codes, %scales : ...
      %0 = sl.relayout %w : ...
      sl.yield %0 : !sl.scaled<8x64, #q4_0, panels>
    }
    ```
  }];
  let results = (outs Variadic<AnyType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`->` type($results) attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

def SL_ScatterOp : SL_Op<"scatter", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Combines rows of updates into a copy of a tensor";
  let description = [{
    A row is a tensor's last dimension, and rows are numbered through all of the others.
    For each row of `updates`, in order, `rows` holds the number of the row that it goes to.
    One that is outside the input is dropped. The region takes the element so far and its
    update. The op exists because `linalg` could express it only by having every element
    look at every update.

    ```mlir
    %sums = sl.scatter %zeros[%ids], %x : tensor<10x64xf32>, tensor<?xi64>, tensor<?x64xf32> {
    ^bb0(%old: f32, %update: f32):
      %new = arith.addf %old, %update : f32
      sl.yield %new : f32
    }
    ```

    `unique` promises that no two updates go to one row. `in_place` asks for a step that
    touches only the rows that change, in memory that holds the input already.
  }];
  let arguments = (ins AnyRankedTensor:$input, RankedTensorOf<[I64]>:$rows,
                       AnyRankedTensor:$updates, UnitAttr:$unique, UnitAttr:$in_place);
  let results = (outs AnyRankedTensor:$result);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $input `[` $rows `]` `,` $updates attr-dict `:` type($input) `,` type($rows) `,`
    type($updates) $combiner
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Whether threads share out the updates, and not the result.
    bool walksUpdates() { return getUnique() && getInPlace(); }
  }];
}

def SL_YieldOp : SL_Op<"yield", [Pure, Terminator, ReturnLike,
                                 ParentOneOf<["DotOp", "RaggedDotOp", "AtLoadOp",
                                              "ScatterOp", "StackOp"]>]> {
  let summary = "Ends an epilogue, an `sl.at_load`, an `sl.scatter` or an `sl.stack`";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

include "scaleloom/Dialect/SL/IR/SLRaggedOps.td"
include "scaleloom/Dialect/SL/IR/SLRankOps.td"
include "scaleloom/Dialect/SL/IR/SLStackOps.td"
include "scaleloom/Dialect/SL/IR/SLStructureOps.td"

#endif // SCALELOOM_DIALECT_SL_IR_SLOPS_TD
