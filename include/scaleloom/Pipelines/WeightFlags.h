//===- WeightFlags.h - Flags that name a checkpoint -------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_PIPELINES_WEIGHTFLAGS_H
#define SCALELOOM_PIPELINES_WEIGHTFLAGS_H

#include "scaleloom/Dialect/SL/Utils/WeightSource.h"

#include "llvm/Support/CommandLine.h"

namespace mlir::sl {

struct WeightFlags {
  using Text = llvm::cl::opt<std::string>;
  using Help = llvm::cl::desc;

  WeightSource get() const { return {path, scaleLayout, nibbleOrder, rank}; }

  const llvm::cl::cat &category;
  Text path{"weights", category, llvm::cl::value_desc("PATH"),
            Help("The checkpoint that sl.parameter reads")};
  Text scaleLayout{
      "scale-layout", category,
      Help("The layout of the checkpoint's scales, where shapes cannot tell: "
           "row_major, swizzled_128x4 or swizzled_32x8")};
  Text nibbleOrder{"nibble-order", category,
                   Help("The order of the checkpoint's 4-bit codes: low_first "
                        "(default) or high_first")};
  Text rank{"rank", category,
            Help("One rank of a checkpoint that was packed with --tp")};
};

} // namespace mlir::sl

#endif // SCALELOOM_PIPELINES_WEIGHTFLAGS_H
