//===- Passes.h - Conversions into and out of sl ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_CONVERSION_PASSES_H
#define SCALELOOM_CONVERSION_PASSES_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace mlir {
class RewritePatternSet;
} // namespace mlir

namespace mlir::sl {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "scaleloom/Conversion/Passes.h.inc"

/// Whether `convert-stablehlo-to-sl` knows an op, named without its dialect.
bool isSupportedStableHLOOp(StringRef name);

void populateTosaToSLPatterns(RewritePatternSet &patterns);

/// For `sl.dot`, `sl.quantize`, `sl.dequantize` and `sl.relayout` on values
/// that have parts. They leave `sl.assemble` and `sl.disassemble`, which fold
/// away within a region.
void populateSLToLinalgPatterns(RewritePatternSet &patterns);

} // namespace mlir::sl

#endif // SCALELOOM_CONVERSION_PASSES_H
