//===- SLToCPU.cpp - Lowering to the CPU's steps --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The patterns are in lib/Backend/CPU.
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTOCPU
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ConvertSLToCPUPass
    : BackendConversion<sl::impl::ConvertSLToCPUBase<ConvertSLToCPUPass>> {
  using BackendConversion::BackendConversion;

  void runOnOperation() override { convert("cpu"); }
};
} // namespace
