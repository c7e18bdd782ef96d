//===- Scan.h - cumsum and its kin ------------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_SCAN_H
#define SCALELOOM_SCAN_H

#include "Combiner.h"

namespace mlir::sl {

/// Whether a reduction from `start`, a tensor of rank 0, may be a scan.
bool canScan(const Combiner &combine, Value start);

/// The partial results of a cumulative reduction of the first operand.
Value createScan(SourceOp &source, Combiner &combine, Value start, size_t dim,
                 bool isReversed);

/// JAX has a custom call for a window with a dynamic size, which names its
/// reducer. This makes it a `reduce_window` with that region, whose operands
/// are the input, its initial value, and the window's five shape tensors.
void respellDynamicWindows(ModuleOp module);
bool isDynamicWindow(Operation *op);
LogicalResult translateDynamicWindow(SourceOp &source);

} // namespace mlir::sl

#endif // SCALELOOM_SCAN_H
