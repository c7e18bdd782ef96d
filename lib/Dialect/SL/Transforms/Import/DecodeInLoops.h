//===- DecodeInLoops.h - Loops that read codes in place ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DECODEINLOOPS_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DECODEINLOOPS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::sl {

/// Has two kinds of loop decode codes as they read them, so that no tensor of
/// floats is kept: a lookup, as of embeddings, and a dot of two dynamic
/// operands.
void decodeInLoops(func::FuncOp function, bool knowsExtent);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_DECODEINLOOPS_H
