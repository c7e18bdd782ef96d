//===- GroupDot.cpp - One group of a ragged dot ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/GroupDot.h"
#include "scaleloom/Dialect/SL/Utils/Extents.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace mlir::sl;

static constexpr StringLiteral kGroupDotAttr = "scaleloom.group";
/// How many times its even share a group may be expected to get.
static constexpr int64_t kGroupImbalance = 2;

GroupSpread::GroupSpread(Type result, Type rhs)
    : groups(getShape(rhs).front()) {
  for (int64_t size : getShape(result).drop_back()) {
    isDynamic |= ShapedType::isDynamic(size);
    rowsPerExtent *= ShapedType::isDynamic(size) ? 1 : size;
  }
}

int64_t GroupSpread::getRowsPerGroup(int64_t extent) const {
  const int64_t rows = std::max<int64_t>(countRows(extent), 1);
  // One token's slots go to different groups.
  if (isDynamic && extent == 1)
    return scaleloom::divideCeil(rows, groups);
  return std::min(rows, scaleloom::divideCeil(kGroupImbalance * rows, groups));
}

int64_t GroupSpread::getExtentFor(int64_t rows) const {
  return std::max<int64_t>(rows * groups / (kGroupImbalance * rowsPerExtent),
                           1);
}

/// The type of one group's matrix, stored as `type` is. If it `isWhole`, a
/// scale that covers the matrix becomes a global scale.
static Type getMatrixType(Type type, int64_t rows, bool isWhole) {
  const SmallVector<int64_t> shape = {rows, getShape(type).back()};
  auto scaled = dyn_cast<ScaledType>(type);
  if (!scaled)
    return cast<RankedTensorType>(type).clone(shape);
  Format format = scaled.getFormat();
  for (ScaleLevel &level : format.levels)
    if (isWhole && level.rows >= rows && !level.variesAlongK())
      level.rows = ScaleLevel::kAll;
  auto matrix = ScaledType::getUnpacked(type.getContext(), shape, format,
                                        scaled.getLayout());
  if (scaled.getPacked())
    return scaled.isInPanels() ? matrix.inPanels()
                               : matrix.inFragments(*scaled.getFragments());
  return scaled.isClean() ? matrix.withZeroPadding() : matrix;
}

GroupDot::GroupDot(RaggedDotOp op) {
  OpBuilder builder(op);
  const Extents extents = getDynamicExtents(op.getResult());
  const int64_t bound = extents.empty() ? 1 : getBound(op, extents.front());
  const int64_t rows = GroupSpread(op.getType(), op.getRhs().getType())
                           .getRowsPerGroup(std::min(bound, kMaxDynamicExtent)),
                columns = op.getType().getShape().back();
  auto takeMatrix = [&](Value operand, int64_t height, bool isWhole) {
    return UnrealizedConversionCastOp::create(
               builder, op.getLoc(),
               getMatrixType(operand.getType(), height, isWhole), operand)
        .getResult(0);
  };
  Value lhs = takeMatrix(op.getLhs(), rows, /*isWhole=*/false),
        rhs = takeMatrix(op.getRhs(), columns, /*isWhole=*/true);
  dot = DotOp::create(builder, op.getLoc(), op.getType().clone({rows, columns}),
                      lhs, rhs, /*extras=*/{}, op.getAcc(), op.getBackendAttr(),
                      op.getKernelAttr(), op.getFallbackAttr());
  dot.setAdaptive(op.getAdaptive());
  dot.inheritPins(op);
  dot->setDiscardableAttr(kGroupDotAttr, builder.getUnitAttr());
}

GroupDot::~GroupDot() {
  Operation *lhs = dot.getLhs().getDefiningOp(),
            *rhs = dot.getRhs().getDefiningOp();
  dot.erase();
  lhs->erase();
  rhs->erase();
}

bool sl::isGroupDot(DotOp dot) { return dot->hasAttr(kGroupDotAttr); }
