//===- SLAttributes.td - Formats and layouts ------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLATTRIBUTES_TD
#define SCALELOOM_DIALECT_SL_IR_SLATTRIBUTES_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "scaleloom/Dialect/SL/IR/SLDialect.td"

def SL_FormatAttr : AttrDef<SL_Dialect, "Format"> {
  let mnemonic = "format";
  let summary = "What the codes of a scaled tensor mean";
  let description = [{
    An element is worth `(code - zero)` times its scale at every level. A level
    has one scale per block of `[rows, columns]`; `*` spans the axis. The
    product is exact, unless `round` names the type that it is rounded to.
    The product of the `offset` levels, if there are any, is added. Common formats
    can be written by name.

    ```mlir
    #sl.format<f4E2M1FN, scales = [f8E4M3FN per [1, 16], f32 per [*, *]]>
    #sl.format<ui4, zero = 8, scales = [f16 per [1, 32]]>
    #sl.format<si8, scales = [bf16 per [1, *]], round = bf16>
    #sl.format<ui4, scales = [f16 per [1, 32]], offset = [f16 per [1, 32]]>
    #sl.format<mxfp4>
    ```
  }];
  let parameters = (ins AttrOrTypeParameter<"::scaleloom::Format", "">:$stored);
  let hasCustomAssemblyFormat = 1;
  let genAccessors = 0;
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{ const Format &getValue() const; }];
}

def SL_LayoutAttr : AttrDef<SL_Dialect, "Layout"> {
  let mnemonic = "layout";
  let summary = "The order in which a matrix of scales is stored";
  let description = [{
    A scale's address is a mixed-radix number whose digits are parts of its row `r` and its
    column `c`, such as `r/32%4`. A layout lists those digits, slowest first. Names are
    aliases, so these three are one attribute:

    ```mlir
    #sl.layout<swizzled_128x4>
    #sl.layout<scale_vec_1x>
    #sl.layout<"r/128, c/4, r%32, r/32%4, c%4">
    ```
  }];
  let parameters = (ins AttrOrTypeParameter<"::scaleloom::Layout", "">:$stored);
  let hasCustomAssemblyFormat = 1;
  let genAccessors = 0;
  let extraClassDeclaration = [{ const Layout &getValue() const; }];
}

// The numbers are those of scaleloom::QuantizeRule.
def SL_Rule : I32EnumAttr<"Rule", "how scales are chosen", [
    I32EnumAttrCase<"Floor", 0, "floor">,
    I32EnumAttrCase<"RoundUp", 1, "round_up">,
    I32EnumAttrCase<"Nearest", 2, "nearest">,
    I32EnumAttrCase<"Ggml", 3, "ggml">,
    I32EnumAttrCase<"Xla", 4, "xla">]> {
  let cppNamespace = "::mlir::sl";
}

#endif // SCALELOOM_DIALECT_SL_IR_SLATTRIBUTES_TD
