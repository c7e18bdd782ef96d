//===- KernelOps.td - Launches, graphs and CPU work --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_IR_KERNELOPS_TD
#define SCALELOOM_DIALECT_KERNEL_IR_KERNELOPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "scaleloom/Dialect/Kernel/IR/KernelStep.td"

class Kernel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Kernel_Dialect, mnemonic, traits>;

// A back end's own rules need the outlined functions, so they are checked with the
// uses of symbols.
class Kernel_StepOp<string mnemonic, dag attributes>
    : StepOp<Kernel_Dialect, mnemonic, attributes,
             [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let results = (outs Variadic<AnyType>:$results);
}

//===----------------------------------------------------------------------===//
// Steps on a GPU
//===----------------------------------------------------------------------===//

def Kernel_LaunchOp : Kernel_StepOp<"launch", (ins
    SymbolNameAttr:$kernel, OptionalAttr<FlatSymbolRefAttr>:$epilogue,
    OptionalAttr<FlatSymbolRefAttr>:$body, OptionalAttr<DictionaryAttr>:$config,
    OptionalAttr<DenseI64ArrayAttr>:$tile, OptionalAttr<Kernel_GridAttr>:$grid,
    OptionalAttr<I64Attr>:$threads, OptionalAttr<I64Attr>:$shared_bytes,
    OptionalAttr<StrAttr>:$fallback, UnitAttr:$scales_only,
    UnitAttr:$ends_state, OptionalAttr<StrAttr>:$ragged, UnitAttr:$biased)> {
  let summary = "Runs one of a back end's own GPU kernels";
  let description = [{
    Each kernel has its own operands and its own `config`. A dot takes its two factors
    and then the extra operands of its `epilogue`. The kernel `loop` runs a `body`.

    `tile` is the part of the result that one block computes. `grid`, `threads` and
    `shared_bytes` follow from it, and `kernel-choose-tiles` fills in whichever of the
    four are missing.

    ```mlir
    %y = kernel.launch @warp_mma_dot(%x, %w, %bias) epilogue @epilogue_0
        config {acc = f32} tile [128, 128] grid <?x4096 by 128x128>
        threads 256 shared_bytes 73728 : (...) -> tensor<?x4096xbf16>
    ```

    `fallback` is the reason why a dot's operand was expanded to floats. `scales_only`
    says that the result shares its codes with the input. `ends_state` marks the launch
    that advances a sequence's position.

    A `ragged` dot takes a table of its groups after the factors, and then a bias if it is
    `biased`. Its left operand's rows are `"gathered"` through the table, or were `"sorted"`
    by an earlier launch.
  }];
  let assemblyFormat = "$kernel" # stepOperands # [{
    (`ragged` $ragged^)? (`biased` $biased^)?
    (`epilogue` $epilogue^)? (`body` $body^)? (`config` $config^)? (`tile` $tile^)?
    (`grid` $grid^)? (`threads` $threads^)? (`shared_bytes` $shared_bytes^)?
  }] # stepTypes;
  let extraClassDeclaration = [{
    bool runsOnDevice() { return true; }
    bool writesOnlyScales() { return getScalesOnly(); }
    /// The op that computes its first input as it is read, or null.
    PrologueOp getPrologue();
  }];
}

def Kernel_PrologueOp : Kernel_Op<"prologue", [Pure, AttrSizedOperandSegments,
    DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A value that a launch computes as it reads it";
  let description = [{
    It is the first input of each launch that uses it, and is never in memory. Each
    element is `value(source's element, row's factor, vectors' elements...)`, or with no
    `value` the source's. A row's factor is `factor` of the sum, along the row, of `term`
    of the source's elements. With a `rule`, those values are then quantized, as
    `sl.quantize` would. This is an RMSNorm with int8 results:

    ```mlir
    %q = kernel.prologue(%x) vectors(%gamma) term @square factor @rsqrt_of_mean
        value @product rule "nearest"
        : (tensor<?x896xf32>, tensor<896xf32>) -> !sl.scaled<?x896, #int8, ...>
    %y = kernel.launch @small_m_dot4(%q, %w) ...
    ```

    In plan IR its operands are buffers, which are in use whenever it is.
  }];
  let arguments = (ins AnyType:$source, Variadic<AnyType>:$vectors,
                       Optional<AnyType>:$global, OptionalAttr<FlatSymbolRefAttr>:$term,
                       OptionalAttr<FlatSymbolRefAttr>:$factor,
                       OptionalAttr<FlatSymbolRefAttr>:$value, OptionalAttr<StrAttr>:$rule);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    `(` $source `)` (`vectors` `(` $vectors^ `)`)? (`global` `(` $global^ `)`)?
    (`term` $term^)? (`factor` $factor^)? (`value` $value^)? (`rule` $rule^)?
    attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// A thread computes a run of elements at a time. A dot takes a prologue of
    /// up to `kMaxRows` rows.
    static constexpr int64_t kRun = 16, kMaxRows = 16, kMaxColumns = 32768,
                             kMaxVectors = 2;

    static bool takesElement(Type type);
    static bool takesColumns(int64_t columns);
    /// Whether the lanes of one warp can quantize a block of `format`.
    static bool takesBlocks(const Format &format);

    /// Whether its result has a global scale, to be chosen from all its values.
    bool findsGlobal();
    /// The type of the values, before they are quantized.
    Type getValueElement();
  }];
}

