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

static LogicalResult translateDimensionSize(SourceOp &source) {
  if (failed(source.expectCounts(1)) ||
      failed(source.getIntegers("dimension", 1)) ||
      failed(source.expectResult({}, ElementType::I32)))
    return failure();
  auto dims =
      source.getDimensions("dimension", source.getOperandShape(0).size());
  if (failed(dims))
    return failure();
  int64_t size = source.getOperandShape(0)[dims->front()];
  if (!ShapedType::isDynamic(size))
    return source.replaceWith(
        createSplat(source.builder, source.getLoc(), {},
                    source.builder.getI32IntegerAttr(int32_t(size))));
  Value extent = createDynamicSizes(source.builder, source.getLoc(), size)[0];
  return source.replaceWith(createElementwise(
      source.builder, source.getLoc(), {}, {}, source.getScalarType(),
      [&](OpBuilder &builder, Location location, ValueRange) -> Value {
        return arith::IndexCastOp::create(builder, location,
                                          builder.getI32Type(), extent);
      }));
}

static LogicalResult translateReshape(SourceOp &source) {
  if (failed(expectOneInput(source)))
    return failure();
  if (!canReshape(source.getOperandShape(0), source.getShape()))
    return source.error() << "must keep the number of elements, and keep a "
                             "dynamic dimension whole";
  return source.replaceWith(createReshape(
      source.builder, source.getLoc(), source.operands[0], source.getShape()));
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
    if (ShapedType::isDynamic(size))
      return source.refuseAlongDynamic();
    if (start < 0 || limit < start || limit > size || stride < 1)
      return source.error() << "cannot take " << start << ":" << limit << ":"
                            << stride << " from a dimension of " << size;
    shape.push_back(scaleloom::divideCeil(limit - start, stride));
  }
  if (failed(source.expectResult(shape, source.getOperandType(0))))
    return failure();
  return source.replaceWith(createSlice(source.builder, source.getLoc(),
                                        source.operands[0], *starts, shape,
                                        *strides));
}

/// Puts `count` fills after each element along `dim`.
static Value spreadOut(SourceOp &source, Value tensor, size_t dim,
                       int64_t count, TypedAttr fill) {
  SmallVector<int64_t> shape(getShape(tensor.getType())), split = shape;
  split.insert(split.begin() + dim + 1, 1);
  tensor = createReshape(source.builder, source.getLoc(), tensor, split);
  split[dim + 1] += count;
  tensor = createPad(source.builder, source.getLoc(), tensor,
                     SmallVector<int64_t>(split.size()), split, fill);
  shape[dim] *= count + 1;
  return createReshape(source.builder, source.getLoc(), tensor, shape);
}

/// A loop, for what `tensor.pad` cannot say with constants alone.
static Value padByLoop(SourceOp &source, Value tensor, ArrayRef<int64_t> shape,
                       ArrayRef<int64_t> low, ArrayRef<int64_t> interior,
                       Value fill) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return createGenerated(
      source.builder, source.getLoc(), type.clone(shape),
      [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> from(position);
        Value isInside = at.make<arith::ConstantIntOp>(1, 1);
        for (auto [index, size, first, between] :
             llvm::zip_equal(from, type.getShape(), low, interior)) {
          if (ShapedType::isDynamic(size))
            continue;
          const int64_t stride = between + 1, last = (size - 1) * stride;
          Value offset = at.add(index, -first);
          Value isElement = at.make<arith::AndIOp>(
              at.isBelow(offset, last + 1),
              at.isBelow(at.remainder(offset, stride), 1));
          isInside = at.make<arith::AndIOp>(isInside, isElement);
          index = at.divide(clampIndex(at, offset, at.get(last)), stride);
        }
        return at.make<arith::SelectOp>(isInside, at.extract(tensor, from),
                                        at.extract(fill, {}));
      });
}

