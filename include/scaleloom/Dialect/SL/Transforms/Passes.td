//===- Passes.td - Passes on the sl dialect -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_TD
#define SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

class SL_FunctionPass<string name> : Pass<name, "func::FuncOp"> {
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "sl::SLDialect", "tensor::TensorDialect"];
}

def NormalizeMovement : SL_FunctionPass<"sl-normalize-movement"> {
  let summary = "Rewrite packs and similar ops as reshapes, transposes, pads and slices";
  let description = [{
    `linalg.pack`, `linalg.unpack`, `tensor.reshape` and a `tensor.insert_slice`
    into a constant become reshapes, transposes, pads and slices.
  }];
  let options = [
    Option<"onlyAssembled", "only-assembled", "bool", "false",
           "Leave alone whatever does not feed an sl.assemble">
  ];
}

def InlineResources : SL_FunctionPass<"sl-inline-resources"> {
  let summary = "Give each constant that names a `dense_resource` its elements";
}

def WidenReductions : SL_FunctionPass<"sl-widen-reductions"> {
  let summary = "Keep the running sum or product of narrow floats in f32";
  let description = [{
    In bf16, 256 + 1 is 256. So a `linalg` op that adds or multiplies into a float
    narrower than f32 gets a result of f32, which is rounded once at the end.
  }];
}

def PrepareEntry : Pass<"sl-prepare-entry", "ModuleOp"> {
  let summary = "Keep the entry function, mark its weights and check its types";
  let description = [{
    Earlier hoisting is undone, so that the pipeline can run on its own output.
  }];
  let options = [
    ListOption<"weightArgs", "weight-args", "unsigned",
               "The arguments that are fixed at load">,
    Option<"maxM", "max-m", "int64_t", "0",
           "The bound on the only extent, or on each named one that has none">,
    ListOption<"bounds", "bounds", "std::string",
               "The bounds on named extents, as in b=8,t=512">
  ];
  let dependentDialects = ["sl::SLDialect"];
}

def MergeExtents : SL_FunctionPass<"sl-merge-extents"> {
  let summary = "Collapse adjacent dynamic dimensions of a loop into one";
  let description = [{
    A dot takes `[b, t, K]` as `[b*t, K]`. This pass gives the norms, quantizers and
    activations around it the same form, so that they meet it without a reshape
    between, and fuse with it as they do in a function with one extent.

    A loop is merged only if that leaves it one dynamic dimension.
  }];
}

def ShardModel : Pass<"sl-shard-model", "ModuleOp"> {
  let summary = "Turn a model into the program that each of several ranks runs";
  let description = [{
    A dot whose K comes from the results of other dots, through ops that keep heads or
    channels apart, is cut along K and followed by `sl.all_reduce`. Those other dots are
    cut along N. That covers attention, the delta rule, MLPs and each expert. A table of
    embeddings and the dot that gives a result are cut by rows, and `sl.all_gather` joins
    that result.

    Each `sl.parameter` that is cut names the rank's share, as in
    `"q_proj.weight[rows 64/128]"`. A split that cuts a head or a block is an error.
  }];
  let options = [
    Option<"ranks", "ranks", "int64_t", "0", "How many ranks; 0 leaves the module as it is">
  ];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "sl::SLDialect", "tensor::TensorDialect"];
}

def SinkAllReduces : SL_FunctionPass<"sl-sink-all-reduces"> {
  let summary = "Move each `sl.all_reduce` past the loops that are linear in its sum";
  let description = [{
    A term that the loop adds, such as a bias or the residual, is then added on rank 0 only.
    This has three gains: the loop can fuse into a dot's epilogue, a token's experts are
    mixed before they are sent, and shared and routed experts need only one collective.
  }];
}

def LowerShards : SL_FunctionPass<"sl-lower-shards"> {
  let summary = "Write each `sl.shard` as a loop that reads `sl.rank`";
  let description = [{
    It runs late, so that raising sees a rank's codes and scales as plain tensors.
  }];
}

def MarkWeights : Pass<"sl-mark-weights", "ModuleOp"> {
  let summary = "Give arguments of the entry function the attribute `sl.weight`";
  let options = [
    ListOption<"weightArgs", "weight-args", "unsigned",
               "The arguments that are fixed at load">
  ];
  let dependentDialects = ["sl::SLDialect"];
}