def Kernel_CudnnMatmulOp : Kernel_StepOp<"cudnn_matmul", (ins
    SymbolNameAttr:$kernel, OptionalAttr<StrArrayAttr>:$pointwise,
    TypeAttr:$dequantized, StrAttr:$min_version)> {
  let summary = "Runs a cuDNN graph: dequantize, matmul and pointwise nodes";
  let description = [{
    The graph is `block_scaled_matmul`, for block-scaled tensor cores, or
    `dequantize_matmul`. It widens each scaled factor to `dequantized`, and multiplies.
    Each `pointwise` node, `"mul"` or `"add"`, then takes one more operand. A factor has
    one level of scales at most, so a global scale is a node.

    A third operand that no node takes makes it a grouped matmul: matrix `g` on the right
    applies from the row `offsets[g]` on the left, as `@pad_rows` writes them.

    ```mlir
    %y = kernel.cudnn_matmul @block_scaled_matmul(%x, %w, %global, %bias)
        pointwise ["mul", "add"] dequantized f32 min_version "9.13"
        : (...) -> tensor<?x4096xbf16>
    ```
  }];
  let assemblyFormat = "$kernel" # stepOperands # [{
    (`pointwise` $pointwise^)? `dequantized` $dequantized `min_version` $min_version
  }] # stepTypes;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kBlockScaled = "block_scaled_matmul";
    static constexpr ::llvm::StringLiteral kDequantize = "dequantize_matmul";

    bool runsOnDevice() { return true; }
    bool usesBlockScaledMma() { return getKernel() == kBlockScaled; }
    bool isGrouped() { return !getPointwise() && getInputs().size() == 3; }
    ArrayRef<Attribute> getNodes() {
      return getPointwise() ? getPointwise()->getValue() : ArrayRef<Attribute>();
    }
  }];
}

//===----------------------------------------------------------------------===//
// Steps on the CPU
//===----------------------------------------------------------------------===//

def Kernel_CpuDotOp : Kernel_StepOp<"cpu_dot", (ins
    SymbolNameAttr:$kernel, OptionalAttr<FlatSymbolRefAttr>:$epilogue, TypeAttr:$acc,
    OptionalAttr<StrAttr>:$fallback, OptionalAttr<StrAttr>:$ragged, UnitAttr:$biased)> {
  let summary = "Runs one of the runtime's dot kernels";
  let description = [{
    It takes the two factors, the right one in panels, and then the extra operands of
    its `epilogue`. The runtime picks the instructions and the tiles for the processor
    that it finds. A `ragged` dot takes its `"sizes"` or `"ids"` after the factors, and then
    a bias if it is `biased`.

    ```mlir
    %y = kernel.cpu_dot @int4(%x, %w, %bias) epilogue @epilogue_0 acc f32
        : (...) -> tensor<?x4096xf32>
    ```
  }];
  let assemblyFormat = "$kernel" # stepOperands # [{
    (`ragged` $ragged^)? (`biased` $biased^)? (`epilogue` $epilogue^)? `acc` $acc
  }] # stepTypes;
}

def Kernel_CpuLoopOp : Kernel_StepOp<"cpu_loop", (ins
    FlatSymbolRefAttr:$body, OptionalAttr<DenseI64ArrayAttr>:$tile)> {
  let summary = "Runs a generated loop on the CPU's threads";
  let description = [{
    `tile` is the rows and columns of the result that a thread takes at one time. Rows
    count through every dimension but the last.

    ```mlir
    %y = kernel.cpu_loop @loop_0(%a, %b) tile [18, 896] : (...) -> tensor<?x896xf32>
    ```
  }];
  let assemblyFormat = "$body" # stepOperands # "(`tile` $tile^)?" # stepTypes;
}

