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

def PrepareEntry : Pass<"sl-prepare-entry", "ModuleOp"> {
  let summary = "Keep the entry function, mark its weights and check its types";
  let description = [{
    Earlier hoisting is undone, so that the pipeline can run on its own output.
  }];
  let options = [
    ListOption<"weightArgs", "weight-args", "unsigned",
               "The arguments that are fixed at load">,
    Option<"maxM", "max-m", "int64_t", "0",
           "The bound on the dynamic extent, if the function states none">
  ];
  let dependentDialects = ["sl::SLDialect"];
}

def RaiseDequantize : SL_FunctionPass<"sl-raise-dequantize"> {
  let summary = "Give a dot the codes and scales behind its float operands";
  let description = [{
    Recognises `(codes - zero) * scales` through any casts, reshapes, transposes
    and broadcasts. If the graph rounds that product to f16 or bf16, the format
    says so, and the kernel does the same.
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
}

def QuantizeActivations : SL_FunctionPass<"sl-quantize-activations"> {
  let summary = "Narrow each plain operand that meets a scaled one";
  let description = [{
    This changes results, so it happens only when the user asks for it.
  }];
  let options = [
    Option<"activations", "activations", "std::string", [{"exact"}],
           "exact, bf16, int8, mxfp8 or nvfp4">
  ];
}

def RouteDots : SL_FunctionPass<"sl-route-dots"> {
  let summary = "Pick a kernel for each dot, and pack its right operand";
  let description = [{
    The last resort is to dequantize and then multiply, which always gives a
    remark.
  }];
  let options = [
    Option<"kernel", "kernel", "std::string", "",
           "Use this kernel for every dot with a scaled operand">
  ];
}

def FuseElementwise : SL_FunctionPass<"sl-fuse-elementwise"> {
  let summary = "Fuse the elementwise ops and broadcasts that no dot took";
}

def HoistToLoad : SL_FunctionPass<"sl-hoist-to-load"> {
  let summary = "Move the work on weights and constants into an `sl.at_load`";
}

def ExpandNarrowFloats : SL_FunctionPass<"sl-expand-narrow-floats"> {
  let summary = "Compute scalars narrower than f32 in f32, with integer casts";
  let description = [{
    Each op still rounds to its own type. Upstream has no lowering for most of
    these casts, and LLVM's need helpers that a plan cannot link to.
  }];
}

#endif // SCALELOOM_DIALECT_SL_TRANSFORMS_PASSES_TD
