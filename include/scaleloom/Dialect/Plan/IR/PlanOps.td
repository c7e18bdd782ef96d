//===- PlanOps.td - Buffers, state and order ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_PLAN_IR_PLANOPS_TD
#define SCALELOOM_DIALECT_PLAN_IR_PLANOPS_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "scaleloom/Dialect/Kernel/IR/KernelStep.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::mlir::sl::plan";
  let summary = "Where each value lives, and the order of the commands";
  let description = [{
    A `plan.program` is what a plan file holds. It declares *memory*, which is untyped
    bytes. A `plan.view` reads memory as a typed *buffer*, and the steps of the kernel
    dialect read and write buffers.

    Loops and branches are `scf.while` and `scf.if`. They carry only integers, which the
    host computes with `arith`.

    The dialect says more than the file can hold. The serializer refuses
    `plan.library_call`, one `plan.try` inside another, and on a CPU `plan.if_extent` and
    `plan.try`.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::scf::SCFDialect",
                           "::mlir::sl::kernel::KernelDialect"];
  let useDefaultTypePrinterParser = 1;
}

def Plan_MemoryType : TypeDef<Plan_Dialect, "Memory"> {
  let mnemonic = "memory";
  let summary = "a range of bytes";
}

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer", [Kernel_ReferenceTypeInterface]> {
  let mnemonic = "buffer";
  let summary = "memory that is read as a tensor or a scaled value";
  let parameters = (ins "Type":$valueType);
  let assemblyFormat = "`<` $valueType `>`";
  let genVerifyDecl = 1;
}

def Plan_Space : I32EnumAttr<"Space", "how long memory is kept", [
    I32EnumAttrCase<"Arena", 0, "arena">,
    I32EnumAttrCase<"Weights", 1, "weights">,
    I32EnumAttrCase<"State", 2, "state">]> {
  let cppNamespace = "::mlir::sl::plan";
}

class Plan_Op<string mnemonic, list<Trait> traits = []> : Op<Plan_Dialect, mnemonic, traits>;

//===----------------------------------------------------------------------===//
// The program
//===----------------------------------------------------------------------===//

def Plan_ProgramOp : Plan_Op<"program", [IsolatedFromAbove, NoRegionArguments,
                                         NoTerminator, SingleBlock, Symbol]> {
  let summary = "A function as its memory and two lists of commands";
  let description = [{
    The body declares the memory that outlasts a list, and then has one `plan.load` and
    one `plan.call`. `extents` names the sizes that each call chooses, and bounds them.
    With more than one, or with `sl.conditions`, each argument, result and view with a `?`
    has a formula of them for it.

    With `on_device` the calls run on a GPU, which holds the weights, the state, the
    calls' arena, and the results and arguments other than weights. Loading runs on the
    host all the same. A language model has the attribute `nn.context`.

    ```mlir
    plan.program @main on_device extents {m = 512} {
      %x = plan.argument 0 : tensor<?x64xf32>
      %y = plan.result 0 : tensor<?x8xf32>
      plan.load { ... }
      plan.call { ... }
    }
    ```

    The verifier proves that each command touches only memory that it can reach, and that
    no two buffers overlap while both are in use.
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$on_device,
                       OptionalAttr<DictionaryAttr>:$extents);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $sym_name (`on_device` $on_device^)? (`extents` $extents^)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    /// Of a formula. 0 if it is invalid, or has a name that is no extent.
    int64_t getBound(StringRef extent);
    /// Whether a `?` may be anything but one and the same extent.
    bool namesExtents() {
      return getAllExtents().size() > 1 || (*this)->hasAttr("sl.conditions");
    }
    ArrayRef<NamedAttribute> getAllExtents() {
      return getExtents() ? getExtents()->getValue() : ArrayRef<NamedAttribute>();
    }

    LoadOp getLoad();
    CallOp getCall();
  }];
}

class Plan_RegionOp<string mnemonic, list<Trait> traits = []>
    : Plan_Op<mnemonic, !listconcat([NoRegionArguments, NoTerminator, SingleBlock], traits)>;

class Plan_ListOp<string mnemonic> : Plan_RegionOp<mnemonic, [HasParent<"ProgramOp">]> {
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "attr-dict-with-keyword $region";
}

def Plan_LoadOp : Plan_ListOp<"load"> {
  let summary = "The commands that run once, when the model is loaded";
}

def Plan_CallOp : Plan_ListOp<"call"> {
  let summary = "The commands of each call";
}