def Kernel_CpuCallOp : Kernel_StepOp<"cpu_call", (ins
    SymbolNameAttr:$kernel, OptionalAttr<DictionaryAttr>:$config,
    UnitAttr:$scales_only)> {
  let summary = "Runs one of the runtime's other routines";
  let description = [{
    They are `quantize`, `dequantize`, `relayout`, `pack_panels`, `pack_fragments`,
    `gather`, `load_parameter`, `rank`, `positions`, `attention`, `choose_experts`, `causal_conv`
    and `delta_rule`.

    ```mlir
    %q = kernel.cpu_call @quantize(%x) config {rule = "ggml"}
        : (tensor<?x64xf32>) -> !sl.scaled<?x64, #q8_0, scales = #sl.layout<row_major>>
    ```
  }];
  let assemblyFormat = "$kernel" # stepOperands # "(`config` $config^)?" # stepTypes;
  let extraClassDeclaration = [{
    bool writesOnlyScales() { return getScalesOnly(); }
  }];
}

//===----------------------------------------------------------------------===//
// Steps on any device
//===----------------------------------------------------------------------===//

def Kernel_CollectiveOp : StepOp<Kernel_Dialect, "collective", (ins
    SymbolNameAttr:$kind, OptionalAttr<I64ElementsAttr>:$groups)> {
  let summary = "Runs a collective of MPI, NCCL or RCCL, whichever the device has";
  let description = [{
    It is `all_reduce`, `all_gather`, `reduce_scatter` or `all_to_all`, with the types and
    the `groups` of that `sl` op.

    ```mlir
    %y = kernel.collective @all_reduce(%partial) : (tensor<?x64xf32>) -> tensor<?x64xf32>
    ```
  }];
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$kind" # stepOperands # stepTypes;
  let extraClassDeclaration = [{
    /// In the order of the plan file's numbers for them.
    static constexpr ::llvm::StringLiteral kKinds[] = {"all_reduce", "all_gather",
                                                       "reduce_scatter", "all_to_all"};
  }];
}

//===----------------------------------------------------------------------===//
// Groups of steps
//===----------------------------------------------------------------------===//

def Kernel_SiblingsOp : Kernel_Op<"siblings", [NoRegionArguments,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Runs dots that share their left operand as one command";
  let description = [{
    On a GPU they are launches, none of which reads another's result. They become one
    kernel, in which each has its own range of blocks.

    On a CPU the dots have one kernel, and weights of one format. An epilogue may read the
    result of the dot just before it, if that has the same shape.

    ```mlir
    %gate, %up = kernel.siblings -> tensor<?x8xf32>, tensor<?x8xf32> {
      %0 = kernel.cpu_dot @int4(%x, %wg) acc f32 : ...
      %1 = kernel.cpu_dot @int4(%x, %wu, %0) epilogue @swiglu acc f32 : ...
      kernel.yield %0, %1 : tensor<?x8xf32>, tensor<?x8xf32>
    }
    ```
  }];
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "(`->` type($results)^)? attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
}

def Kernel_DispatchOp : Kernel_Op<"dispatch", [NoRegionArguments,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Runs one of two regions, chosen by the dynamic extent";
  let description = [{
    A call whose dynamic extent is `at_most` this runs the first region, and any other
    call the second.

    ```mlir
    %y = kernel.dispatch at_most 8 -> tensor<?x4096xf32> {
      %0 = kernel.launch @small_m_dot(%x, %w) ...
      kernel.yield %0 : tensor<?x4096xf32>
    } else {
      %0 = kernel.launch @tcgen05_dot(%x, %w) ...
      kernel.yield %0 : tensor<?x4096xf32>
    }
    ```
  }];
  let arguments = (ins ConfinedAttr<I64Attr, [IntPositive]>:$at_most);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$few, SizedRegion<1>:$many);
  let assemblyFormat = [{
    `at_most` $at_most (`->` type($results)^)? attr-dict-with-keyword $few `else` $many
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// With no argument, these are for a dispatch that has one result.
    TypedValue<RankedTensorType> getResult(unsigned index = 0) {
      return cast<TypedValue<RankedTensorType>>((*this)->getResult(index));
    }
    RankedTensorType getType(unsigned index = 0) { return getResult(index).getType(); }
    operator Value() { return getResult(); }
  }];
}

