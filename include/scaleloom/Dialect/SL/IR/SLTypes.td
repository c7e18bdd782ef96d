//===- SLTypes.td - The scaled type ---------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLTYPES_TD
#define SCALELOOM_DIALECT_SL_IR_SLTYPES_TD

include "scaleloom/Dialect/SL/IR/SLAttributes.td"

def SL_ScaledType : TypeDef<SL_Dialect, "Scaled"> {
  let mnemonic = "scaled";
  let summary = "a block-scaled tensor";
  let description = [{
    Codes and all of their scales, as one value of shape `[batch.., rows, K]`.
    Blocks run along K. The type states how the first level's scales are laid
    out, or that everything is packed: into the panels that CPU kernels read, or
    into the fragments of a GPU's bf16 or i8 MMAs.

    ```mlir
    !sl.scaled<?x896, #nvfp4, scales = #sl.layout<row_major>>
    !sl.scaled<4864x896, #nvfp4, scales = #sl.layout<swizzled_128x4>>
    !sl.scaled<130x96, #mxfp8, scales = #sl.layout<swizzled_128x4>, padding = zero>
    !sl.scaled<4864x896, #nvfp4, panels>
    !sl.scaled<4864x896, #nvfp4, fragments<bf16>>
    !sl.scaled<2x16x200, #sl.format<si8>>
    ```

    Padding may hold anything, unless `padding = zero` promises zero bytes. That is left out
    of a type whose scales have no padding.

    It is a type and not a tensor encoding because upstream ops drop an
    encoding silently.
  }];
  let parameters = (ins
    ArrayRefParameter<"int64_t">:$shape,
    "FormatAttr":$formatAttr,
    OptionalParameter<"LayoutAttr">:$layoutAttr,
    "bool":$packed,
    "bool":$zeroPadded,
    "std::optional<::scaleloom::MmaType>":$fragments);
  let builders = [
    TypeBuilder<(ins "ArrayRef<int64_t>":$shape, "FormatAttr":$formatAttr,
                     "LayoutAttr":$layoutAttr, "bool":$packed, "bool":$zeroPadded), [{
      return $_get($_ctxt, shape, formatAttr, layoutAttr, packed, zeroPadded,
                   std::optional<::scaleloom::MmaType>());
    }]>
  ];
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;

  let extraClassDeclaration = [{
    /// A format with no scales ignores `layout`.
    static ScaledType getUnpacked(MLIRContext *context, ArrayRef<int64_t> shape,
                                  const Format &format,
                                  const Layout &layout = {});
    ScaledType withLayout(const Layout &layout) const;
    ScaledType inPanels() const;
    ScaledType inFragments(::scaleloom::MmaType mma) const;
    ScaledType withZeroPadding() const;

    bool isInPanels() const { return getPacked() && !getFragments(); }
    const Format &getFormat() const { return getFormatAttr().getValue(); }
    /// Row-major if the type states none.
    Layout getLayout() const;
    int64_t getRows() const { return getShape().drop_back().back(); }
    int64_t getColumns() const { return getShape().back(); }

    /// Whether the first level's scales can have padding, at any dynamic size.
    bool hasPadding() const;
    /// Whether a library may read that padding.
    bool isClean() const { return getZeroPadded() || !hasPadding(); }

    /// The types of the codes and then of each level's scales, padding
    /// included. Rows that are dynamic stay so.
    SmallVector<RankedTensorType> getPartTypes() const;
  }];
}

def SL_StackType : TypeDef<SL_Dialect, "Stack"> {
  let mnemonic = "stack";
  let summary = "layers of one type, each stored as a value of its own would be";
  let description = [{
    Unlike the matrices of a batch, each layer has its own global scale, and starts on
    an aligned address. So any kernel can read one in place.

    ```mlir
    !sl.stack<24 x !sl.scaled<4864x896, #nvfp4, panels>>
    ```
  }];
  let parameters = (ins "int64_t":$count, "Type":$layerType);
  let assemblyFormat = "`<` $count `x` $layerType `>`";
}

#endif // SCALELOOM_DIALECT_SL_IR_SLTYPES_TD
