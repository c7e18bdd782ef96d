//===- SLStructureOps.td - Rearranging scaled values -------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// These work in logical coordinates, take and give any layout, and keep every
// code and scale: a cut through a block is refused.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLSTRUCTUREOPS_TD
#define SCALELOOM_DIALECT_SL_IR_SLSTRUCTUREOPS_TD

class SL_StructureOp<string mnemonic> : SL_Op<mnemonic, [Pure]> {
  let results = (outs SL_ScaledType:$result);
  let hasVerifier = 1;
}

def SL_ReshapeOp : SL_StructureOp<"reshape"> {
  let summary = "Adds, removes or regroups the axes before K";
  let description = [{
    ```mlir
    %experts = sl.reshape %w : !sl.scaled<256x64, ...> -> !sl.scaled<4x64x64, ...>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
}

def SL_SliceOp : SL_StructureOp<"slice"> {
  let summary = "Takes the part of the result's shape that starts at `starts`";
  let description = [{
    ```mlir
    %half = sl.slice %w [0, 64] : !sl.scaled<256x128, ...> -> !sl.scaled<256x64, ...>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input, DenseI64ArrayAttr:$starts);
  let assemblyFormat = [{
    $input $starts attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
}

def SL_SplitOp : SL_StructureOp<"split"> {
  let summary = "Cuts a value along `axis` into parts of the results' sizes";
  let description = [{
    ```mlir
    %gate, %up = sl.split %w axis = 0
        : !sl.scaled<256x64, ...> -> !sl.scaled<128x64, ...>, !sl.scaled<128x64, ...>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input, I64Attr:$axis);
  let results = (outs Variadic<SL_ScaledType>:$parts);
  let assemblyFormat = [{
    $input `axis` `=` $axis attr-dict `:` qualified(type($input)) `->` type($parts)
  }];
}

def SL_ConcatOp : SL_StructureOp<"concat"> {
  let summary = "Joins values along `axis`";
  let description = [{
    Each input keeps its own scales. So a level that spans the axis, such as a
    global scale, has smaller blocks in the result.

    ```mlir
    %qk = sl.concat %q, %k axis = 0 : !sl.scaled<128x64, #nvfp4, ...>, ...
        -> !sl.scaled<192x64, #sl.format<f4E2M1FN,
                 scales = [f8E4M3FN per [1, 16], f32 per [1, *]]>, ...>
    ```
  }];
  let arguments = (ins Variadic<SL_ScaledType>:$inputs, I64Attr:$axis);
  let assemblyFormat = [{
    $inputs `axis` `=` $axis attr-dict `:` type($inputs) `->` qualified(type($result))
  }];
}

def SL_PadOp : SL_StructureOp<"pad"> {
  let summary = "Lengthens K with blocks of zeros";
  let description = [{
    ```mlir
    %0 = sl.pad %w : !sl.scaled<8x48, ...> -> !sl.scaled<8x64, ...>
    ```
  }];
  let arguments = (ins SL_ScaledType:$input);
  let assemblyFormat = [{
    $input attr-dict `:` qualified(type($input)) `->` qualified(type($result))
  }];
}

def SL_GatherOp : SL_StructureOp<"gather"> {
  let summary = "Looks up rows of a matrix";
  let description = [{
    An index outside the matrix is an error when the op runs, which calls it
    `index_name`. Rows that shared a scale each get their own, unless it is global.
    The table may be in panels.

    ```mlir
    %rows = sl.gather %table[%tokens]
        : !sl.scaled<256x64, ...>, tensor<?xi32> -> !sl.scaled<?x64, ...>
    ```
  }];
  let arguments = (ins SL_ScaledType:$table, RankedTensorOf<[I32, I64]>:$indices,
                       DefaultValuedStrAttr<StrAttr, "row">:$index_name);
  let assemblyFormat = [{
    $table `[` $indices `]` attr-dict `:` qualified(type($table)) `,` type($indices)
    `->` qualified(type($result))
  }];
}

def SL_ConvOp : SL_Op<"conv", [Pure]> {
  let summary = "Convolves a float tensor with a kernel that may be scaled";
  let description = [{
    The input is `[batch, spatial.., channels]` and the kernel `[outputs, K]`, where
    K runs over the window and then a group's channels. With `channels_first` the
    input and the result are `[batch, channels, spatial..]`, and K runs over the
    channels and then the window, as in PyTorch. Padding is zeros, the kernel is
    not flipped, and sums are in f32.

    ```mlir
    %y = sl.conv %x, %w window [3, 3] strides [1, 1] dilations [1, 1]
        padding [1, 1] [1, 1] {groups = 2}
        : tensor<1x8x8x64xf32>, !sl.scaled<16x288, ...> -> tensor<1x8x8x16xf32>
    ```
  }];
  let arguments = (ins SL_FloatTensor:$input, SL_DotOperand:$kernel,
                       DenseI64ArrayAttr:$window, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, DenseI64ArrayAttr:$low,
                       DenseI64ArrayAttr:$high,
                       DefaultValuedAttr<I64Attr, "1">:$groups,
                       UnitAttr:$channels_first);
  let results = (outs RankedTensorOf<[F32]>:$result);
  let assemblyFormat = [{
    $input `,` $kernel `window` $window `strides` $strides `dilations` $dilations
    `padding` $low $high attr-dict `:` type($input) `,` type($kernel) `->` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    size_t getChannelDim() { return getChannelsFirst() ? 1 : getWindow().size() + 1; }
    size_t getSpatialDim(size_t index) { return index + 1 + getChannelsFirst(); }
  }];
}

#endif // SCALELOOM_DIALECT_SL_IR_SLSTRUCTUREOPS_TD
