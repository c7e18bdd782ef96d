//===- Extents.h - Which size each `?` is -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// By default every `?` of a function is one extent, `m`. A function with
// `sl.bounds` names its extents instead: each argument states its own in
// `sl.extents`, and the rest follow from the ops, as sizes do upstream.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_UTILS_EXTENTS_H
#define SCALELOOM_DIALECT_SL_UTILS_EXTENTS_H

#include "scaleloom/Layout/ExtentSolver.h"

#include "mlir/IR/Builders.h"

namespace mlir::func {
class FuncOp;
} // namespace mlir::func

namespace mlir::sl {

using scaleloom::Extent;
using Extents = SmallVector<Extent, 4>;

/// The name of the extent of a function that names none.
inline constexpr StringLiteral kOnlyExtent = "m";
/// What stands for a size that does not follow from the arguments.
inline constexpr int64_t kUnknownExtent = -1;

/// Whether `op`, or the function around it, names its extents.
bool namesExtents(Operation *op);

/// The size of each `?` of a tensor, a scaled value or a plan's buffer. An op
/// that takes no sizes as operands may state its result's in `sl.extents`. For
/// any other they are those of its first operand that has some.
Extents getDynamicExtents(Value value);
/// The static sizes too.
Extents getExtents(Value value);
Extent getExtent(Value value, int64_t dim);
/// Of the operands and results of `op`, each once.
Extents getDistinctExtents(Operation *op);

/// `shape` with each `?` replaced by the next of `dynamic`, and back.
Extents mixExtents(ArrayRef<int64_t> shape, ArrayRef<Extent> dynamic);
Extents getDynamicExtents(ArrayRef<Extent> shape);
SmallVector<int64_t> getStaticShape(ArrayRef<Extent> shape);
Extent getProduct(ArrayRef<Extent> extents);

/// What an index is, if it is computed from sizes and constants alone.
std::optional<Extent> evaluateSize(Value index);
/// The inverse. It is built at the top of the function that `builder` is in.
Value createSize(OpBuilder &builder, Location location, const Extent &extent);

/// As `sl.extents` holds them.
ArrayAttr getExtentsAttr(MLIRContext *context, ArrayRef<Extent> extents);
/// Empty for null.
Extents parseExtents(Attribute attribute);
/// In a function that names its extents, has `op` state those of `like`.
void stateExtents(Operation *op, Value like);

/// Of the function around `op`. A name with no stated bound is left out.
scaleloom::ExtentValues getStatedBounds(Operation *op);
/// The most that `extent` can be in the function around `op`.
int64_t getBound(Operation *op, const Extent &extent);
/// The shape of `value` when each of its extents is at its bound.
SmallVector<int64_t> getLargestShape(Value value);

/// Empty unless `function` names its extents.
scaleloom::NamedExtents getNamedExtents(func::FuncOp function);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_UTILS_EXTENTS_H
