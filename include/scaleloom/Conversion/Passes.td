//===- Passes.td - Conversions between dialects ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_CONVERSION_PASSES_TD
#define SCALELOOM_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertStableHLOToSL : Pass<"convert-stablehlo-to-sl", "ModuleOp"> {
  let summary = "Translate StableHLO to sl, linalg, tensor and scf ops";
  let description = [{
    Inlines calls and composites, then translates op by op, with no change of
    meaning. It goes by op and attribute names and checks every operand itself,
    so it needs no particular definition of the StableHLO dialect. Narrow floats
    accumulate in f32, and a cumulative reduction becomes a scan in blocks.
  }];
  let options = [
    Option<"unlessMixed", "unless-mixed", "bool", "false",
           "Translate only a module that is StableHLO throughout. In any other, "
           "warn of a StableHLO dot that stays">,
    Option<"raiseRaggedDots", "raise-ragged-dots", "bool", "false",
           "Also make an sl.ragged_dot of a dot_general that masks its rows for "
           "each group, or whose weights are gathered by ids">,
    ListOption<"weightArgs", "weight-args", "unsigned",
               "The arguments that will be fixed at load. A gather of a few of "
               "another argument's matrices is not raised">
  ];
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "scf::SCFDialect",
                           "sl::SLDialect", "tensor::TensorDialect"];
}

class SL_ConversionPass<string name> : Pass<name, "ModuleOp"> {
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "math::MathDialect", "sl::SLDialect",
                           "tensor::TensorDialect"];
}

def ConvertStableHLODotsToSL : SL_ConversionPass<"convert-stablehlo-dots-to-sl"> {
  let summary = "Translate only StableHLO's block-scaled dots, and the moves in front";
  let description = [{
    Inlines calls and composites. It then takes each `__op$block_scaled_dot`, and each
    `dot_general` whose operands are both dequantized from a format that cuDNN multiplies.
    Shapes must be static. Every other op stays as it is, unless nothing uses it.
  }];
}

def ConvertLinalgToSL : SL_ConversionPass<"convert-linalg-to-sl"> {
  let summary = "Turn a dequantization and its matmul into an `sl.dot`";
  let description = [{
    Takes `linalg.matmul` and every other contraction of floats, named or generic, that
    has a dequantized operand. The sum is then in f32, and is added to the `outs` operand.
    Any other contraction stays as it is.
  }];
  let options = [
    Option<"withFallbacks", "with-fallbacks", "bool", "false",
           "Also take an operand that comes from codes in some other way, so "
           "that routing reports it">
  ];
}

def ConvertTosaToSL : SL_ConversionPass<"convert-tosa-to-sl"> {
  let summary = "Turn `tosa.matmul_t_block_scaled` into an `sl.dot`";
  let description = [{
    Takes FP8, FP6 and FP4 codes, with a static right operand. Any other op stays as it is.
  }];
}

def ConvertSLToLinalg : SL_ConversionPass<"convert-sl-to-linalg"> {
  let summary = "Write `sl` ops and types in `linalg`, `tensor`, `arith` and `math`";
  let description = [{
    A scaled value becomes its codes and scales, in signatures and `scf` ops too. A dot
    dequantizes to f32, so a value beyond f32's range overflows. Upstream cannot lower
    most casts of FP8 and FP4: `sl-expand-narrow-floats` does.
  }];
}

def ConvertSLToMicroKernels : SL_ConversionPass<"convert-sl-to-micro-kernels"> {
  let summary = "Turn the CPU's dots, and their packing, into calls of the micro-kernel API";
  let description = [{
    Takes the dots whose weights are of rank 2 and in panels, as routing leaves the CPU's. Packed
    weights become a tensor of bytes. The calls are in private functions on memrefs, so the
    result bufferizes as it is. Epilogues become `linalg.generic`.

    The module gets two weak symbols, which a program may define. `scaleloom_pool` is the
    `SlThreadPool *` to run on, by default null. `scaleloom_fail(SlError *)` must not
    return; by default it prints the message and aborts.
  }];
  let dependentDialects = ["arith::ArithDialect", "bufferization::BufferizationDialect",
                           "func::FuncDialect", "linalg::LinalgDialect",
                           "LLVM::LLVMDialect", "memref::MemRefDialect",
                           "sl::SLDialect", "tensor::TensorDialect"];
}

