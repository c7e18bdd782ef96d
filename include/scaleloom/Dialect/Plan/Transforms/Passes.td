//===- Passes.td - Passes on the plan dialect --------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_TD
#define SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def ElideCopies : Pass<"plan-elide-copies", "ModuleOp"> {
  let summary = "Remove a copy by giving its source and destination the same memory";
  let description = [{
    A loop then writes its next values over the last ones, and a KV cache is updated in
    place. The copies in the innermost loops are tried first.
  }];
}

def AssignOffsets : Pass<"plan-assign-offsets", "ModuleOp"> {
  let summary = "Place each allocation in its space";
  let description = [{
    Allocations of an arena share bytes unless they are in use at the same time: each
    takes the first gap that is large enough. A space whose allocations all have offsets
    is left as it is, and any other is placed afresh.
  }];
}

#endif // SCALELOOM_DIALECT_PLAN_TRANSFORMS_PASSES_TD
