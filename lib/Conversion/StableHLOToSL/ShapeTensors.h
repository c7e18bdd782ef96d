//===- ShapeTensors.h - Small integer tensors, as formulas ------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// StableHLO computes a dynamic shape as a tensor, from `get_dimension_size`.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SHAPETENSORS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SHAPETENSORS_H

#include "scaleloom/Dialect/SL/Utils/Extents.h"

namespace mlir::sl {

/// "eq", "ge" and so on. Empty unless `op`, which may be null, is a compare of
/// two operands.
std::string getComparison(Operation *op);

class ShapeTensorReader {
public:
  explicit ShapeTensorReader(std::function<Extents(Value)> getShape)
      : getShape(std::move(getShape)) {}

  /// Says what a tensor of rank 0 holds.
  void define(Value scalar, const Extent &formula) {
    known[{scalar, 0}] = formula;
  }
  /// The element at a row-major `index`, if it follows from sizes and
  /// constants. A boolean is 0 or 1.
  std::optional<Extent> read(Value tensor, int64_t index);

private:
  std::optional<Extent> compute(Operation *op, int64_t index);
  std::optional<Extent> computeElementwise(Operation *op, int64_t index);
  std::optional<Extent> readRoundedDown(Operation *select, int64_t index);

  std::function<Extents(Value)> getShape;
  DenseMap<std::pair<Value, int64_t>, std::optional<Extent>> known;
  int depth = 0;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SHAPETENSORS_H