def ConvertSLDotsToStableHLO : SL_ConversionPass<"convert-sl-dots-to-stablehlo"> {
  let summary = "Turn dots into `__cudnn$blockScaledDot`, on swizzled scales";
  let description = [{
    Rows are padded to 128, as XLA pads them. Global scales and the epilogue follow the
    call. A dot that cuDNN does not take is dequantized, and becomes a `dot_general`.
  }];
}

def ConvertLinalgToStableHLO : SL_ConversionPass<"convert-linalg-to-stablehlo"> {
  let summary = "Write moves and elementwise ops as StableHLO";
  let description = [{
    It takes what `convert-sl-to-linalg` makes of relayouts, dequantizations and
    epilogues, and refuses by name any other op of `arith`, `linalg` or `tensor`.
  }];
}

class SL_BackendPass<string name, list<Option> more = []> : Pass<name, "ModuleOp"> {
  let options = !listconcat(more, [
    Option<"target", "target", "std::string", "",
           "The chip that the dots were routed for. By default the module's "
           "kernel.target, or else host">,
    Option<"cudnnVersion", "cudnn-version", "std::string", "",
           "The oldest cuDNN that the plan must run with">
  ]);
  let dependentDialects = ["arith::ArithDialect", "linalg::LinalgDialect",
                           "sl::kernel::KernelDialect", "tensor::TensorDialect"];
}

def ConvertSLToCudnn : SL_BackendPass<"convert-sl-to-cudnn"> {
  let summary = "Turn the dots that are routed to cuDNN into `kernel.cudnn_matmul`";
  let description = [{
    Global scales and the epilogue become pointwise nodes. A swizzle of row-major scales
    that only one dot uses is left to cuDNN, from version 9.19. Any other op stays as it is.
  }];
}

def ConvertSLToNVVM : SL_BackendPass<"convert-sl-to-nvvm"> {
  let summary = "Turn our own dots for NVIDIA, and a call's other work, into `kernel.launch`";
  let description = [{
    Epilogues and loops are outlined, and moves that copy nothing become `kernel.view`.
    The dots of other back ends and the work at load stay as they are. Run it after
    `convert-sl-to-cudnn`, or it will launch the swizzles that cuDNN would have taken.
  }];
}

def ConvertSLToROCDL : SL_BackendPass<"convert-sl-to-rocdl"> {
  let summary = "Turn the dots for AMD, and a call's other work, into `kernel.launch`";
  let description = [{
    It works like `convert-sl-to-nvvm`. `dl_dot4` reads codes that are stored as
    `[K, N]`, so a transpose in front of it is removed.
  }];
}

def ConvertSLToCPU : SL_BackendPass<"convert-sl-to-cpu"> {
  let summary = "Turn what the host runs into `kernel.cpu_dot`, `cpu_loop` and `cpu_call`";
  let description = [{
    That is everything for a CPU, and for a GPU the body of each `sl.at_load`. Dots that
    are `merged` become `kernel.siblings`, and attention gets its cache as state.
  }];
}

def ConvertSLToBackend : SL_BackendPass<"convert-sl-to-backend", [
    Option<"backend", "backend", "std::string", "",
           "By default, every back end that the host has added">]> {
  let summary = "Apply the patterns of a back end that a host has added";
  let description = [{
    The patterns may build ops of any dialect that is loaded. Every op that the back end
    does not claim stays as it is.
  }];
}

def ConvertKernelToPlan : Pass<"convert-kernel-to-plan", "ModuleOp"> {
  let summary = "Bufferize the entry function into a `plan.program`";
  let description = [{
    Each result of a step gets memory, and views, assembles and disassembles share it. A
    function's result is written in place where it can be. `sl.at_load` becomes the list
    `plan.load`. What the calls read of that is kept with the model, and on a GPU is
    uploaded. A module that has a program already stays as it is.
  }];
  let dependentDialects = ["sl::plan::PlanDialect"];
}

#endif // SCALELOOM_CONVERSION_PASSES_TD
