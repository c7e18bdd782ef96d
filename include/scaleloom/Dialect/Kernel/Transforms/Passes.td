//===- Passes.td - Passes on the kernel dialect ------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_TD
#define SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

def DispatchOnM : Pass<"kernel-dispatch-on-m", "ModuleOp"> {
  let summary = "Give an `adaptive` dot a second kernel, for calls with few rows";
  let description = [{
    The dot goes into a `kernel.dispatch`, beside a copy that is routed to the kernel for
    few rows. It runs before the conversions, as the two may belong to different back
    ends. A relayout that only the larger kernel needs moves into its branch. If no call
    can have many rows, only the copy stays.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The chip, unless the module has one">,
    Option<"cudnnVersion", "cudnn-version", "std::string", "",
           "The oldest cuDNN that the plan must run with">
  ];
  let dependentDialects = ["::mlir::sl::kernel::KernelDialect"];
}

def DispatchTuned : Pass<"kernel-dispatch-tuned", "ModuleOp"> {
  let summary = "Give a dot with `sl.tuned` a branch for each tuned range of its rows";
  let description = [{
    A choice for `rows = N` serves the calls with more than N / 2 rows and up to N, in a
    pinned copy of the dot. It is skipped, with a remark, if its kernel cannot read the
    operands as they are stored: no weight is stored twice. A library that was chosen is not
    pinned, so that it gets a backup.
  }];
  let dependentDialects = ["::mlir::sl::kernel::KernelDialect"];
}

def AddBackups : Pass<"kernel-add-backups", "ModuleOp"> {
  let summary = "Give a `replaceable` dot one of our kernels, for where its library fails";
  let description = [{
    The dot goes into a `kernel.try`, beside a copy that is routed to the best of our
    kernels that reads the same operands, so no weight is stored twice. A relayout that
    only this dot needs moves into each branch that needs it. A pinned dot is left alone.
  }];
  let options = [
    Option<"target", "target", "std::string", "", "The chip, unless the module has one">,
    Option<"cudnnVersion", "cudnn-version", "std::string", "",
           "The oldest cuDNN that the plan must run with">
  ];
  let dependentDialects = ["::mlir::sl::kernel::KernelDialect"];
}

def FusePrologues : Pass<"kernel-fuse-prologues", "ModuleOp"> {
  let summary = "Have dots of a few rows normalize, convert and quantize as they read";
  let description = [{
    The launches that make a dot's left operand become a `kernel.prologue`, if a call
    with one row then needs none of them. They may be a norm, in any spelling that sums
    once along each row, a conversion and a quantizer. A norm that must still be in
    memory, as for a prompt, becomes one `store_rows` launch. A launch that has a grid
    is left alone.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def CopyLayers : Pass<"kernel-copy-layers", "ModuleOp"> {
  let summary = "Copy a layer whose index only a GPU has, so that the host need not wait";
  let description = [{
    The `sl.pick` becomes a launch that copies the layer as it is packed, with a remark. The
    call can then be captured as a graph. If the host waits for a condition anyway, it also
    reads the index, and the layer stays where it is.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::linalg::LinalgDialect",
                           "::mlir::tensor::TensorDialect"];
}

def BranchOnRows : Pass<"kernel-branch-on-rows", "ModuleOp"> {
  let summary = "Give a dot with dynamic rows a launch for each range of them";
  let description = [{
    A tile that suits 4,096 rows wastes most of its work on 20. Each kernel names the
    numbers of rows at which it wants another tile, and the launch is copied into a
    `kernel.dispatch` for each. A launch that has a tile, and a backup, are left alone.
  }];
}

def MergeDispatches : Pass<"kernel-merge-dispatches", "ModuleOp"> {
  let summary = "Give dots that share their left operand one dispatch";
  let description = [{
    The later `kernel.dispatch` moves up into the earlier one, unless it needs a step
    between them or would pass one that uses state. Equal launches in a branch become one.
    A launch whose results only one branch reads then moves into that branch. If several
    branches read it, each gets a copy, provided that a call with one row then skips the
    launch.
  }];
}

def ChooseTiles : Pass<"kernel-choose-tiles", "ModuleOp"> {
  let summary = "Give each launch and CPU loop its tile, and each launch its grid";
  let description = [{
    Each kernel's cost model chooses its tile, for the chip and for the largest extent at
    which it runs. A tile that is there already stays.
    The grid, threads and shared memory follow from it.
  }];
}

def SplitK : Pass<"kernel-split-k", "ModuleOp"> {
  let summary = "Split the K of a dot that has too few blocks to fill its chip";
  let description = [{
    The blocks of a tile then store partial sums, and the last to finish adds them in
    order and runs the epilogue; for a DL GEMM, a second launch does. So the result does
    not vary from run to run, and integer sums stay exact. It takes launches that have a
    grid. `splits` in the config overrides the cost model, and `splits = 1` keeps K whole.
  }];
}

def JoinLaunches : Pass<"kernel-join-launches", "ModuleOp"> {
  let summary = "Run dots of a few rows that share their left operand as one launch";
  let description = [{
    They go into a `kernel.siblings`. Their kernels, formats, epilogues and splits may
    differ. They need equal threads and equal tiles along the dynamic extent, and none may
    read another's result, or have clusters, tensor maps or persistent blocks.
  }];
}

#endif // SCALELOOM_DIALECT_KERNEL_TRANSFORMS_PASSES_TD
