//===- SLDialect.td - The sl dialect --------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLDIALECT_TD
#define SCALELOOM_DIALECT_SL_IR_SLDIALECT_TD

include "mlir/IR/DialectBase.td"

def SL_Dialect : Dialect {
  let name = "sl";
  let cppNamespace = "::mlir::sl";
  let summary = "Block-scaled tensors and their dot products";
  let description = [{
    Block-scaled code goes wrong when a fact is left unstated: a packed tensor's
    logical shape, the layout of its scales, the accumulator's type. This
    dialect states each in a type, and verifies it.

    It also gives meaning to these attributes of a function:

    - `sl.weight`, on an argument: it is fixed when the model is loaded.
    - `sl.unsigned`, on an argument or a result: its integers are unsigned.
    - `sl.max_m = 512`: every `?` in the function is one and the same extent,
      and at most this.
    - `sl.bounds = {b = 8, t = 512}`, in its place: the function names its extents.
      Each argument with a `?` then has `sl.extents = ["b", "t + 1"]`, a formula for
      each, and `sl.conditions = ["t >= 4"]` is what a call must satisfy besides.

    A dot, or the op that is imported as one, can be pinned: `sl.kernel = "dl_dot2"`
    names its kernel or a family of them, and `sl.tile = [64, 128]` the rows and columns
    that one block of a GPU computes. `sl.splits = 4` shares each tile's K among that
    many blocks. `sl.tuned` lists such choices for ranges of the dot's rows; `sl-apply-tuning`
    writes it from a tuning file.

    On a module, `sl.weights = {path = "..."}` names the checkpoint that its
    `sl.parameter` ops read. Its `config` holds what an imported model took from
    that checkpoint's config, and weights with other settings are refused.

    With `sl.ranks = 4`, that many processes run the module's one program side by side.
    Each is given the same arguments, and rank 0's results count.
  }];

  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;

  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kWeightAttr = "sl.weight";
    static constexpr ::llvm::StringLiteral kUnsignedAttr = "sl.unsigned";
    static constexpr ::llvm::StringLiteral kMaxMAttr = "sl.max_m";
    static constexpr ::llvm::StringLiteral kBoundsAttr = "sl.bounds";
    static constexpr ::llvm::StringLiteral kExtentsAttr = "sl.extents";
    static constexpr ::llvm::StringLiteral kConditionsAttr = "sl.conditions";
    static constexpr ::llvm::StringLiteral kWeightsAttr = "sl.weights";
    static constexpr ::llvm::StringLiteral kRanksAttr = "sl.ranks";
    static constexpr ::llvm::StringLiteral kKernelAttr = "sl.kernel";
    static constexpr ::llvm::StringLiteral kTileAttr = "sl.tile";
    static constexpr ::llvm::StringLiteral kSplitsAttr = "sl.splits";
    static constexpr ::llvm::StringLiteral kTunedAttr = "sl.tuned";
    /// The attributes that take a choice away from the compiler.
    static constexpr ::llvm::StringLiteral kPins[] = {kKernelAttr, kTileAttr, kSplitsAttr};
    static bool hasPin(Operation *op);

    /// Lets IR in this context write `#sl.layout<name>`. Fails if the name is taken.
    /// Call it before any pass runs.
    ::llvm::LogicalResult addLayoutName(::llvm::StringRef name,
                                        const ::scaleloom::Layout &layout);
    /// Reads a name, ours or an added one, or a list of digits.
    std::optional<::scaleloom::Layout> parseLayout(::llvm::StringRef text,
                                                   std::string &error) const;
    std::optional<::llvm::StringRef>
    getLayoutName(const ::scaleloom::Layout &layout) const;

  private:
    std::vector<std::pair<std::string, ::scaleloom::Layout>> layoutNames;

    void registerAttributes();
    void registerTypes();

  public:
  }];
}

#endif // SCALELOOM_DIALECT_SL_IR_SLDIALECT_TD
