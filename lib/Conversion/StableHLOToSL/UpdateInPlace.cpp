//===- UpdateInPlace.cpp - Updates that a loop repeats --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// A dynamic_update_slice usually becomes a loop over its whole result. Inside a
// `while`, that would copy a whole KV cache for each token, so there it becomes
// an `sl.scatter`, which can update in place.
//
//===----------------------------------------------------------------------===//

#include "ControlFlow.h"
#include "Windows.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::sl;

/// For each row of the update, the number of the row that it goes to. The
/// first `outer` dimensions count rows.
static Value createTargetRows(SourceOp &source, size_t outer) {
  OpBuilder &builder = source.builder;
  const Location location = source.getLoc();
  const SmallVector<OpFoldResult> whole = tensor::getMixedSizes(
                                      builder, location, source.operands[0]),
                                  window = tensor::getMixedSizes(
                                      builder, location, source.operands[1]);
  Value empty = tensor::EmptyOp::create(builder, location,
                                        ArrayRef(window).take_front(outer),
                                        builder.getI64Type());
  auto buildBody = [&](OpBuilder &inner, Location, ValueRange) {
    IndexBuilder at = {inner, location};
    Value row = at.get(0);
    for (size_t dim = 0; dim < outer; ++dim) {
      Value size = getValueOrCreateConstantIndexOp(inner, location, whole[dim]);
      Value lastStart = at.make<arith::SubIOp>(
          size, getValueOrCreateConstantIndexOp(inner, location, window[dim]));
      row = at.add(at.make<arith::MulIOp>(row, size),
                   at.add(linalg::IndexOp::create(inner, location, dim),
                          clampIndex(at, readIndex(at, source, 2 + dim, {}),
                                     lastStart)));
    }
    linalg::YieldOp::create(
        inner, location, at.make<arith::IndexCastOp>(inner.getI64Type(), row));
  };
  return linalg::GenericOp::create(builder, location, empty.getType(),
                                   ValueRange(), empty,
                                   builder.getMultiDimIdentityMap(outer),
                                   SmallVector<utils::IteratorType>(
                                       outer, utils::IteratorType::parallel),
                                   buildBody)
      .getResult(0);
}

/// Makes each element a row of its own.
static Value addUnitDimension(OpBuilder &builder, Location location,
                              Value tensor,
                              ArrayRef<ReassociationIndices> groups) {
  auto type = cast<RankedTensorType>(tensor.getType());
  SmallVector<int64_t> shape(type.getShape());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(builder, location, tensor);
  shape.push_back(1);
  sizes.push_back(builder.getIndexAttr(1));
  return tensor::ExpandShapeOp::create(builder, location, type.clone(shape),
                                       tensor, groups, sizes);
}

Value sl::createUpdateAsScatter(SourceOp &source) {
  OpBuilder &builder = source.builder;
  const Location location = source.getLoc();
  Value input = source.operands[0], updates = source.operands[1];
  const ArrayRef<int64_t> whole = source.getOperandShape(0),
                          window = source.getOperandShape(1);
  const Type element = getElementTypeOrSelf(input);
  // `sl.scatter` has no elements that share a byte.
  if (whole == window || getDeviceBits(getElementType(element)) < 8)
    return {};
  const bool hasRows =
      whole.back() == window.back() && ShapedType::isStatic(whole.back());
  if (!hasRows && std::ssize(whole) == kMaxRank)
    return {};

  Value rows = createTargetRows(source, whole.size() - hasRows);
  SmallVector<ReassociationIndices> groups;
  if (!hasRows) {
    for (int64_t dim : llvm::seq(std::ssize(whole)))
      groups.push_back({dim});
    groups.back().push_back(std::ssize(whole));
    input = addUnitDimension(builder, location, input, groups);
    updates = addUnitDimension(builder, location, updates, groups);
  }
  auto scatter = ScatterOp::create(builder, location, input.getType(), input,
                                   rows, updates, /*unique=*/true);
  OpBuilder inner(builder.getContext());
  Block *body = inner.createBlock(&scatter.getCombiner(), {},
                                  {element, element}, {location, location});
  YieldOp::create(inner, location, body->getArgument(1));
  if (hasRows)
    return scatter;
  return tensor::CollapseShapeOp::create(builder, location, scatter, groups);
}
