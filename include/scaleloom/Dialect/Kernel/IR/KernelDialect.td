//===- KernelDialect.td - The kernel dialect ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_IR_KERNELDIALECT_TD
#define SCALELOOM_DIALECT_KERNEL_IR_KERNELDIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Kernel_Dialect : Dialect {
  let name = "kernel";
  let cppNamespace = "::mlir::sl::kernel";
  let summary = "What each back end will run";
  let description = [{
    Each *step* of this dialect is one command of a plan: a GPU launch, a cuDNN graph or
    a piece of the CPU's work. It states everything that was decided about the command:
    the kernel, its tile and grid, and its epilogue.

    A step gives new values as results, and writes its `into` operands in place. In
    kernel IR only state is written in place. In plan IR every operand is a buffer, and
    there are no results. Steps run in the order that they are written.

    Epilogues and loops are private functions with the attribute `kernel.outlined`. The
    module's `kernel.target` names the chip, whose rules the verifiers apply. Its
    `kernel.scale_relayouts` records, for the report, how many relayouts of scales remained
    after routing.
  }];
  let dependentDialects = ["::mlir::func::FuncDialect", "::mlir::nn::NNDialect",
                           "::mlir::sl::SLDialect"];

  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;

  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kTargetAttr = "kernel.target";
    static constexpr ::llvm::StringLiteral kRelayoutsAttr = "kernel.scale_relayouts";
    static constexpr ::llvm::StringLiteral kOutlinedAttr = "kernel.outlined";
  }];
}

//===----------------------------------------------------------------------===//
// Interfaces
//===----------------------------------------------------------------------===//

def Kernel_ReferenceTypeInterface : TypeInterface<"ReferenceTypeInterface"> {
  let cppNamespace = "::mlir::sl::kernel";
  let description = "Memory that holds a tensor or a scaled value.";
  let methods = [InterfaceMethod<"What it holds.", "::mlir::Type", "getValueType">];
}

def Kernel_StepInterface : OpInterface<"StepOpInterface"> {
  let cppNamespace = "::mlir::sl::kernel";
  let description = "An op that becomes one command of a plan.";
  let methods = [
    InterfaceMethod<"What it reads.", "::mlir::OperandRange", "getInputs">,
    InterfaceMethod<"What it writes in place.", "::mlir::OperandRange", "getOutputs">,
    InterfaceMethod<"What a profile calls it.", "::mlir::StringAttr", "getLabelAttr">,
    InterfaceMethod<"Whether a GPU runs it.", "bool", "runsOnDevice", (ins), "",
                    "return false;">,
    InterfaceMethod<[{
      Whether it writes only the first level of its result's scales. The result then
      shares its other parts with the first input.
    }], "bool", "writesOnlyScales", (ins), "", "return false;">
  ];
  let extraSharedClassDeclaration = [{
    /// The types of the values that it reads, in kernel IR and plan IR alike.
    SmallVector<Type> getInputTypes() {
      return getValueTypes($_op.getInputs().getTypes());
    }
    /// Those of its `into` operands, and then of its results.
    SmallVector<Type> getOutputTypes() {
      SmallVector<Type> types = getValueTypes($_op.getOutputs().getTypes());
      llvm::append_range(types, $_op->getResultTypes());
      return types;
    }
  }];
}

//===----------------------------------------------------------------------===//
// Attributes and types
//===----------------------------------------------------------------------===//

def Kernel_TargetAttr : AttrDef<Kernel_Dialect, "Target"> {
  let mnemonic = "target";
  let summary = "The chip that a module is lowered for";
  let description = [{
    `cudnn` is the oldest cuDNN that the plan must run with.

    ```mlir
    #kernel.target<"gfx906">
    #kernel.target<"sm_121a", cudnn = "9.19">
    ```
  }];
  let parameters = (ins StringRefParameter<>:$chip,
                        OptionalParameter<"StringAttr">:$cudnn);
  let assemblyFormat = "`<` $chip (`,` `cudnn` `=` $cudnn^)? `>`";
}

def Kernel_GridAttr : AttrDef<Kernel_Dialect, "Grid"> {
  let mnemonic = "grid";
  let summary = "The blocks of a launch";
  let description = [{
    There is one block for each tile of a shape, so a grid can grow with the dynamic
    extent. With `max_blocks` there are no more than that, and they share all the work.

    ```mlir
    #kernel.grid<?x4096 by 128x128>
    #kernel.grid<?x896 by 1x256, max_blocks = 4096>
    ```
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$shape,
                        ArrayRefParameter<"int64_t">:$tile, "int64_t":$maxBlocks);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// For a call whose dynamic extent is `extent`.
    int64_t countBlocks(int64_t extent) const;
  }];
}

def Kernel_StateType : TypeDef<Kernel_Dialect, "State", [Kernel_ReferenceTypeInterface]> {
  let mnemonic = "state";
  let summary = "memory that a context keeps from one call to the next";
  let parameters = (ins "Type":$valueType);
  let assemblyFormat = "`<` $valueType `>`";
  let genVerifyDecl = 1;
}

#endif // SCALELOOM_DIALECT_KERNEL_IR_KERNELDIALECT_TD