def BindWeights : Pass<"sl-bind-weights", "ModuleOp"> {
  let summary = "Check each `sl.parameter` against a checkpoint";
  let description = [{
    Each option overrides what the module's `sl.weights` says, and is recorded
    there. A new path discards the recorded options. With no path at all the pass does
    nothing.
  }];
  let options = [
    Option<"path", "path", "std::string", "", "A file or a folder">,
    Option<"scaleLayout", "scale-layout", "std::string", "", "The layout of its block scales">,
    Option<"nibbleOrder", "nibble-order", "std::string", "", "low_first or high_first">,
    Option<"rank", "rank", "std::string", "", "Which rank to read of a checkpoint packed with --tp">
  ];
  let dependentDialects = ["sl::SLDialect"];
}

def LowerConvolutions : SL_FunctionPass<"sl-lower-convolutions"> {
  let summary = "Gather each window into a row, and multiply by the kernel";
  let description = [{
    Those rows repeat the input once for each element of the window. That does not pay
    where a group has very few outputs, as in a depthwise convolution, so a large one
    becomes a loop that reads the input in place.
  }];
}

def LowerStructure : SL_FunctionPass<"sl-lower-structure"> {
  let summary = "Reshape, slice, split, join and pad codes and scales alike";
}

def RaiseDequantize : SL_FunctionPass<"sl-raise-dequantize"> {
  let summary = "Give a dot the codes and scales behind its float operands";
  let description = [{
    Recognises `(codes - zero points) * scales + offset` through casts, moves and table
    lookups. It may pad K, move scales to the other operand, or split a dot at a join.
    If the graph rounds that product to f16 or bf16, the format says so, and the kernel
    does the same.
  }];
}

def AbsorbChains : SL_FunctionPass<"sl-absorb-chains"> {
  let summary = "Turn the moves in front of an `sl.assemble` into its layout";
  let description = [{
    Follows the scales back through reshapes, transposes, pads, slices,
    broadcasts and casts, and assembles the earliest tensor that holds them in
    some layout. It computes where each scale goes, so it works however a swizzle is
    spelled. A move that stays gets a remark that says why.
  }];
}

def FuseEpilogues : SL_FunctionPass<"sl-fuse-epilogues"> {
  let summary = "Move the elementwise work after a dot into its epilogue";
  let description = [{
    Takes the longest run of elementwise ops and reshapes that leaves one value
    in use. Broadcast operands are passed at their own size.
  }];
}

def OrientDots : SL_FunctionPass<"sl-orient-dots"> {
  let summary = "Put each dot's weight on the right, where kernels pack it";
  let options = [
    Option<"target", "target", "std::string", "",
           "Do nothing unless this chip's kernels pack panels">
  ];
}

def QuantizeActivations : SL_FunctionPass<"sl-quantize-activations"> {
  let summary = "Quantize the float operand of each dot whose other operand is scaled";
  let description = [{
    This changes results, so it happens only when the user asks for it.
  }];
  let options = [
    Option<"activations", "activations", "std::string", [{"exact"}],
           "exact, bf16, int8, mxfp8 or nvfp4">,
    Option<"target", "target", "std::string", "",
           "On a CPU, int8 has one scale for each super-block of a K-quant">
  ];
}

def RouteDots : SL_FunctionPass<"sl-route-dots"> {
  let summary = "Pick a kernel for each dot, and give it the layouts it takes";
  let description = [{
    A kernel that takes only the start of an epilogue leaves the rest to a loop.
    The last resort is to dequantize and then multiply, which always gives a
    remark. A dot's `sl.kernel` overrides the option `kernel`.
  }];
  let options = [
    Option<"kernel", "kernel", "std::string", "",
           "Use this kernel for every dot with a scaled operand">,
    Option<"target", "target", "std::string", [{"host"}], "The chip">,
    Option<"backend", "backend", "std::string", "",
           "Use this back end for every dot with a scaled operand">,
    Option<"cudnnVersion", "cudnn-version", "std::string", "",
           "The oldest cuDNN that the plan must run with">
  ];
}

def FoldRelayouts : SL_FunctionPass<"sl-fold-relayouts"> {
  let summary = "Cancel relayouts, or fold them into what writes the scales";
  let description = [{
    Consecutive relayouts merge, and one that changes nothing is erased. A relayout of a
    constant becomes a constant, and a quantize writes the wanted layout itself. If only the
    scales of a value are weights, their relayout is set apart so that it can be hoisted.
  }];
}

