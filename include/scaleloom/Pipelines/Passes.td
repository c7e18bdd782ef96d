//===- Passes.td - Passes that run the pipelines -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_PASSES_TD
#define SCALELOOM_PIPELINES_PASSES_TD

include "mlir/Pass/PassBase.td"

def ApplyTuning : Pass<"sl-apply-tuning", "func::FuncOp"> {
  let summary = "Give each dot the variants that won in a tuning file";
  let description = [{
    It runs before routing. A dot gets `sl.tuned`, with the kernel, tile and splits of each
    entry for its chip, formats and shape, fastest first. If its rows are static, it is also
    pinned to the fastest. A dot that has a pin already is left alone.

    Each entry is checked by lowering a dot of its own. One that these kernels no longer
    offer gives a warning, and is left out. A file that cannot be read is an error.
  }];
  let options = [
    Option<"file", "file", "std::string", "", "What `scaleloom tune` wrote">,
    Option<"target", "target", "std::string", "\"host\"", "The chip">,
    Option<"kernel", "kernel", "std::string", "", "Use only the entries of this kernel">,
    Option<"backend", "backend", "std::string", "", "Use only the entries of this back end">,
    Option<"cudnnVersion", "cudnn-version", "std::string", "",
           "The oldest cuDNN that the plan must run with">
  ];
}

#endif // SCALELOOM_PIPELINES_PASSES_TD
