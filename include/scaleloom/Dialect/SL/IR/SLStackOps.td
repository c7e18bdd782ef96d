//===- SLStackOps.td - Layers of a stack -------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLSTACKOPS_TD
#define SCALELOOM_DIALECT_SL_IR_SLSTACKOPS_TD

def SL_PickOp : SL_Op<"pick", [Pure]> {
  let summary = "Names one layer of a stack, and moves no data";
  let description = [{
    The stack is an `!sl.stack`, or a static tensor whose first dimension counts the
    layers. An index that is out of range is clamped. The host computes the layer's
    address, so it must know the index.

    ```mlir
    %codes = sl.pick %all[%i] : tensor<24x64x64xf8E4M3FN> -> tensor<64x64xf8E4M3FN>
    ```
  }];
  let arguments = (ins AnyTypeOf<[SL_StackType, AnyStaticShapeTensor]>:$stack, Index:$index);
  let results = (outs SL_DotOperand:$result);
  let builders = [OpBuilder<(ins "Value":$stack, "Value":$index)>];
  let assemblyFormat = "$stack `[` $index `]` attr-dict `:` type($stack) `->` type($result)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getCount();
    /// Whether every layer starts where a GPU's kernels can read it.
    bool isAligned();
  }];
}

def SL_StackOp : SL_Op<"stack", [RecursiveMemoryEffects, HasParent<"AtLoadOp">]> {
  let summary = "Computes each layer of some stacks, at load";
  let description = [{
    The body runs once for each index, and yields that layer of every result.

    ```mlir
    %packed = sl.stack -> !sl.stack<24 x !sl.scaled<64x64, #mxfp8, panels>> {
    ^bb0(%i: index):
      %codes = sl.pick %all[%i] : ...
      ...
      sl.yield %layer : !sl.scaled<64x64, #mxfp8, panels>
    }
    ```
  }];
  let results = (outs Variadic<SL_StackType>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`->` qualified(type($results)) attr-dict-with-keyword $body";
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t getCount() { return cast<StackType>(getResult(0).getType()).getCount(); }
  }];
}

#endif // SCALELOOM_DIALECT_SL_IR_SLSTACKOPS_TD
