//===- SLTypes.h - The dialect, attributes and types ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_DIALECT_SL_IR_SLTYPES_H
#define SCALELOOM_DIALECT_SL_IR_SLTYPES_H

#include "scaleloom/Layout/Layout.h"
#include "scaleloom/Layout/Quantize.h"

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

/// Of a ranked tensor or a scaled value. A tensor's format has no scales.
ArrayRef<int64_t> getShape(Type type);
Format getFormat(Type type);

/// These keep every size and stride far from overflow.
inline constexpr int64_t kMaxRank = 32;
inline constexpr int64_t kMaxExtent = int64_t(1) << 30;
inline constexpr int64_t kMaxElements = int64_t(1) << 40;
inline constexpr int64_t kMaxDynamicExtent = int64_t(1) << 20;

/// Fails on an empty shape, one past the limits, or one with two `?`.
LogicalResult checkShape(function_ref<InFlightDiagnostic()> emitError,
                         ArrayRef<int64_t> shape);

} // namespace mlir::sl

#endif // SCALELOOM_DIALECT_SL_IR_SLTYPES_H
