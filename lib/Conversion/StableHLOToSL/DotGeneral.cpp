//===- DotGeneral.cpp - dot_general as sl.dot -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotGeneral.h"
#include "scaleloom/Dialect/SL/Utils/TensorView.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;

FailureOr<Value> sl::createDotOperand(SourceOp &source, Value tensor,
                                      const Format &format) {
  ElementType type = format.element;
  if (format.findFault())
    return source.error() << "is not supported on " << StringRef(getName(type))
                          << "; use f32, f16, bf16, FP8, FP4, or integers of 4 "
                             "or 8 bits";
  if (getBitWidth(type) > 8)
    return tensor;
  auto scaled = ScaledType::getUnpacked(tensor.getContext(),
                                        getShape(tensor.getType()), format);
  return Value(
      AssembleOp::create(source.builder, source.getLoc(), scaled, tensor));
}

Value sl::createDot(SourceOp &source, Value lhs, Value rhs, ElementType acc,
                    Value factor) {
  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  SmallVector<int64_t> shape(getShape(lhs.getType()));
  shape.back() = getShape(rhs.getType()).drop_back().back();
  SmallVector<Value> extras;
  if (factor)
    extras.push_back(createReshape(builder, location, factor,
                                   SmallVector<int64_t>(shape.size(), 1)));
  Type accType = getScalarType(builder.getContext(), acc);
  auto dot = DotOp::create(builder, location,
                           RankedTensorType::get(shape, source.getScalarType()),
                           lhs, rhs, accType, extras);
  dot.inheritPins(source.op);
  if (!factor && accType == source.getScalarType())
    return dot;

  Block *body = dot.addEpilogueBlock();
  OpBuilder inner = OpBuilder::atBlockEnd(body);
  Value sum = body->getArgument(0);
  if (factor)
    sum = arith::MulFOp::create(
        inner, location, sum,
        createFloatCast(inner, location, body->getArgument(1), accType));
  YieldOp::create(inner, location,
                  convertScalar(inner, location, sum, acc, source.getType()));
  return dot;
}

FailureOr<DotDimensions> DotDimensions::read(SourceOp &source, size_t index) {
  DotDimensions side;
  auto rank = std::ssize(source.getOperandShape(index));
  const bool isRagged = source.name == "ragged_dot";
  const StringRef numbers =
      isRagged ? kRaggedNumbersAttr.data() : "dot_dimension_numbers";
  StringRef prefix = index == 0 ? "lhs_" : "rhs_";
  for (auto [key, dims] :
       {std::pair("batching_dimensions", &side.batch),
        std::pair("contracting_dimensions", &side.contracting),
        std::pair("group_dimensions", &side.group)}) {
    if (dims == &side.group && !(isRagged && index == 1))
      continue;
    auto field = source.getField(numbers, (prefix + key).str(), rank);
    if (failed(field))
      return failure();
    *dims = *field;
  }
  if (source.name == "dot")
    side.contracting = {index == 0 ? rank - 1 : 0};
  auto named = llvm::to_vector(
      llvm::concat<int64_t>(side.batch, side.contracting, side.group));
  if (failed(source.checkDimensions(named, rank)))
    return failure();
  for (int64_t dim = 0; dim < rank; ++dim)
    if (!llvm::is_contained(named, dim))
      side.free.push_back(dim);
  return side;
}

FailureOr<DotFactor> DotFactor::create(SourceOp &source, size_t index,
                                       const DotDimensions &dims,
                                       Value tensor) {
  DotFactor side = {dims, tensor, {source.getOperandType(index)}};
  if (failed(
          prepareDotOperand(source, index, side.tensor, side.format.element)))
    return failure();
  return side;
}

FailureOr<DotFactor> DotFactor::read(SourceOp &source, size_t index) {
  FailureOr<DotDimensions> dims = DotDimensions::read(source, index);
  if (failed(dims))
    return failure();
  return create(source, index, *dims, source.operands[index]);
}

/// The one scalar op that computes `tensor` from another, views aside.
static Operation *getUnaryStep(Value tensor) {
  linalg::LinalgOp op =
      asPointwise(TensorView::trace(tensor).source.getDefiningOp());
  if (!op || op.getNumDpsInputs() != 1)
    return nullptr;
  Operation *step =
      op.getBlock()->getTerminator()->getOperand(0).getDefiningOp();
  return step && llvm::any_of(step->getOperands(), llvm::IsaPred<BlockArgument>)
             ? step
             : nullptr;
}

