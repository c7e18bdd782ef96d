//===- KernelStep.td - What every step has -----------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_IR_KERNELSTEP_TD
#define SCALELOOM_DIALECT_KERNEL_IR_KERNELSTEP_TD

include "scaleloom/Dialect/Kernel/IR/KernelDialect.td"

class StepOp<Dialect dialect, string mnemonic, dag attributes, list<Trait> traits = []>
    : Op<dialect, mnemonic,
         !listconcat([AttrSizedOperandSegments, Kernel_StepInterface], traits)> {
  let arguments = !con((ins Variadic<AnyType>:$inputs, Variadic<AnyType>:$outputs,
                            OptionalAttr<StrAttr>:$label), attributes);
  let hasVerifier = 1;

  string stepOperands = " `(` $inputs `)` (`into` `(` $outputs^ `)`)? ";
  string stepTypes = " attr-dict `:` functional-type(operands, results)";
}

#endif // SCALELOOM_DIALECT_KERNEL_IR_KERNELSTEP_TD
