//===- SLToNVVM.cpp - Lowering to our kernels for NVIDIA ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The patterns are in lib/Backend/NVVM, and in lib/Backend/GPU.
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTONVVM
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ConvertSLToNVVMPass
    : BackendConversion<sl::impl::ConvertSLToNVVMBase<ConvertSLToNVVMPass>> {
  using BackendConversion::BackendConversion;

  void runOnOperation() override { convert("nvvm"); }
};
} // namespace
