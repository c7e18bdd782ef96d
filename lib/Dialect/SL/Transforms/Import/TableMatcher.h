//===- TableMatcher.h - Codes and scales behind a table ---------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABLEMATCHER_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABLEMATCHER_H

#include "Dequantization.h"

namespace mlir::sl {

/// Matches a tensor that is a function of narrow integers, if it takes the
/// values of some element type, times a constant or, as `ldexp` gives, times
/// powers of two. What it builds goes where `builder` stands.
std::optional<Dequantization> matchTable(OpBuilder &builder, Value tensor);

/// If `scale` is a power of two that a narrow integer determines, gives it the
/// type E8M0. That has no zero, so the codes become 0 where the scale was.
void narrowToExponents(OpBuilder &builder, MatchedScale &scale,
                       Dequantization &match);

/// Gives 4 bits to integer codes of 8 that were unpacked from nibbles.
void narrowToNibbles(OpBuilder &builder, Dequantization &match);

/// Nothing unless each element of a float tensor is known to be an integer.
std::optional<scaleloom::IntegerRange> findIntegerRange(Value tensor);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_TABLEMATCHER_H
