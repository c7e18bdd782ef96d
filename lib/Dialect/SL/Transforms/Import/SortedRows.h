//===- SortedRows.h - Rows that are gathered once dequantized ---*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SORTEDROWS_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SORTEDROWS_H

#include "BlockedOperand.h"

namespace mlir::sl {

/// If `matrix` is whole rows of a dequantized matrix, gathers their codes and
/// their scales instead. Unlike `matchMove`, it takes a dynamic number of rows.
std::optional<ScaledParts> gatherScaledRows(OpBuilder &builder, Value matrix,
                                            MatchMisses &misses);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_SORTEDROWS_H
