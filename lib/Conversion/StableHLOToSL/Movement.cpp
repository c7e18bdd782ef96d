//===- Movement.cpp - Ops that only move data -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::sl;

static LogicalResult translateConstant(SourceOp &source) {
  if (failed(source.expectCounts(0)))
    return failure();
  auto value =
      dyn_cast_or_null<DenseElementsAttr>(getSourceAttr(source.op, "value"));
  if (!value || value.getType() != source.resultTypes[0])
    return source.error() << "needs a dense value of its result's type; "
                             "an elided constant cannot be compiled";
  value = value.bitcast(source.getScalarType());
  return source.replaceWith(arith::ConstantOp::create(
      source.builder, source.getLoc(),
      source.isScalar ? cast<TypedAttr>(value.getSplatValue<Attribute>())
                      : TypedAttr(value)));
}

static LogicalResult translateBarrier(SourceOp &source) {
  if (!llvm::equal(source.op->getOperandTypes(), source.op->getResultTypes()))
    return source.error() << "needs results of its operands' types";
  source.results = source.operands;
  return success();
}

static bool isNamed(Operation *op, StringRef name) {
  return op && op->getName().stripDialect() == name;
}

/// Whether element `index` of the shape tensor `sizes`, as JAX builds it, is
/// the extent of a dynamic dimension and not something computed from one.
static bool isDynamicExtent(Value sizes, size_t index) {
  Operation *op = sizes.getDefiningOp();
  if (isNamed(op, "concatenate")) {
    if (op->getNumOperands() !=
        cast<ShapedType>(sizes.getType()).getNumElements())
      return false;
    op = op->getOperand(index).getDefiningOp();
  }
  while (isNamed(op, "reshape") ||
         (isNamed(op, "convert") &&
          getElementTypeOrSelf(op->getResult(0)).getIntOrFloatBitWidth() >= 32))
    op = op->getOperand(0).getDefiningOp();
  if (!isNamed(op, "get_dimension_size"))
    return false;
  auto dim = dyn_cast<IntegerAttr>(getSourceAttr(op, "dimension"));
  return dim &&
         ShapedType::isDynamic(getShape(
             op->getOperand(0).getType())[dim.getValue().getSExtValue()]);
}

/// Checks the shape operand of a `dynamic_` op, or else that there is none.
static LogicalResult expectOneInput(SourceOp &source) {
  bool hasSizes = source.name.starts_with("dynamic_");
  if (failed(source.expectCounts(hasSizes ? 2 : 1)) ||
      failed(source.expectResult(source.getShape(), source.getOperandType(0))))
    return failure();
  if (!hasSizes)
    return success();
  if (source.getOperandShape(1) != ArrayRef(std::ssize(source.getShape())))
    return source.error() << "needs one size for each dimension of its result";
  for (auto [dim, size] : llvm::enumerate(source.getShape()))
    if (ShapedType::isDynamic(size) &&
        !isDynamicExtent(source.op->getOperand(1), dim))
      return source.error() << "computes a new dynamic size; every dynamic "
                               "dimension must be the extent of the arguments";
  return success();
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
  if (failed(source.expectCounts(1)) || failed(source.expectStatic()))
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

FailureOr<Value> sl::padTensor(SourceOp &source, Value tensor,
                               ArrayRef<int64_t> low, ArrayRef<int64_t> high,
                               ArrayRef<int64_t> interior, TypedAttr fill) {
  // Negative padding is a slice.
  SmallVector<int64_t> shape(getShape(tensor.getType())), padded, before,
      starts;
  for (auto [size, first, last, between] :
       llvm::zip_equal(shape, low, high, interior)) {
    if (between < 0)
      return source.error() << "cannot have negative interior padding";
    before.push_back(std::max<int64_t>(first, 0));
    starts.push_back(before.back() - first);
    size += (size - 1) * between + first + last;
    padded.push_back(starts.back() + size +
                     std::max<int64_t>(between - last, 0));
  }
  auto error = [&] { return source.error(); };
  if (failed(checkShape(error, shape)) || failed(checkShape(error, padded)))
    return failure();

  for (auto [dim, between] : llvm::enumerate(interior))
    if (between > 0)
      tensor = spreadOut(source, tensor, dim, between, fill);
  tensor =
      createPad(source.builder, source.getLoc(), tensor, before, padded, fill);
  return createSlice(source.builder, source.getLoc(), tensor, starts, shape);
}

static LogicalResult translatePad(SourceOp &source) {
  if (failed(source.expectCounts(2)) || failed(source.expectStatic()))
    return failure();
  const size_t rank = source.getOperandShape(0).size();
  FailureOr<SmallVector<int64_t>> low, high, interior;
  if (failed(low = source.getIntegers("edge_padding_low", rank)) ||
      failed(high = source.getIntegers("edge_padding_high", rank)) ||
      failed(interior = source.getIntegers("interior_padding", rank)))
    return failure();
  TypedAttr fill = getSplat(source.operands[1]);
  if (!fill || source.getOperandType(1) != source.getType())
    return source.error() << "is supported with a constant of the input's type";
  FailureOr<Value> padded =
      padTensor(source, source.operands[0], *low, *high, *interior, fill);
  if (failed(padded))
    return failure();
  return source.replaceWith(*padded,
                            source.expectResult(getShape(padded->getType()),
                                                source.getOperandType(0)));
}

static LogicalResult translateConcatenate(SourceOp &source) {
  if (failed(
          source.expectCounts(std::max<size_t>(source.operands.size(), 1))) ||
      failed(source.expectStatic()) ||
      failed(source.getIntegers("dimension", 1)))
    return failure();
  SmallVector<int64_t> shape(source.getShape());
  auto dims = source.getDimensions("dimension", shape.size());
  if (failed(dims))
    return failure();
  int64_t dim = dims->front(), total = 0;
  for (size_t index = 0; index < source.operands.size(); ++index) {
    ArrayRef<int64_t> part = source.getOperandShape(index);
    shape[dim] = part.size() == shape.size() ? part[dim] : 0;
    if (part != ArrayRef(shape) ||
        source.getOperandType(index) != source.getType())
      return source.error()
             << "needs operands that differ from its result only "
             << "in dimension " << dim;
    total += shape[dim];
  }
  shape[dim] = total;
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  return source.replaceWith(tensor::ConcatOp::create(
      source.builder, source.getLoc(), dim, source.operands));
}

Translation sl::lookupMovement(StringRef name) {
  return llvm::StringSwitch<Translation>(name)
      .Cases({"broadcast_in_dim", "dynamic_broadcast_in_dim"},
             translateBroadcast)
      .Case("concatenate", translateConcatenate)
      .Case("constant", translateConstant)
      .Case("get_dimension_size", translateDimensionSize)
      .Case("optimization_barrier", translateBarrier)
      .Case("pad", translatePad)
      .Cases({"reshape", "dynamic_reshape"}, translateReshape)
      .Case("slice", translateSlice)
      .Case("transpose", translateTranspose)
      .Default(nullptr);
}
