//===- Groups.h - The table and the sorted rows of a ragged dot -*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A ragged dot finds its groups through a table of two tensors. The order lists
// the result's rows sorted by group, and has the shape of those rows. The runs
// say where each group's rows start in that list. device/Groups.h has the
// details.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_BACKEND_GPU_GROUPS_H
#define SCALELOOM_LIB_BACKEND_GPU_GROUPS_H

#include "Specializer.h"
#include "scaleloom/Target/Backend.h"

namespace mlir::sl {

/// The first tensor of a table of that many groups.
RankedTensorType getRunsType(MLIRContext *context, int64_t groups);
/// The inverse; 0 if `runs` is no such type.
int64_t countGroups(Type runs);

/// Returns the table for the groups of `dot`. Dots with the same groups share
/// one, so its launch is placed outside any `kernel.dispatch` on the rows.
ValueRange findOrLaunchTable(PatternRewriter &rewriter, RaggedDotOp dot);

/// How many tiles the rows of `order` may take, in a call in which `op` runs.
int64_t countGroupTiles(Operation *op, Type order, int64_t groups,
                        int64_t tileRows);

/// A matrix like `rows`, with room for those of `order`.
RankedTensorType getSortedType(Operation *op, Type order, Type rows);
/// The same for scaled rows, whose scales are swizzled and padded for each
/// group.
ScaledType getSortedType(Operation *op, Type order, ScaledType rows,
                         int64_t groups);
/// Whether `type`, which may be null, is `wanted` or has room to spare.
bool holdsSortedRows(Type type, Type wanted);

/// The codes of a tensor or of an unpacked value.
RankedTensorType getCodesType(Type type);

/// The first input of a launch, as one matrix whose rows serve those of
/// `order`.
device::MatrixConfig describeGrouped(Type lhs, Type order,
                                     device::Grouping grouping);

/// Checks the table of a ragged launch, and turns its `inputs` into those of an
/// `sl.ragged_dot` by ids.
LogicalResult restoreRaggedOperands(kernel::LaunchOp launch, bool isSorted,
                                    SmallVectorImpl<Type> &inputs);

// For the kernels `(rows, runs, order) -> sorted rows`.

/// Builds the launch before `dot`, unless an equal one precedes it.
Value launchSort(OpBuilder &builder, RaggedDotOp dot, ValueRange table,
                 StringRef kernel, Type result);
/// Checks all but the type of the result.
LogicalResult verifySortForm(kernel::LaunchOp launch, size_t outputs = 1);
LogicalResult verifySortedResult(kernel::LaunchOp launch, Type wanted);
/// Defines the SortConfig.
Specializer specializeSort(kernel::LaunchOp launch, const Target &target,
                           StringRef entry, device::Grouping input);

// The launches before and after a library's grouped matmul.

/// Copies the left operand's rows so that each group starts at a multiple of
/// 128. Returns the copy, and the start of each group.
ValueRange launchPadRows(OpBuilder &builder, RaggedDotOp dot, ValueRange table);
RankedTensorType getPaddedSumsType(Type padded, Type rhs);
/// Gives the result of `dot`, from the sums of those rows.
Value launchFinishGroups(OpBuilder &builder, RaggedDotOp dot, ValueRange table,
                         Value sums, const LoweringContext &context);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_BACKEND_GPU_GROUPS_H