def Plan_EndOfStateOp : Plan_Op<"end_of_state", [HasParent<"CallOp">]> {
  let summary = "Ends the commands that write state";
  let description = [{
    A call whose results nobody wants, as for most of a prompt, stops here. So no state
    is written after it, and no result before it.
  }];
  let assemblyFormat = "attr-dict";
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

class Plan_ParameterOp<string mnemonic, dag attributes = (ins), string format = "">
    : Plan_Op<mnemonic, [HasParent<"ProgramOp">]> {
  let arguments = !con((ins ConfinedAttr<I64Attr, [IntNonNegative]>:$index,
                            TypeAttrOf<AnyRankedTensor>:$tensor_type, UnitAttr:$is_unsigned,
                            OptionalAttr<StrArrayAttr>:$extents), attributes);
  let results = (outs Plan_MemoryType:$memory);
  let assemblyFormat = "$index" # format # [{
    (`unsigned` $is_unsigned^)? (`extents` $extents^)? attr-dict `:` $tensor_type
  }];
}

def Plan_ArgumentOp : Plan_ParameterOp<"argument", (ins UnitAttr:$is_weight),
                                       "(`weight` $is_weight^)?"> {
  let summary = "The memory of an argument, which is only read";
  let description = [{
    Only `plan.load` can read a `weight`, and only `plan.call` any other. `extents` is as
    for `plan.view`.

    ```mlir
    %codes = plan.argument 1 weight : tensor<8x64xf4E2M1FN>
    ```
  }];
}

def Plan_ResultOp : Plan_ParameterOp<"result"> {
  let summary = "The memory of a result, which each call must write";
}

def Plan_ConstantOp : Plan_Op<"constant", [HasParent<"ProgramOp">]> {
  let summary = "Bytes that the plan file holds, on the host";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Plan_MemoryType:$memory);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 1;
}

def Plan_AllocOp : Plan_Op<"alloc", [ParentOneOf<["ProgramOp", "LoadOp", "CallOp",
                                                 "scf::IfOp", "scf::WhileOp"]>]> {
  let summary = "Memory that the runtime provides";
  let description = [{
    `weights` are written at load and kept with the model. A context keeps its `state`
    from one call to the next. Each list has an `arena` of its own, whose memory is in use
    only from the first command that names it to the last. Memory that is declared inside
    a loop holds nothing from one round to the next.

    `plan-assign-offsets` says where it is `at` in its space.

    ```mlir
    %scales = plan.alloc arena bytes 4096 at 128
    ```
  }];
  let arguments = (ins Plan_Space:$space, ConfinedAttr<I64Attr, [IntPositive]>:$bytes,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$offset);
  let results = (outs Plan_MemoryType:$memory);
  let assemblyFormat = "$space `bytes` $bytes (`at` $offset^)? attr-dict";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// Of every offset.
    static constexpr int64_t kAlignment = 64;
  }];
}

def Plan_PickOp : Plan_Op<"pick", [Pure]> {
  let summary = "The memory of one layer of a stack";
  let description = [{
    The stack has `count` layers of `stride` bytes, from `offset` on. The index is clamped.

    ```mlir
    %layer = plan.pick %weights[%i] count 24 stride 4096
    ```
  }];
  let arguments = (ins Plan_MemoryType:$stack, Index:$index,
                       ConfinedAttr<I64Attr, [IntPositive]>:$count,
                       ConfinedAttr<I64Attr, [IntPositive]>:$stride,
                       DefaultValuedAttr<ConfinedAttr<I64Attr, [IntNonNegative]>, "0">:$offset);
  let results = (outs Plan_MemoryType:$memory);
  let assemblyFormat = [{
    $stack `[` $index `]` `count` $count `stride` $stride (`offset` $offset^)? attr-dict
  }];
}

def Plan_ViewOp : Plan_Op<"view", [Pure]> {
  let summary = "Reads memory as a tensor or a scaled value";
  let description = [{
    It takes one range of memory for a tensor or for panels, and otherwise one for the
    codes and one for each level of scales. `offsets` are in bytes. `extents` has a
    formula for each `?`, and may be left out if the program has only one extent.

    ```mlir
    %w = plan.view %codes, %scales offsets [0, 512]
        : !plan.buffer<!sl.scaled<128x64, #mxfp4, scales = #sl.layout<swizzled_128x4>>>
    ```
  }];
  let arguments = (ins Variadic<Plan_MemoryType>:$memories,
                       OptionalAttr<DenseI64ArrayAttr>:$offsets,
                       OptionalAttr<StrArrayAttr>:$extents);
  let results = (outs Plan_BufferType:$buffer);
  let assemblyFormat = [{
    $memories (`offsets` $offsets^)? (`extents` $extents^)? attr-dict `:`
    qualified(type($buffer))
  }];
  let extraClassDeclaration = [{
    int64_t getOffset(size_t part) { return getOffsets() ? (*getOffsets())[part] : 0; }
  }];
}

//===----------------------------------------------------------------------===//
// Commands
//===----------------------------------------------------------------------===//

class Plan_StepOp<string mnemonic, dag attributes = (ins)>
    : StepOp<Plan_Dialect, mnemonic, attributes> {
  let assemblyFormat = stepOperands # stepTypes;
}