def FuseElementwise : SL_FunctionPass<"sl-fuse-elementwise"> {
  let summary = "Fuse the elementwise ops and broadcasts that no dot took";
}

def WriteScalesInPlace : SL_FunctionPass<"sl-write-scales-in-place"> {
  let summary = "Have the loop that computes scales write the layout of their dot";
  let description = [{
    This is for a quantizer that is spelled in plain ops. Its arithmetic stays as
    it is: only the place of each scale changes, for the loop that writes it and
    for those that read it. Shapes must be static.
  }];
  let options = [
    Option<"target", "target", "std::string", "",
           "Do nothing if this chip's kernels pack panels: they read any layout">
  ];
}

def HoistToLoad : SL_FunctionPass<"sl-hoist-to-load"> {
  let summary = "Move the work on weights and constants into an `sl.at_load`";
  let description = [{
    That work moves out of loops and branches too. What a dot needs of a picked layer is
    computed for every layer, by an `sl.stack`, and the call then picks from that.
  }];
}

def CountOnHost : SL_FunctionPass<"sl-count-on-host"> {
  let summary = "Turn counters, and the integers that follow from them, into scalars";
  let description = [{
    The host computes scalars, so a condition or an index that depends only on counters,
    sizes and constants never makes it wait for a device. If a loop's condition also needs
    integers from outside the loop, they are read once, in front of it.
  }];
}

def PickLayers : SL_FunctionPass<"sl-pick-layers"> {
  let summary = "Read a layer of a stack in place, with an `sl.pick`";
  let description = [{
    It takes a dynamic slice of one whole layer, if the host has the index, or if the layer is
    a quantized dot's weight. An index into a dequantized stack moves to the codes and scales.
  }];
}

def SettleControl : SL_FunctionPass<"sl-settle-control"> {
  let summary = "Make loops and branches ready to be lowered";
  let description = [{
    Invariant ops move out of their loops, and a scatter in a loop becomes `in_place`. A
    large constant splat that a loop carries becomes a fill, so that the plan need not store
    it. Generated code reads only tensors, so it gets each counter in one.
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "scf::SCFDialect", "tensor::TensorDialect"];
}

def MergeSiblings : SL_FunctionPass<"sl-merge-siblings"> {
  let summary = "Run the CPU's dots that share a left operand as one command";
  let description = [{
    The activations are then staged once, and the threads synchronize once. Each dot keeps
    its own weights, scales and epilogue.
  }];
}

def CleanUp : SL_FunctionPass<"sl-clean-up"> {
  let summary = "Fold, merge and erase ops, but leave foreign ones alone";
  let description = [{
    It stands in for `canonicalize` and `cse` in a host's IR, and touches only `sl`,
    `arith`, `linalg` and `tensor`.
  }];
}

def CarryLayouts : Pass<"sl-carry-layouts", "ModuleOp"> {
  let summary = "Pass scaled values through calls and loops in the layout that is wanted";
  let description = [{
    Codes and scales that are assembled after a call, a return, `scf.for`, `scf.while`
    or `scf.if` cross it as one value. A relayout that every use wants moves to before the
    call or the loop, and so does a loop-invariant one. There it can fold into whatever
    wrote the scales. A public function keeps its signature.
  }];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "sl::SLDialect", "tensor::TensorDialect"];
}

def SplitPrepare : Pass<"sl-split-prepare", "ModuleOp"> {
  let summary = "Split a function with weight arguments into `prepare` and `run`";
  let description = [{
    `@f_prepare` takes the arguments that are marked `sl.weight`, lays them out, and
    returns a state. `@f_run` takes the other arguments and then that state. For
    `@main` they are `@prepare` and `@run`. The function itself stays, and calls both,
    only if something calls it.
  }];
  let dependentDialects = ["func::FuncDialect"];
}

def ExpandNarrowFloats : SL_FunctionPass<"sl-expand-narrow-floats"> {
  let summary = "Compute scalars narrower than f32 in f32, with integer casts";
  let description = [{
    Each op still rounds to its own type. Upstream has no lowering for most of
    these casts, and LLVM's need helpers that a plan cannot link to.
  }];
}

#endif // SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_TD
