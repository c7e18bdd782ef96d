//===- DotGeneral.cpp - dot_general as sl.dot -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::sl;

FailureOr<Value> sl::createDotOperand(SourceOp &source, Value tensor,
                                      ElementType type) {
  Format format = {type};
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

namespace {
/// One operand, and the part that each of its dimensions plays.
struct Side {
  Value tensor;
  ElementType type;
  SmallVector<int64_t> batch = {}, free = {}, contracting = {};

  SmallVector<int64_t> getSizes(ArrayRef<int64_t> dims) const {
    return llvm::map_to_vector(
        dims, [&](int64_t dim) { return getShape(tensor.getType())[dim]; });
  }
  bool isDynamic() const {
    return ShapedType::isDynamicShape(getShape(tensor.getType()));
  }
};
} // namespace

static LogicalResult readList(SourceOp &source, StringRef text,
                              const Twine &key,
                              SmallVectorImpl<int64_t> &dims) {
  SmallVector<StringRef> items;
  findField(text, key.str())
      .value_or("")
      .split(items, ',', -1, /*KeepEmpty=*/false);
  for (StringRef item : items)
    if (item.trim().getAsInteger(10, dims.emplace_back()))
      return source.error() << "has malformed '" << key << "'";
  return success();
}

static FailureOr<Side> readSide(SourceOp &source, size_t index) {
  Side side = {source.operands[index], source.getOperandType(index)};
  auto rank = std::ssize(source.getOperandShape(index));
  StringRef prefix = index == 0 ? "lhs_" : "rhs_";
  std::string text = source.getText("dot_dimension_numbers");
  if (source.name == "dot")
    side.contracting = {index == 0 ? rank - 1 : 0};
  else if (failed(readList(source, text, prefix + "batching_dimensions",
                           side.batch)) ||
           failed(readList(source, text, prefix + "contracting_dimensions",
                           side.contracting)))
    return failure();
  auto named =
      llvm::to_vector(llvm::concat<int64_t>(side.batch, side.contracting));
  if (failed(source.checkDimensions(named, rank)))
    return failure();
  for (int64_t dim = 0; dim < rank; ++dim)
    if (!llvm::is_contained(named, dim))
      side.free.push_back(dim);
  return side;
}

/// An int8 dot is often spelled by widening both sides to int32 first.
static void narrowIntegers(SourceOp &source, size_t index, Side &side) {
  if (isFloat(side.type) || getBitWidth(side.type) <= 8)
    return;
  Operation *op = source.op->getOperand(index).getDefiningOp();
  auto isNamed = [&](ArrayRef<StringRef> names) {
    return op && llvm::is_contained(names, op->getName().stripDialect());
  };
  while (isNamed({"transpose", "reshape", "broadcast_in_dim", "slice"}))
    op = op->getOperand(0).getDefiningOp();
  if (!isNamed({"convert"}))
    return;
  ElementType narrow = getElementType(op->getOperand(0).getType());
  if (!holdsAllValuesOf(side.type, narrow))
    return;
  side.tensor = convertTensor(source.builder, source.getLoc(), side.tensor,
                              side.type, narrow);
  side.type = narrow;
}

/// We compute at least as exactly as any algorithm asks, unless it asks for
/// operands to be rounded first.
static LogicalResult checkAlgorithm(SourceOp &source) {
  std::string text = source.getText("algorithm");
  for (auto [index, prefix] :
       llvm::enumerate(ArrayRef<StringRef>{"lhs_", "rhs_"})) {
    std::optional<StringRef> type =
        findField(text, (prefix + "precision_type").str());
    if (type && *type != "f32" &&
        *type != StringRef(getName(source.getOperandType(index))) &&
        findField(text, (prefix + "component_count").str()) == "1")
      return source.error()
             << "is not supported with an algorithm that rounds "
             << "its operands to " << *type << "; convert them explicitly";
  }
  return success();
}

/// To `[batch.., rows, K]`. With `keepFree` the free dimensions stay apart.
static FailureOr<Value> arrange(SourceOp &source, const Side &side,
                                bool keepFree) {
  SmallVector<int64_t> shape = side.getSizes(side.batch);
  SmallVector<int64_t> free = side.getSizes(side.free);
  if (keepFree && !free.empty())
    shape.append(free);
  else if (!ShapedType::isDynamicShape(free))
    shape.push_back(llvm::product_of(free));
  shape.push_back(llvm::product_of(side.getSizes(side.contracting)));
  if (failed(checkShape([&] { return source.error(); }, shape)))
    return failure();

  Value ordered =
      createTranspose(source.builder, source.getLoc(), side.tensor,
                      llvm::to_vector(llvm::concat<const int64_t>(
                          side.batch, side.free, side.contracting)));
  return createDotOperand(
      source, createReshape(source.builder, source.getLoc(), ordered, shape),
      side.type);
}

static FailureOr<ElementType>
chooseAccumulator(SourceOp &source, const Side &lhs, const Side &rhs) {
  int64_t k = llvm::product_of(lhs.getSizes(lhs.contracting));
  bool hasFloats = isFloat(lhs.type) || isFloat(rhs.type);
  if (source.getType() == ElementType::F64 ||
      source.getType() == ElementType::I1 ||
      (hasFloats && !isFloat(source.getType())))
    return source.error() << "is not supported with the result type "
                          << source.resultTypes[0];
  if (!hasFloats && scaleloom::sumFitsInt32({lhs.type}, {rhs.type}, k))
    return ElementType::I32;
  if (!isFloat(source.getType()))
    return source.error() << "may overflow i32 with K = " << k
                          << "; split K, or ask for a float result";
  return ElementType::F32;
}

LogicalResult sl::translateDotGeneral(SourceOp &source) {
  FailureOr<Side> lhs, rhs;
  if (failed(source.expectCounts(2)) || failed(checkAlgorithm(source)) ||
      failed(lhs = readSide(source, 0)) || failed(rhs = readSide(source, 1)))
    return failure();
  if (lhs->getSizes(lhs->batch) != rhs->getSizes(rhs->batch) ||
      lhs->getSizes(lhs->contracting) != rhs->getSizes(rhs->contracting))
    return source.error()
           << "needs its batching and its contracting dimensions "
              "to have the same sizes on both sides";
  SmallVector<int64_t> shape = lhs->getSizes(lhs->batch);
  shape.append(lhs->getSizes(lhs->free));
  shape.append(rhs->getSizes(rhs->free));
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  narrowIntegers(source, 0, *lhs);
  narrowIntegers(source, 1, *rhs);

  // Only the left operand of sl.dot may be dynamic.
  bool isSwapped = rhs->isDynamic();
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
  if (isSwapped) {
    auto *firstFree = order.begin() + lhs->batch.size();
    std::rotate(firstFree, firstFree + lhs->free.size(), order.end());
    std::swap(lhs, rhs);
  }
  bool keepFree = lhs->batch.empty() || lhs->free.size() == 1;
  if (rhs->isDynamic() || (lhs->isDynamic() && !keepFree))
    return source.error()
           << "is supported with a dynamic dimension only as the "
              "rows of one operand";

  FailureOr<Value> left, right;
  FailureOr<ElementType> acc;
  if (failed(left = arrange(source, *lhs, keepFree)) ||
      failed(right = arrange(source, *rhs, /*keepFree=*/false)) ||
      failed(acc = chooseAccumulator(source, *lhs, *rhs)))
    return failure();
  Value result = createReshape(source.builder, source.getLoc(),
                               createDot(source, *left, *right, *acc),
                               applyPermutation(shape, order));
  return source.replaceWith(createTranspose(
      source.builder, source.getLoc(), result, invertPermutationVector(order)));
}
