//===- Sort.cpp - StableHLO's sort ----------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MergeSort.h"
#include "ScalarRegion.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::sl;

/// A bare `<` or `>` does not order NaN, and a merge would then lose elements.
/// For such a comparator, this gives the numbers of its two arguments, the one
/// that it wants lesser first.
static std::optional<std::pair<unsigned, unsigned>>
findBareFloatComparison(const ScalarRegion &region, OpBuilder &builder) {
  Operation *op = region.getOnlyOp();
  if (!op || op->getName().stripDialect() != "compare" ||
      op->getNumOperands() != 2)
    return std::nullopt;
  const SourceOp compare = {op, "compare", {}, {}, builder};
  auto lhs = dyn_cast<BlockArgument>(op->getOperand(0)),
       rhs = dyn_cast<BlockArgument>(op->getOperand(1));
  if (!lhs || !rhs || lhs.getOwner() != region.getBody() ||
      rhs.getOwner() != region.getBody() ||
      !isFloat(compare.getOperandType(0)) || isTotalOrder(compare))
    return std::nullopt;
  if (getDirection(op).starts_with("g"))
    std::swap(lhs, rhs);
  return std::pair(lhs.getArgNumber(), rhs.getArgNumber());
}

LogicalResult sl::translateSort(SourceOp &source) {
  const size_t count = std::max<size_t>(source.operands.size(), 1);
  if (failed(source.expectCounts(count, count)))
    return failure();
  SmallVector<Type> pairs;
  for (size_t index = 0; index < count; ++index) {
    if (source.getOperandShape(index) != source.getShape() ||
        source.resultTypes[index].getShape() != source.getShape() ||
        getElementType(source.resultTypes[index]) !=
            source.getOperandType(index))
      return source.error()
             << "needs operands of one shape, each with a result of its type";
    pairs.append(2, source.resultTypes[index]);
  }
  const auto rank = std::ssize(source.getShape());
  FailureOr<SmallVector<int64_t>> dims =
      getSourceAttr(source.op, "dimension") ? source.getIntegers("dimension", 1)
                                            : SmallVector<int64_t>{-1};
  if (failed(dims))
    return failure();
  const int64_t dim = dims->front() + (dims->front() < 0 ? rank : 0);
  if (failed(source.checkDimensions(dim, rank)))
    return failure();

  ScalarRegion compare(source, 0, pairs, source.builder.getI1Type(),
                       "compares two scalars of each operand's type");
  const auto bare = findBareFloatComparison(compare, source.builder);
  auto precedes = [&](IndexBuilder &at, ValueRange first, ValueRange second) {
    SmallVector<Value> scalars;
    for (auto [a, b] : llvm::zip_equal(first, second))
      scalars.append({a, b});
    Value result = compare(at.builder, scalars)[0];
    if (!bare || failed(compare.getStatus()))
      return result;
    // NaN counts as the greatest.
    const Scalars s = {at.builder, at.location, ElementType::I1};
    Value isLesserNaN = s.isNaN(scalars[bare->first]),
          isGreaterNaN = s.isNaN(scalars[bare->second]);
    return s.make<arith::OrIOp>(
        result, s.make<arith::CmpIOp>(arith::CmpIPredicate::ult, isLesserNaN,
                                      isGreaterNaN));
  };
  source.results =
      createSort(Axis(source, source.operands[0], dim), source.operands,
                 {precedes}, source.getShape()[dim]);
  return compare.getStatus();
}
