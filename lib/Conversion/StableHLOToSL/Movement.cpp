//===- Movement.cpp - Ops that only move data -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

static LogicalResult translateConstant(SourceOp &source) {
  if (failed(source.expectCounts(0)))
    return failure();
  const Attribute stated = getSourceAttr(source.op, "value");
  // sl-inline-resources reads it.
  if (auto resource = dyn_cast_or_null<DenseResourceElementsAttr>(stated);
      resource && resource.getType() == source.resultTypes[0] &&
      !source.isScalar)
    return source.replaceWith(arith::ConstantOp::create(
        source.builder, source.getLoc(),
        DenseResourceElementsAttr::get(source.getResultType(),
                                       resource.getRawHandle())));
  auto value = dyn_cast_or_null<DenseElementsAttr>(stated);
  if (!value || value.getType() != source.resultTypes[0])
    return source.error() << "needs a dense value of its result's type; "
                             "an elided constant cannot be compiled";
  value = value.bitcast(source.getScalarType());
  return source.replaceWith(arith::ConstantOp::create(
      source.builder, source.getLoc(),
      source.isScalar ? cast<TypedAttr>(value.getSplatValue<Attribute>())
                      : TypedAttr(value)));
}

LogicalResult sl::translateIdentity(SourceOp &source) {
  if (!llvm::equal(source.op->getOperandTypes(), source.op->getResultTypes()))
    return source.error() << "needs results of its operands' types";
  source.results = source.operands;
  return success();
}

/// Checks the shape operand of a `dynamic_` op, or else that there is none.
static LogicalResult expectOneInput(SourceOp &source) {
  bool hasSizes = source.name.starts_with("dynamic_");
  if (failed(source.expectCounts(hasSizes ? 2 : 1)) ||
      failed(source.expectResult(source.getShape(), source.getOperandType(0))))
    return failure();
  return hasSizes
             ? source.expectExtents(source.op->getOperand(1), source.getShape())
             : success();
}

Value sl::createSizeTensor(OpBuilder &builder, Location location,
                           const Extent &size, Type element) {
  if (const std::optional<int64_t> constant = size.getConstant())
    return createSplat(builder, location, {},
                       builder.getIntegerAttr(element, *constant));
  const Value index = createSize(builder, location, size);
  return createElementwise(
      builder, location, {}, {}, element,
      [&](OpBuilder &inner, Location, ValueRange) -> Value {
        return arith::IndexCastOp::create(inner, location, element, index);
      });
}

static LogicalResult translateDimensionSize(SourceOp &source) {
  if (failed(source.expectCounts(1)) ||
      failed(source.getIntegers("dimension", 1)) ||
      failed(source.expectResult({}, ElementType::I32)))
    return failure();
  auto dims =
      source.getDimensions("dimension", source.getOperandShape(0).size());
  if (failed(dims))
    return failure();
  return source.replaceWith(createSizeTensor(
      source.builder, source.getLoc(),
      source.getOperandExtents(0)[dims->front()], source.getScalarType()));
}

static LogicalResult translateReshape(SourceOp &source) {
  if (failed(expectOneInput(source)))
    return failure();
  // If the counts are dynamic, extent inference has equated them.
  if (getProduct(source.getOperandExtents(0)).getConstant() !=
      getProduct(source.getExtents()).getConstant())
    return source.error() << "must keep the number of elements";
  return source.replaceWith(
      createGeneralReshape(source.builder, source.getLoc(), source.operands[0],
                           source.getExtents()));
}

static LogicalResult translateTranspose(SourceOp &source) {
  if (failed(source.expectCounts(1)))
    return failure();
  ArrayRef<int64_t> shape = source.getOperandShape(0);
  auto order = source.getIntegers("permutation", shape.size());
  if (failed(order) || failed(source.checkDimensions(*order, shape.size())) ||
      failed(source.expectResult(applyPermutation(shape, *order),
                                 source.getOperandType(0))))
    return failure();
  return source.replaceWith(createTranspose(source.builder, source.getLoc(),
                                            source.operands[0], *order));
}

static LogicalResult translateBroadcast(SourceOp &source) {
  if (failed(expectOneInput(source)))
    return failure();
  ArrayRef<int64_t> from = source.getOperandShape(0), to = source.getShape();
  auto targets = source.getIntegers("broadcast_dimensions", from.size());
  if (failed(targets) || failed(source.checkDimensions(*targets, to.size())))
    return failure();
  for (auto [size, target] : llvm::zip_equal(from, *targets))
    if (size != 1 && size != to[target])
      return source.error()
             << "cannot broadcast " << source.op->getOperand(0).getType()
             << " to " << source.resultTypes[0];
  return source.replaceWith(createBroadcast(source.builder, source.getLoc(),
                                            source.operands[0], to, *targets));
}

