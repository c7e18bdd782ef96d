//===- MoveMatcher.h - Moves that follow a dequantization -------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_MOVEMATCHER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_MOVEMATCHER_H

#include "Dequantization.h"

namespace mlir::sl {

/// Matches a slice, a gather, a scatter of rows, a pad, a join or a choice of
/// tensors that `matchSource` matches, by moving their codes and their scales
/// alike. What it builds goes where `builder` stands.
std::optional<Dequantization>
matchMove(OpBuilder &builder, Value tensor,
          function_ref<std::optional<Dequantization>(Value)> matchSource);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_MOVEMATCHER_H
