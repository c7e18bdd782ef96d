//===- ScaleRelayouts.h - Work that only moves scales -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_SCALERELAYOUTS_H
#define SCALELOOM_DIALECT_SL_UTILS_SCALERELAYOUTS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"

namespace mlir::sl {

/// The ops under `root` that pass over a tensor of scales only to move its
/// bytes: relayouts, parameters that are stored another way, and the
/// transposes, slices, pads and concatenations that were not absorbed.
SmallVector<Operation *> findScaleRelayouts(Operation *root);

/// Whether `op` is outside any `sl.at_load`.
bool isPerCall(Operation *op);

/// "panels", "fragments", the name of a layout, or its digits in quotes.
std::string describeStorage(ScaledType type);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_SCALERELAYOUTS_H
