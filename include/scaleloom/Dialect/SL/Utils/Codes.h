//===- Codes.h - Floats that were narrow codes ------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_CODES_H
#define SCALELOOM_DIALECT_SL_UTILS_CODES_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::sl {

/// A ranked tensor of an element type that we store, with any number of `?`.
bool hasStoredElements(Type type);

/// Finds the plain tensors of a function that are expanded from narrow codes,
/// however that is spelled. A dot on one has lost its quantization, and must
/// say so.
class CodeTracer {
public:
  /// Marks a loop that multiplies its first input by a weight's scales, which
  /// are no codes however narrow they are.
  static constexpr StringLiteral kAppliesScalesAttr =
      "scaleloom.applies_scales";

  explicit CodeTracer(func::FuncOp function);

  /// Whether more of the elements of `operand` come from codes than from any
  /// wider tensor. Two cases count only if `isWeight`: rows that a call looks
  /// up, as it does embeddings, and a sum of codes and floats.
  bool isExpandedFromCodes(Value operand, bool isWeight);

private:
  /// The sizes of the largest tensors that a value is made from, each cut down
  /// to the value's own.
  struct Sources {
    int64_t codes = 0, wide = 0;
    /// Whether the codes came through a lookup of rows.
    bool isLookedUp = false;
    /// Whether it is a sum, of which one term is all codes.
    bool addsCodes = false;

    bool isMostlyCodes() const { return codes > wide; }
  };

  Sources trace(Value value);
  Sources getNewData(Value value) const;
  /// `inputs` have been traced.
  Sources combine(Value value, ArrayRef<Value> inputs) const;

  DenseSet<Value> loadTime;
  DenseMap<Value, Sources> known;
};

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_CODES_H
