//===- DotGeneral.h - The steps that translate a dot ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_DOTGENERAL_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_DOTGENERAL_H

#include "Products.h"

namespace mlir::sl {

/// One operand, and the part that each of its dimensions plays.
struct DotFactor : DotDimensions {
  /// `tensor` stands for operand `index`, and has its element type.
  static FailureOr<DotFactor> create(SourceOp &source, size_t index,
                                     const DotDimensions &dims, Value tensor);
  static FailureOr<DotFactor> read(SourceOp &source, size_t index);

  SmallVector<int64_t> getSizes(ArrayRef<int64_t> dims) const {
    return llvm::map_to_vector(
        dims, [&](int64_t dim) { return getShape(tensor.getType())[dim]; });
  }
  DotSide forLoop() const {
    return {tensor, format.element, batch, free, contracting};
  }
  bool isDynamic() const {
    return ShapedType::isDynamicShape(getShape(tensor.getType()));
  }

  Value tensor;
  Format format;
};

/// Checks that the factors fit each other and the result, whose dimensions are
/// `leading` and then those of a dot.
LogicalResult checkFactors(SourceOp &source, const DotFactor &lhs,
                           const DotFactor &rhs,
                           ArrayRef<int64_t> leading = {});

/// Narrows integers that were widened, and orders the contracting dimensions.
/// Returns false, and changes neither factor, if no kernel takes the types.
bool prepareForKernel(SourceOp &source, DotFactor &lhs, DotFactor &rhs);

/// Reshapes `side` to `[batch.., rows, K]`, as an operand of `sl.dot`. With
/// `keepFree` the free dimensions are merged only as far as needed to leave one
/// `?`.
FailureOr<Value> arrangeFactor(SourceOp &source, DotFactor side, bool keepFree);

FailureOr<ElementType> chooseAccumulator(SourceOp &source, const DotFactor &lhs,
                                         const DotFactor &rhs);

/// The factors have been checked. Unless `fallback` is empty, the dot stands in
/// for a ragged one, and is reported with that reason.
LogicalResult translateDenseDot(SourceOp &source, DotFactor lhs, DotFactor rhs,
                                StringRef fallback = {});

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_DOTGENERAL_H
