//===- SortedRows.cpp - Rows that are gathered once dequantized -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SortedRows.h"
#include "Rearrangement.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

/// The read by which the loop that makes `matrix` copies whole rows; or null.
static tensor::ExtractOp getRowRead(Value matrix) {
  Operation *loop = matrix.getDefiningOp();
  tensor::ExtractOp read = loop ? getGatheringRead(loop) : nullptr;
  const ArrayRef<int64_t> shape = getShape(matrix.getType());
  if (!read || read->getParentOp() != loop || shape.size() != 2 ||
      read.getIndices().size() != 2 ||
      read.getTensor().getType().getShape().back() != shape.back())
    return {};
  auto column = read.getIndices()[1].getDefiningOp<linalg::IndexOp>();
  if (!column || column.getDim() != 1 || !column->hasOneUse())
    return {};
  for (auto index : read->getBlock()->getOps<linalg::IndexOp>())
    if (index != column && index.getDim() == 1 && !index.use_empty())
      return {};
  return read;
}

/// The rows of `part` that `read` takes of its own tensor to make `matrix`.
static Value gatherSameRows(OpBuilder &outer, Value matrix,
                            tensor::ExtractOp read, Value part) {
  auto type = cast<RankedTensorType>(part.getType());
  if (type.getRank() == 0)
    return part;
  ExtentBuilder builder(outer, matrix);
  return createGenerated(
      builder, read.getLoc(),
      type.clone({getShape(matrix.getType()).front(), type.getShape().back()}),
      [&](IndexBuilder &at, ValueRange position) {
        IRMapping mapping;
        for (Operation &step :
             llvm::make_range(read->getBlock()->begin(), read->getIterator()))
          at.builder.clone(step, mapping);
        return at.extract(
            part, {mapping.lookupOrDefault(read.getIndices()[0]), position[1]});
      });
}

std::optional<ScaledParts> sl::gatherScaledRows(OpBuilder &outer, Value matrix,
                                                MatchMisses &misses) {
  tensor::ExtractOp read = getRowRead(matrix);
  if (!read)
    return std::nullopt;
  const ArrayRef<int64_t> shape = read.getTensor().getType().getShape();
  ExtentBuilder builder(outer, read.getTensor());
  for (bool mayRegroup : {true, false}) {
    const std::unique_ptr<BlockedOperand> blocked =
        BlockedOperand::match(builder, read.getTensor(), mayRegroup, misses);
    if (!blocked || !blocked->markAcross().empty() ||
        !llvm::all_of(blocked->getFactors(), [&](const ScaleBlocks *factor) {
          return factor->getColumns().isRegular(shape[1]);
        }))
      continue;
    blocked->keepsRowsApart = true;
    std::optional<ScaledParts> parts =
        blocked->build(AxisOrder(shape[0]), AxisOrder(shape[1]));
    if (!parts)
      continue;
    parts->codes = gatherSameRows(outer, matrix, read, parts->codes);
    for (Value &level : parts->levels)
      level = gatherSameRows(outer, matrix, read, level);
    return parts;
  }
  return std::nullopt;
}