/// An int8 dot is often spelled by widening to int32 first, and perhaps
/// adding or subtracting a zero point there.
static void narrowIntegers(SourceOp &source, DotFactor &side) {
  if (isFloat(side.format.element) || getBitWidth(side.format.element) <= 8)
    return;
  Operation *step = getUnaryStep(side.tensor);
  APInt zero(getBitWidth(side.format.element), 0);
  const bool isSum = isa_and_nonnull<arith::AddIOp>(step);
  if ((isSum || isa_and_nonnull<arith::SubIOp>(step)) &&
      (matchPattern(step->getOperand(1), m_ConstantInt(&zero)) ||
       (isSum && matchPattern(step->getOperand(0), m_ConstantInt(&zero))))) {
    if (isSum)
      zero.negate();
    step = getUnaryStep(step->getParentOp()->getOperand(0));
  }
  if (!isa_and_nonnull<arith::ExtSIOp, arith::ExtUIOp>(step) ||
      !zero.isSignedIntN(16))
    return;
  Type narrow = step->getOperand(0).getType();
  ElementType element = getElementType(narrow);
  Format format = {isa<arith::ExtUIOp>(step) ? makeUnsigned(element) : element,
                   {},
                   int32_t(zero.getSExtValue())};
  if (format.findFault() ||
      format.getIntegerRange()->min < int64_t(getLowest(side.format.element)))
    return;

  side.format = format;
  side.tensor = createElementwise(
      source.builder, source.getLoc(), side.tensor,
      getShape(side.tensor.getType()), narrow,
      [&](OpBuilder &builder, Location location, ValueRange x) -> Value {
        Value offset = arith::ConstantIntOp::create(builder, location,
                                                    x[0].getType(), zero);
        return arith::TruncIOp::create(
            builder, location, narrow,
            arith::AddIOp::create(builder, location, x[0], offset));
      });
}

/// einsum lists contracting dimensions in any order. Taking the larger
/// operand's own keeps its blocks whole, and spares it a transpose.
static void sortContractingDimensions(DotFactor &lhs, DotFactor &rhs) {
  bool isLhsLarger =
      !lhs.isDynamic() &&
      (rhs.isDynamic() || llvm::product_of(getShape(lhs.tensor.getType())) >
                              llvm::product_of(getShape(rhs.tensor.getType())));
  ArrayRef<int64_t> keys = isLhsLarger ? lhs.contracting : rhs.contracting;
  auto order = llvm::to_vector(llvm::seq(std::ssize(keys)));
  llvm::sort(order, [&](int64_t a, int64_t b) { return keys[a] < keys[b]; });
  applyPermutationToVector(lhs.contracting, order);
  applyPermutationToVector(rhs.contracting, order);
}

/// Transposes `side` so that its dimensions are batch, free, and then
/// contracting.
static void moveSummedLast(SourceOp &source, DotFactor &side) {
  auto dims = llvm::concat<int64_t>(side.batch, side.free, side.contracting);
  side.tensor = createTranspose(source.builder, source.getLoc(), side.tensor,
                                llvm::to_vector(dims));
  int64_t next = 0;
  for (int64_t &dim : dims)
    dim = next++;
}

/// Makes one dimension of all from the first `?` to the last.
static Extents mergeDynamicSizes(ArrayRef<Extent> shape) {
  auto isStatic = std::mem_fn(&Extent::getConstant);
  Extents merged(shape.take_while(isStatic));
  shape = shape.drop_front(merged.size());
  if (shape.empty())
    return merged;
  const size_t count =
      llvm::find_if_not(llvm::reverse(shape), isStatic).base() - shape.begin();
  merged.push_back(getProduct(shape.take_front(count)));
  llvm::append_range(merged, shape.drop_front(count));
  return merged;
}

FailureOr<Value> sl::arrangeFactor(SourceOp &source, DotFactor side,
                                   bool keepFree) {
  moveSummedLast(source, side);
  const Value ordered = side.tensor;
  const Extents sizes = getExtents(ordered);
  Extents shape(ArrayRef<Extent>(sizes).take_front(side.batch.size()));
  const ArrayRef<Extent> free =
      ArrayRef(sizes).slice(shape.size(), side.free.size());
  if (keepFree && !free.empty())
    shape.append(mergeDynamicSizes(free));
  else
    shape.push_back(getProduct(free));
  shape.push_back(
      getProduct(ArrayRef(sizes).take_back(side.contracting.size())));
  if (failed(checkShape([&] { return source.error(); }, getStaticShape(shape))))
    return failure();
  return createDotOperand(
      source,
      createGeneralReshape(source.builder, source.getLoc(), ordered, shape),
      side.format);
}

