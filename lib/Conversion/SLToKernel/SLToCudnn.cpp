//===- SLToCudnn.cpp - Lowering to cuDNN's graphs -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The patterns are in lib/Backend/Cudnn.
//
//===----------------------------------------------------------------------===//

#include "BackendConversion.h"

namespace mlir::sl {
#define GEN_PASS_DEF_CONVERTSLTOCUDNN
#include "scaleloom/Conversion/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct ConvertSLToCudnnPass
    : BackendConversion<sl::impl::ConvertSLToCudnnBase<ConvertSLToCudnnPass>> {
  using BackendConversion::BackendConversion;

  void runOnOperation() override { convert("cudnn"); }
};
} // namespace
