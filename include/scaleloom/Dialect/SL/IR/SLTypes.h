//===- SLTypes.h - The dialect, attributes and types ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLTYPES_H
#define SCALELOOM_DIALECT_SL_IR_SLTYPES_H

#include "scaleloom/Layout/Layout.h"
#include "scaleloom/Layout/Quantize.h"
#include "scaleloom/Layout/Signature.h"

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"

namespace scaleloom {
// MLIR finds these by argument-dependent lookup.
// NOLINTBEGIN(readability-identifier-naming)
llvm::hash_code hash_value(const Format &format);
llvm::hash_code hash_value(const Layout &layout);
// NOLINTEND(readability-identifier-naming)
} // namespace scaleloom

namespace mlir::sl {
using scaleloom::ElementType;
using scaleloom::Format;
using scaleloom::Layout;
using scaleloom::QuantizeRule;
using scaleloom::ScaleLevel;
} // namespace mlir::sl

#include "scaleloom/Dialect/SL/IR/SLDialect.h.inc"
#include "scaleloom/Dialect/SL/IR/SLEnums.h.inc"

#define GET_ATTRDEF_CLASSES
#include "scaleloom/Dialect/SL/IR/SLAttributes.h.inc"

#define GET_TYPEDEF_CLASSES
#include "scaleloom/Dialect/SL/IR/SLTypes.h.inc"

namespace mlir::sl {

/// Signless integers read as signed. Nothing for a type that we cannot store.
std::optional<ElementType> lookupElementType(Type scalar);
/// Of a scalar or a tensor that is known to have one.
ElementType getElementType(Type type);
ElementType makeUnsigned(ElementType type);
/// Integers are signless, as `arith` wants them.
Type getScalarType(MLIRContext *context, ElementType type);

TypedAttr getScalarAttr(MLIRContext *context, ElementType type, double value);

/// The number of elements before a `?` and after it; with no `?`, all of them
/// and 0.
std::pair<int64_t, int64_t> measure(ArrayRef<int64_t> shape);

/// The sizes must agree, and a `?` must stay a dimension of its own.
bool canReshape(ArrayRef<int64_t> from, ArrayRef<int64_t> to);

/// Of a ranked tensor or a scaled value. A tensor's format has no scales.
ArrayRef<int64_t> getShape(Type type);
Format getFormat(Type type);

using scaleloom::kMaxDynamicExtent;
using scaleloom::kMaxElements;
using scaleloom::kMaxExtent;
using scaleloom::kMaxRank;
/// In a module, before and after its calls are inlined.
inline constexpr int64_t kMaxOps = 1'000'000;

/// Fails on an empty shape, one past the limits, or one with two `?`.
LogicalResult checkShape(function_ref<InFlightDiagnostic()> emitError,
                         ArrayRef<int64_t> shape);

/// `checkShape` for a plain tensor, which may have any number of `?`.
inline LogicalResult
checkTensorShape(function_ref<InFlightDiagnostic()> emitError,
                 ArrayRef<int64_t> shape) {
  SmallVector<int64_t> sizes(shape);
  if (auto *first = llvm::find(sizes, ShapedType::kDynamic);
      first != sizes.end())
    std::replace(first + 1, sizes.end(), ShapedType::kDynamic, int64_t(1));
  return checkShape(emitError, sizes);
}

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_IR_SLTYPES_H