def Plan_CopyOp : Plan_StepOp<"copy"> {
  let summary = "Copies a tensor, on the host or within a device";
}

def Plan_UploadOp : Plan_StepOp<"upload", (ins UnitAttr:$refuses_negatives)> {
  let summary = "Copies a tensor from the host to the device's weights";
  let description = [{
    4-bit and FP6 codes are packed densely on the way. `refuses_negatives` is for scales
    whose signs a tensor core would ignore: loading then fails on a negative one.
  }];
}

def Plan_LibraryCallOp : Plan_StepOp<"library_call", (ins StrAttr:$callee,
                                                          OptionalAttr<ArrayAttr>:$scalars)> {
  let summary = "Calls a routine of the runtime by name";
  let description = [{
    ```mlir
    plan.library_call "top_k"(%logits) into(%indices) scalars [8] : (...) -> ()
    ```
  }];
  let assemblyFormat = "$callee" # stepOperands # "(`scalars` $scalars^)?" # stepTypes;
}

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

def Plan_ExtentOp : Plan_Op<"extent", [Pure]> {
  let summary = "The value of a formula of the extents, in this call";
  let arguments = (ins StrAttr:$extent);
  let results = (outs Index:$result);
  let assemblyFormat = "$extent attr-dict";
  let hasVerifier = 1;
}

def Plan_ReadOp : Plan_Op<"read"> {
  let summary = "Gives the host one integer of a static tensor";
  let description = [{
    `position` counts through all the elements, and is 0 if it is left out. If a GPU has the
    tensor, the host waits for every earlier command.

    ```mlir
    %more = plan.read %flag : !plan.buffer<tensor<i1>> -> i1
    ```
  }];
  let arguments = (ins Plan_BufferType:$buffer, Optional<Index>:$position);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = [{
    $buffer (`[` $position^ `]`)? attr-dict `:` qualified(type($buffer)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Plan_WriteOp : Plan_Op<"write"> {
  let summary = "Stores one of the host's integers, with no wait";
  let description = [{
    ```mlir
    plan.write %i into %counter : i32, !plan.buffer<tensor<i32>>
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, I64]>:$value, Plan_BufferType:$buffer);
  let assemblyFormat = [{
    $value `into` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))
  }];
  let hasVerifier = 1;
}

def Plan_IfExtentOp : Plan_RegionOp<"if_extent"> {
  let summary = "Chooses between two lists of commands by an extent";
  let description = [{
    The host knows the extents, so it need not wait for a device.

    ```mlir
    plan.if_extent "m" at_most 8 { ... } else { ... }
    ```
  }];
  let arguments = (ins StrAttr:$extent, ConfinedAttr<I64Attr, [IntPositive]>:$at_most);
  let regions = (region SizedRegion<1>:$few, SizedRegion<1>:$many);
  let assemblyFormat = "$extent `at_most` $at_most attr-dict-with-keyword $few `else` $many";
  let hasVerifier = 1;
}

def Plan_TryOp : Plan_RegionOp<"try"> {
  let summary = "Runs commands that call a library if it can, and otherwise a backup";
  let description = [{
    The second list runs where the library is missing or too old, or has no engine for the
    call's shapes. An engine may refuse only when it is run, so the second list may follow
    a part of the first.

    ```mlir
    plan.try { ... } else { ... }
    ```
  }];
  let regions = (region SizedRegion<1>:$preferred, SizedRegion<1>:$backup);
  let assemblyFormat = "attr-dict-with-keyword $preferred `else` $backup";
  let hasVerifier = 1;
}

def Plan_IfOp : Plan_RegionOp<"if"> {
  let summary = "Chooses between two lists of commands by a flag in memory";
  let description = [{
    ```mlir
    plan.if %flag : !plan.buffer<tensor<i1>> { ... } else { ... }
    ```
  }];
  let arguments = (ins Plan_BufferType:$flag);
  let regions = (region SizedRegion<1>:$then_region, SizedRegion<1>:$else_region);
  let assemblyFormat = [{
    $flag `:` qualified(type($flag)) attr-dict-with-keyword $then_region `else` $else_region
  }];
  let hasVerifier = 1;
}

def Plan_WhileOp : Plan_RegionOp<"while"> {
  let summary = "Repeats a list of commands while a flag in memory is set";
  let description = [{
    The flag is read before each round. Memory that the body names is in use throughout
    the loop, as a later round may read what an earlier one wrote.

    ```mlir
    plan.while %flag : !plan.buffer<tensor<i1>> { ... }
    ```
  }];
  let arguments = (ins Plan_BufferType:$flag);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$flag `:` qualified(type($flag)) attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

#endif // SCALELOOM_DIALECT_PLAN_IR_PLANOPS_TD