FailureOr<ElementType> sl::chooseAccumulator(SourceOp &source,
                                             const DotFactor &lhs,
                                             const DotFactor &rhs) {
  int64_t k = llvm::product_of(lhs.getSizes(lhs.contracting));
  bool hasFloats = isFloat(lhs.format.element) || isFloat(rhs.format.element);
  if (hasFloats && !isFloat(source.getType()))
    return source.error() << "is not supported with the result type "
                          << source.resultTypes[0];
  if (!hasFloats && sumFitsInt32(lhs.format, rhs.format, k))
    return ElementType::I32;
  if (!isFloat(source.getType()))
    return source.error() << "may overflow i32 with K = " << k
                          << "; split K, or ask for a float result";
  return ElementType::F32;
}

LogicalResult sl::checkFactors(SourceOp &source, const DotFactor &lhs,
                               const DotFactor &rhs,
                               ArrayRef<int64_t> leading) {
  if (lhs.getSizes(lhs.batch) != rhs.getSizes(rhs.batch) ||
      lhs.getSizes(lhs.contracting) != rhs.getSizes(rhs.contracting))
    return source.error()
           << "needs its batching and its contracting dimensions "
              "to have the same sizes on both sides";
  SmallVector<int64_t> shape(leading);
  shape.append(lhs.getSizes(lhs.batch));
  shape.append(lhs.getSizes(lhs.free));
  shape.append(rhs.getSizes(rhs.free));
  return source.expectResult(shape, source.getType());
}

bool sl::prepareForKernel(SourceOp &source, DotFactor &lhs, DotFactor &rhs) {
  DotFactor left = lhs, right = rhs;
  narrowIntegers(source, left);
  narrowIntegers(source, right);
  if (left.format.findFault() || right.format.findFault() ||
      source.getType() == ElementType::F64 ||
      source.getType() == ElementType::I1)
    return false;
  sortContractingDimensions(left, right);
  lhs = left;
  rhs = right;
  return true;
}

LogicalResult sl::translateDenseDot(SourceOp &source, DotFactor lhs,
                                    DotFactor rhs, StringRef fallback) {
  if (!fallback.empty())
    emitRemark(source.getLoc(),
               "falling back to a dense dot over every group: ")
        << fallback;
  if (lhs.isDynamic() && rhs.isDynamic()) {
    moveSummedLast(source, lhs);
    moveSummedLast(source, rhs);
    return translateDotAsLoop(source, lhs.forLoop(), rhs.forLoop());
  }
  if (!prepareForKernel(source, lhs, rhs))
    return translateDotAsLoop(source, lhs.forLoop(), rhs.forLoop());

  // Only the left operand of sl.dot may be dynamic.
  bool isSwapped = rhs.isDynamic();
  auto order =
      llvm::to_vector(llvm::seq<int64_t>(std::ssize(source.getShape())));
  if (isSwapped) {
    auto *firstFree = order.begin() + lhs.batch.size();
    std::rotate(firstFree, firstFree + lhs.free.size(), order.end());
    std::swap(lhs, rhs);
  }
  bool keepFree = lhs.batch.empty() || lhs.free.size() == 1;

  FailureOr<Value> left, right;
  FailureOr<ElementType> acc;
  if (failed(left = arrangeFactor(source, lhs, keepFree)) ||
      failed(right = arrangeFactor(source, rhs, /*keepFree=*/false)) ||
      failed(acc = chooseAccumulator(source, lhs, rhs)))
    return failure();
  Value dot = createDot(source, *left, *right, *acc);
  if (!fallback.empty())
    dot.getDefiningOp<DotOp>().setFallback(fallback);
  Value result = createGeneralReshape(
      source.builder, source.getLoc(), dot,
      applyPermutation(ArrayRef(source.getExtents()), order));
  return source.replaceWith(createTranspose(
      source.builder, source.getLoc(), result, invertPermutationVector(order)));
}

LogicalResult sl::translateDotGeneral(SourceOp &source) {
  FailureOr<DotFactor> lhs, rhs;
  if (failed(source.expectCounts(2)) ||
      failed(lhs = DotFactor::read(source, 0)) ||
      failed(rhs = DotFactor::read(source, 1)) ||
      failed(checkFactors(source, *lhs, *rhs)))
    return failure();
  return translateDenseDot(source, *lhs, *rhs);
}