def Kernel_TryOp : Kernel_Op<"try", [NoRegionArguments,
    SingleBlockImplicitTerminator<"YieldOp">]> {
  let summary = "Gets a result from a library if it can, and otherwise from a backup";
  let description = [{
    The runtime runs the second region where the library that the first calls is missing
    or too old, or has no engine for the call's shapes.

    ```mlir
    %y = kernel.try -> tensor<?x4096xf32> {
      %0 = kernel.cudnn_matmul @block_scaled_matmul(%x, %w) ...
      kernel.yield %0 : tensor<?x4096xf32>
    } else {
      %0 = kernel.launch @tcgen05_dot(%x, %w) ...
      kernel.yield %0 : tensor<?x4096xf32>
    }
    ```
  }];
  let results = (outs AnyRankedTensor:$result);
  let regions = (region SizedRegion<1>:$preferred, SizedRegion<1>:$backup);
  let assemblyFormat = "`->` type($result) attr-dict-with-keyword $preferred `else` $backup";
  let hasRegionVerifier = 1;
}

def Kernel_YieldOp : Kernel_Op<"yield", [Pure, Terminator, ReturnLike,
    ParentOneOf<["SiblingsOp", "DispatchOp", "TryOp"]>]> {
  let summary = "Ends a region of `kernel.siblings`, `kernel.dispatch` or `kernel.try`";
  let arguments = (ins Variadic<AnyType>:$values);
  let builders = [OpBuilder<(ins), [{ /* No values. */ }]>];
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

//===----------------------------------------------------------------------===//
// Ops that take no work
//===----------------------------------------------------------------------===//

def Kernel_ViewOp : Kernel_Op<"view", [Pure]> {
  let summary = "Reads a range of a tensor's elements as another tensor";
  let description = [{
    Reshapes, bitcasts and contiguous slices become this. `offset` counts elements.

    ```mlir
    %row = kernel.view %a offset 64 : tensor<4x64xf32> -> tensor<64xf32>
    ```
  }];
  let arguments = (ins AnyRankedTensor:$input,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$offset);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $input (`offset` $offset^)? attr-dict `:` type($input) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Kernel_ReinterpretOp : Kernel_Op<"reinterpret", [Pure]> {
  let summary = "Reads the buffers of some values as those of others";
  let description = [{
    The results have as many buffers as the inputs, in the same order. A stack has one for
    each of a layer's, with the layers 64 bytes or a multiple apart. The plan's verifier
    checks the sizes.

    ```mlir
    %words = kernel.reinterpret %stack
        : (!sl.stack<3 x !sl.scaled<32x64, #mxfp4, fragments<bf16>>>) -> tensor<3x136xi64>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>:$results);
  let assemblyFormat = "$inputs attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def Kernel_SplitGlobalOp : Kernel_Op<"split_global", [Pure]> {
  let summary = "Sets a value's global scales apart from its blocks";
  let description = [{
    The first result has the codes and the first level of scales. Its values times the
    other results, which are constant along K, are the input's.

    ```mlir
    %blocks, %global = kernel.split_global %w : !sl.scaled<128x64, #nvfp4, ...>
        -> !sl.scaled<128x64, #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16]]>, ...>,
           tensor<f32>
    ```
  }];
  let arguments = (ins AnyType:$input);
  let results = (outs AnyType:$blocks, Variadic<AnyRankedTensor>:$globals);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "Value":$input)>];
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type(results)";
  let hasVerifier = 1;
}

def Kernel_StateOp : Kernel_Op<"state", [MemoryEffects<[MemAlloc]>]> {
  let summary = "Memory that a context keeps from one call to the next";
  let description = [{
    It holds nothing until a step writes it, as an `into` operand.

    ```mlir
    %cache = kernel.state : !kernel.state<tensor<8192x2x64xf32>>
    ```
  }];
  let results = (outs Kernel_StateType:$result);
  let assemblyFormat = "attr-dict `:` qualified(type($result))";
}

def Kernel_ExtentOp : Kernel_Op<"extent", [Pure]> {
  let summary = "The size of a `?`, inside an outlined loop";
  let description = [{
    In a function that names its extents, `sl.extents` says which.

    ```mlir
    %rows = kernel.extent {sl.extents = ["b*t"]}
    ```
  }];
  let results = (outs Index:$result);
  let assemblyFormat = "attr-dict";
}

#endif // SCALELOOM_DIALECT_KERNEL_IR_KERNELOPS_TD
