//===- SLToROCDL.cpp - Lowering to our kernels for AMD --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The patterns are in lib/Backend/ROCDL, and in lib/Backend/GPU.
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTOROCDL
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ConvertSLToROCDLPass
    : BackendConversion<sl::impl::ConvertSLToROCDLBase<ConvertSLToROCDLPass>> {
  using BackendConversion::BackendConversion;

  void runOnOperation() override { convert("rocdl"); }
};
} // namespace
