//===- Evaluation.h - Interpreting ops at compile time ----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_EVALUATION_H
#define SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_EVALUATION_H

#include "mlir/IR/ValueRange.h"

#include <optional>
#include <vector>

namespace mlir::sl {

/// The bit patterns of a tensor's elements, or of a scalar at several points.
using BitPatterns = std::vector<uint64_t>;

/// Whether `value` comes from constants alone, by few and small ops.
bool isCompileTimeConstant(Value value);

/// Interprets `scalar` at each point for which `values` give its `variables`.
/// Nothing if it also depends on anything but compile-time constants.
std::optional<BitPatterns> evaluateScalar(Value scalar, ValueRange variables,
                                          ArrayRef<BitPatterns> values);

/// Nothing unless `tensor` is a compile-time constant.
std::optional<BitPatterns> evaluateTensor(Value tensor);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_DIALECT_SL_TRANSFORMS_IMPORT_EVALUATION_H