static LogicalResult translateSlice(SourceOp &source) {
  if (failed(source.expectCounts(1)))
    return failure();
  ArrayRef<int64_t> from = source.getOperandShape(0);
  FailureOr<SmallVector<int64_t>> starts, limits, strides;
  if (failed(starts = source.getIntegers("start_indices", from.size())) ||
      failed(limits = source.getIntegers("limit_indices", from.size())) ||
      failed(strides = source.getIntegers("strides", from.size())))
    return failure();
  SmallVector<int64_t> shape;
  for (auto [size, start, limit, stride] :
       llvm::zip_equal(from, *starts, *limits, *strides)) {
    if (start < 0 || limit < start || stride < 1 ||
        (limit > size && !ShapedType::isDynamic(size)))
      return source.error() << "cannot take " << start << ":" << limit << ":"
                            << stride << " from a dimension of " << size;
    shape.push_back(scaleloom::divideCeil(limit - start, stride));
  }
  if (failed(source.expectResult(shape, source.getOperandType(0))))
    return failure();
  if (ShapedType::isDynamicShape(from))
    return source.replaceWith(createGenerated(
        source.builder, source.getLoc(), source.getResultType(),
        [&](IndexBuilder &at, ValueRange position) {
          SmallVector<Value> index;
          for (auto [step, start, stride] :
               llvm::zip_equal(position, *starts, *strides))
            index.push_back(at.add(at.multiply(step, stride), start));
          return at.extract(source.operands[0], index);
        }));
  return source.replaceWith(createSlice(source.builder, source.getLoc(),
                                        source.operands[0], *starts, shape,
                                        *strides));
}

/// Later passes take `tensor.concat` only with static shapes, so one with a `?`
/// becomes a loop.
static Value concatenateByLoop(SourceOp &source, ValueRange parts,
                               int64_t dim) {
  return createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Value element;
        SmallVector<Value> from(position);
        Extent start = 0;
        for (Value part : parts) {
          const Extent size = getExtent(part, dim);
          const Value first = source.getSize(at, start);
          from[dim] =
              clampIndex(at, at.make<arith::SubIOp>(position[dim], first),
                         source.getSize(at, size - 1));
          Value next = at.extract(part, from);
          element = element
                        ? at.make<arith::SelectOp>(
                              at.isBelow(position[dim], first), element, next)
                        : next;
          start = start + size;
        }
        return element;
      });
}

static LogicalResult translateConcatenate(SourceOp &source) {
  if (failed(
          source.expectCounts(std::max<size_t>(source.operands.size(), 1))) ||
      failed(source.getIntegers("dimension", 1)))
    return failure();
  SmallVector<int64_t> shape(source.getShape());
  auto dims = source.getDimensions("dimension", shape.size());
  if (failed(dims))
    return failure();
  const int64_t dim = dims->front();
  Extent total = 0;
  SmallVector<Value> parts;
  for (size_t index = 0; index < source.operands.size(); ++index) {
    ArrayRef<int64_t> part = source.getOperandShape(index);
    shape[dim] = part.size() == shape.size() ? part[dim] : 0;
    if (part != ArrayRef(shape) ||
        source.getOperandType(index) != source.getType())
      return source.error()
             << "needs operands that differ from its result only "
             << "in dimension " << dim;
    total = total + source.getOperandExtents(index)[dim];
    if (shape[dim] != 0)
      parts.push_back(source.operands[index]);
  }
  shape[dim] = getStaticShape(total).front();
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  if (ShapedType::isDynamicShape(shape))
    return source.replaceWith(concatenateByLoop(source, parts, dim));
  return source.replaceWith(
      tensor::ConcatOp::create(source.builder, source.getLoc(), dim, parts));
}

Translation sl::lookupMovement(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Cases({"broadcast_in_dim", "dynamic_broadcast_in_dim"},
             translateBroadcast)
      .Case("concatenate", translateConcatenate)
      .Case("constant", translateConstant)
      .Case("get_dimension_size", translateDimensionSize)
      .Cases({"optimization_barrier", "reshard", "sharding_constraint"},
             translateIdentity)
      .Cases({"pad", "dynamic_pad"}, translatePad)
      .Cases({"reshape", "dynamic_reshape"}, translateReshape)
      .Case("slice", translateSlice)
      .Case("transpose", translateTranspose)
      .Default(nullptr);
}