FailureOr<Value> sl::padTensor(SourceOp &source, Value tensor,
                               ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                               ArrayRef<int64_t> interior, Value fill) {
  // Negative padding is a slice.
  SmallVector<int64_t> shape(getShape(tensor.getType())), padded, before,
      starts;
  for (auto [size, first, last, between] :
       llvm::zip_equal(shape, low, high, interior)) {
    if (between < 0)
      return source.error() << "cannot have negative interior padding";
    if (ShapedType::isDynamic(size)) {
      if (first != 0 || last != 0 || between != 0)
        return source.refuseAlongDynamic();
      continue;
    }
    before.push_back(std::max<int64_t>(first, 0));
    starts.push_back(before.back() - first);
    size += (size - 1) * between + first + last;
    padded.push_back(starts.back() + size +
                     std::max<int64_t>(between - last, 0));
  }
  auto error = [&] { return source.error(); };
  if (failed(checkShape(error, shape)) || failed(checkShape(error, padded)))
    return failure();

  auto isZero = [](int64_t count) { return count == 0; };
  if (llvm::all_of(llvm::concat<const int64_t>(low, high, interior), isZero))
    return tensor;
  TypedAttr constant = getSplat(fill);
  if (!constant || ShapedType::isDynamicShape(shape))
    return padByLoop(source, tensor, shape, low, interior, fill);
  for (auto [dim, between] : llvm::enumerate(interior))
    if (between > 0)
      tensor = spreadOut(source, tensor, dim, between, constant);
  tensor = createPad(source.builder, source.getLoc(), tensor, before, padded,
                     constant);
  return createSlice(source.builder, source.getLoc(), tensor, starts, shape);
}

/// The amounts that `pad` has in `attribute`, and `dynamic_pad` in `operand`.
static FailureOr<SmallVector<int64_t>>
readPadding(SourceOp &source, StringRef attribute, size_t operand) {
  const size_t rank = source.getOperandShape(0).size();
  if (source.name == "pad")
    return source.getIntegers(attribute, rank);
  SmallVector<int64_t> amounts;
  for (size_t dim = 0; dim < rank; ++dim) {
    std::optional<int64_t> amount =
        readSize(source.op->getOperand(operand), dim);
    if (!amount || ShapedType::isDynamic(*amount))
      return source.error() << "is supported with constant amounts of padding";
    amounts.push_back(*amount);
  }
  return amounts;
}

static LogicalResult translatePad(SourceOp &source) {
  if (failed(source.expectCounts(source.name == "pad" ? 2 : 5)))
    return failure();
  FailureOr<SmallVector<int64_t>> low, high, interior;
  if (failed(low = readPadding(source, "edge_padding_low", 2)) ||
      failed(high = readPadding(source, "edge_padding_high", 3)) ||
      failed(interior = readPadding(source, "interior_padding", 4)))
    return failure();
  if (!source.getOperandShape(1).empty() ||
      source.getOperandType(1) != source.getType())
    return source.error() << "needs a scalar of the input's type to pad with";
  FailureOr<Value> padded = padTensor(source, source.operands[0], *low, *high,
                                      *interior, source.operands[1]);
  if (failed(padded))
    return failure();
  return source.replaceWith(*padded,
                            source.expectResult(getShape(padded->getType()),
                                                source.getOperandType(0)));
}

/// Beside a `?`, which the later passes take only in loops.
static Value concatenateByLoop(SourceOp &source, ValueRange parts,
                               int64_t dim) {
  return createGenerated(
      source.builder, source.getLoc(), source.getResultType(),
      [&](IndexBuilder &at, ValueRange position) {
        Value element;
        SmallVector<Value> from(position);
        int64_t start = 0;
        for (Value part : parts) {
          const int64_t size = getShape(part.getType())[dim];
          from[dim] =
              clampIndex(at, at.add(position[dim], -start), at.get(size - 1));
          Value next = at.extract(part, from);
          element = element
                        ? at.make<arith::SelectOp>(
                              at.isBelow(position[dim], start), element, next)
                        : next;
          start += size;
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
  int64_t dim = dims->front(), total = 0;
  SmallVector<Value> parts;
  for (size_t index = 0; index < source.operands.size(); ++index) {
    ArrayRef<int64_t> part = source.getOperandShape(index);
    shape[dim] = part.size() == shape.size() ? part[dim] : 0;
    if (part != ArrayRef(shape) ||
        source.getOperandType(index) != source.getType())
      return source.error()
             << "needs operands that differ from its result only "
             << "in dimension " << dim;
    if (ShapedType::isDynamic(shape[dim]))
      return source.refuseAlongDynamic();
    total += shape[dim];
    if (shape[dim] > 0)
      parts.push_back(source.operands[index]);
  }
  shape[dim] = total;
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
