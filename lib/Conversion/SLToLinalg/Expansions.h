//===- Expansions.h - Scaled values as plain tensors ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_SLTOLINALG_EXPANSIONS_H
#define SCALELOOM_LIB_CONVERSION_SLTOLINALG_EXPANSIONS_H

#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"

namespace mlir::sl {

/// These two convert the first level's scales of `type` from its layout to
/// unpadded row-major, and back. Padding is written as zero bytes.
Value readScales(OpBuilder &builder, Location location, Value stored,
                 ScaledType type);
Value writeScales(OpBuilder &builder, Location location, Value rowMajor,
                  ScaledType type);

/// One level's row-major scales, repeated to the shape of the codes.
Value repeatScales(OpBuilder &builder, Location location, Value scales,
                   ScaledType type, const ScaleLevel &level);

/// The values that the parts of `type` stand for. With an integer `element`,
/// there are no scales.
Value expandDequantize(OpBuilder &builder, Location location, ValueRange parts,
                       ScaledType type, Type element);

/// The parts of the op's result.
SmallVector<Value> expandQuantize(OpBuilder &builder, QuantizeOp op);

/// The sums of `op`, with its bias, given the values of its operands. Plain
/// loops cannot fail, so float sums are NaN where the op would: in a row whose
/// id names no group, and in every row if the sizes are negative or do not fit.
Value expandRaggedSums(OpBuilder &builder, RaggedDotOp op, Value lhs,
                       Value rhs);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_SLTOLINALG_EXPANSIONS_H
