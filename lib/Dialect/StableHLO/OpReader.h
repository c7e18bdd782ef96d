//===- OpReader.h - The custom syntax of StableHLO ops ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_STABLEHLO_OPREADER_H
#define SCALELOOM_LIB_DIALECT_STABLEHLO_OPREADER_H

#include "mlir/IR/OpImplementation.h"

namespace mlir::sl {

/// Parses the custom syntax of the StableHLO, CHLO or Shardy op that `state`
/// names, and fills `state` with that op's generic form.
ParseResult readStandInOp(OpAsmParser &parser, OperationState &state);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_STABLEHLO_OPREADER_H
