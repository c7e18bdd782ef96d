//===- Builders.cpp - Building tensor ops ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/IR/SLTypes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

/// `createDynamicSizes` for a function that names its extents. A size that
/// `source` cannot give is left unknown, for `checkEntry` to report.
static SmallVector<Value> createNamedSizes(OpBuilder &builder,
                                           Location location,
                                           ArrayRef<int64_t> shape,
                                           ExtentBuilder::Source *source) {
  const size_t count = llvm::count_if(shape, ShapedType::isDynamic);
  Extents extents = !source          ? Extents()
                    : source->tensor ? getDynamicExtents(source->tensor)
                                     : source->extents;
  if (extents.size() != count)
    extents.assign(count, !extents.empty() && llvm::all_equal(extents)
                              ? Extent(extents.front())
                              : Extent(kUnknownExtent));
  return llvm::map_to_vector(extents, [&](const Extent &extent) {
    return createSize(builder, location, extent);
  });
}

static bool isInNamedFunction(OpBuilder &builder) {
  return namesExtents(builder.getInsertionBlock()->getParentOp());
}

SmallVector<Value> sl::createDynamicSizes(OpBuilder &builder, Location location,
                                          ArrayRef<int64_t> shape) {
  if (!ShapedType::isDynamicShape(shape))
    return {};
  auto function =
      builder.getInsertionBlock()->getParent()->getParentOfType<func::FuncOp>();
  auto *source = dynamic_cast<ExtentBuilder::Source *>(builder.getListener());
  if (isInNamedFunction(builder))
    return createNamedSizes(builder, location, shape, source);
  const bool isPromised = function && function->hasAttr(SLDialect::kMaxMAttr);
  for (Value argument : source && source->tensor && !isPromised
                            ? ValueRange(source->tensor)
                            : ValueRange(function.getArguments())) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    for (int64_t dim = 0; type && dim < type.getRank(); ++dim)
      if (type.isDynamicDim(dim))
        return {tensor::DimOp::create(builder, location, argument, dim)};
  }
  llvm_unreachable("a dynamic extent comes from an argument");
}

/// A builder with the extents that `getSizes` gives, if the function names any
/// and `shape` has a `?`. Otherwise `builder` itself.
static OpBuilder &withExtents(std::optional<ExtentBuilder> &storage,
                              OpBuilder &builder, ArrayRef<int64_t> shape,
                              function_ref<Extents()> getSizes) {
  if (!ShapedType::isDynamicShape(shape) || !isInNamedFunction(builder))
    return builder;
  return storage.emplace(builder, getSizes());
}

Value sl::createEmpty(OpBuilder &builder, Location location,
                      ArrayRef<int64_t> shape, Type element) {
  return tensor::EmptyOp::create(builder, location, shape, element,
                                 createDynamicSizes(builder, location, shape));
}

Value sl::createSplat(OpBuilder &builder, Location location,
                      ArrayRef<int64_t> shape, TypedAttr scalar) {
  if (!ShapedType::isDynamicShape(shape))
    return arith::ConstantOp::create(
        builder, location,
        DenseElementsAttr::get(RankedTensorType::get(shape, scalar.getType()),
                               Attribute(scalar)));
  Value value = arith::ConstantOp::create(builder, location, scalar);
  Value empty = createEmpty(builder, location, shape, scalar.getType());
  return linalg::FillOp::create(builder, location, value, empty).getResult(0);
}

TypedAttr sl::getSplat(Value tensor) {
  while (isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  SplatElementsAttr splat;
  if (matchPattern(tensor, m_Constant(&splat)))
    return cast<TypedAttr>(splat.getSplatValue<Attribute>());
  TypedAttr scalar;
  auto fill = tensor.getDefiningOp<linalg::FillOp>();
  if (fill && matchPattern(fill.value(), m_Constant(&scalar)) &&
      scalar.getType() == getElementTypeOrSelf(tensor))
    return scalar;
  return {};
}

/// Groups the dimensions of `fine` into those of `coarse`, if they nest.
static std::optional<SmallVector<ReassociationIndices>>
groupDimensions(ArrayRef<int64_t> fine, ArrayRef<int64_t> coarse) {
  SmallVector<ReassociationIndices> groups;
  size_t next = 0;
  for (int64_t size : coarse) {
    ReassociationIndices &group = groups.emplace_back();
    int64_t product = 1;
    for (; group.empty() || product != size; ++next) {
      if (next == fine.size())
        return std::nullopt;
      // A `?` groups only with dimensions of 1.
      if (ShapedType::isDynamic(product) ||
          (ShapedType::isDynamic(fine[next]) && product != 1))
        return std::nullopt;
      product *= fine[next];
      group.push_back(int64_t(next));
    }
  }
  for (; next < fine.size() && !groups.empty(); ++next)
    groups.back().push_back(int64_t(next));
  return groups;
}

/// Splits both shapes into the most runs that have equal products, and gives
/// those products.
static Extents findCommonRuns(ArrayRef<Extent> from, ArrayRef<Extent> to) {
  Extents runs;
  while (!from.empty() && !to.empty()) {
    size_t left = from.size(), right = to.size();
    // Find the shortest prefixes with equal products. If there are none, all
    // that is left is one run.
    for (size_t a : llvm::reverse(llvm::seq<size_t>(1, from.size() + 1)))
      for (size_t b : llvm::reverse(llvm::seq<size_t>(1, to.size() + 1)))
        if (getProduct(from.take_front(a)) == getProduct(to.take_front(b)))
          std::tie(left, right) = std::pair(a, b);
    runs.push_back(getProduct(from.take_front(left)));
    from = from.drop_front(left);
    to = to.drop_front(right);
  }
  return runs;
}

/// Groups `fine` into `runs`. Each 1 joins the run that follows it, and the
/// last run takes all that is left.
static SmallVector<ReassociationIndices> groupIntoRuns(ArrayRef<Extent> fine,
                                                       ArrayRef<Extent> runs) {
  SmallVector<ReassociationIndices> groups(1);
  Extent product = 1;
  for (auto [dim, extent] : llvm::enumerate(fine)) {
    if (groups.size() < runs.size() && product == runs[groups.size() - 1]) {
      groups.emplace_back();
      product = 1;
    }
    groups.back().push_back(int64_t(dim));
    product = product * extent;
  }
  return groups;
}

Value sl::createGeneralReshape(OpBuilder &builder, Location location,
                               Value input, ArrayRef<Extent> shape) {
  const SmallVector<int64_t> sizes = getStaticShape(shape);
  auto keepsTheExtent = [&](Value tensor) {
    const Extents extents = getDynamicExtents(tensor);
    return extents.size() <= 1 && extents == getDynamicExtents(shape) &&
           canReshape(getShape(tensor.getType()), sizes);
  };
  while (!keepsTheExtent(input) && getExtents(input) != shape &&
         isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
             input.getDefiningOp()))
    input = input.getDefiningOp()->getOperand(0);
  if (keepsTheExtent(input))
    return createReshape(builder, location, input, sizes);
  const Extents from = getExtents(input);
  if (from == shape)
    return input;
  if (TypedAttr splat = getSplat(input)) {
    ExtentBuilder sized(builder, shape);
    return createSplat(sized, location, sizes, splat);
  }

  auto isNotOne = [](const Extent &extent) { return extent != 1; };
  const Extents runs = findCommonRuns(llvm::filter_to_vector(from, isNotOne),
                                      llvm::filter_to_vector(shape, isNotOne));
  auto type = cast<RankedTensorType>(input.getType());
  if (runs.size() < from.size())
    input = tensor::CollapseShapeOp::create(builder, location,
                                            type.clone(getStaticShape(runs)),
                                            input, groupIntoRuns(from, runs));
  if (runs == shape)
    return input;
  // Only an expansion states its sizes, and it must add a dimension.
  Extents expanded(shape);
  if (runs.size() == shape.size())
    expanded.push_back(1);
  const SmallVector<int64_t> expandedSizes = getStaticShape(expanded);
  ExtentBuilder sized(builder, shape);
  input = tensor::ExpandShapeOp::create(
      builder, location, type.clone(expandedSizes), input,
      groupIntoRuns(expanded, runs),
      getMixedValues(expandedSizes, createDynamicSizes(sized, location, sizes),
                     builder));
  if (expanded == shape)
    return input;
  return tensor::CollapseShapeOp::create(builder, location, type.clone(sizes),
                                         input, groupIntoRuns(expanded, shape));
}

Value sl::createReshape(OpBuilder &outer, Location location, Value input,
                        ArrayRef<int64_t> shape) {
  auto type = cast<RankedTensorType>(input.getType());
  if (type.getShape() == shape)
    return input;
  if (type.getNumDynamicDims() > 1)
    return createGeneralReshape(outer, location, input,
                                mixExtents(shape, getDynamicExtents(input)));
  assert(canReshape(type.getShape(), shape) && "the caller checks");
  std::optional<ExtentBuilder> sized;
  OpBuilder &builder =
      withExtents(sized, outer, shape, [&] { return getExtents(input); });
  if (TypedAttr splat = getSplat(input))
    return createSplat(builder, location, shape, splat);
  if (auto groups = groupDimensions(type.getShape(), shape))
    return tensor::CollapseShapeOp::create(builder, location, type.clone(shape),
                                           input, *groups);
  if (auto groups = groupDimensions(shape, type.getShape()))
    return tensor::ExpandShapeOp::create(
        builder, location, type.clone(shape), input, *groups,
        getMixedValues(shape, createDynamicSizes(builder, location, shape),
                       builder));

  // Go through the coarsest shape, in which both of the others nest.
  auto [before, after] = measure(shape);
  SmallVector<int64_t> flat = {before};
  if (after != 0)
    flat.append({ShapedType::kDynamic, after});
  llvm::erase(flat, 1);
  return createReshape(builder, location,
                       createReshape(builder, location, input, flat), shape);
}

Value sl::getReshapeSource(Value value) {
  Operation *op = value.getDefiningOp();
  return isa_and_nonnull<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(op) &&
                 isSupportedTensor(value.getType()) &&
                 isSupportedTensor(op->getOperand(0).getType()) &&
                 canReshape(getShape(op->getOperand(0).getType()),
                            getShape(value.getType()))
             ? op->getOperand(0)
             : Value();
}

Value sl::createTranspose(OpBuilder &outer, Location location, Value input,
                          ArrayRef<int64_t> permutation) {
  ArrayRef<int64_t> from = getShape(input.getType());
  SmallVector<int64_t> shape = applyPermutation(from, permutation);
  std::optional<ExtentBuilder> sized;
  OpBuilder &builder = withExtents(sized, outer, shape, [&] {
    return Extents(applyPermutation(ArrayRef(getExtents(input)), permutation));
  });
  auto moved = llvm::filter_to_vector(
      permutation, [&](int64_t dim) { return from[dim] != 1; });
  if (llvm::is_sorted(moved))
    return createReshape(builder, location, input, shape);
  if (TypedAttr splat = getSplat(input))
    return createSplat(builder, location, shape, splat);
  Value empty =
      createEmpty(builder, location, shape, getElementTypeOrSelf(input));
  return linalg::TransposeOp::create(builder, location, input, empty,
                                     permutation)
      ->getResult(0);
}

Value sl::createSlice(OpBuilder &builder, Location location, Value input,
                      ArrayRef<int64_t> starts, ArrayRef<int64_t> shape,
                      ArrayRef<int64_t> steps) {
  if (getShape(input.getType()) == shape)
    return input;
  MLIRContext *context = builder.getContext();
  SmallVector<int64_t> ones(shape.size(), 1);
  return tensor::ExtractSliceOp::create(
      builder, location, input, getAsIndexOpFoldResult(context, starts),
      getAsIndexOpFoldResult(context, shape),
      getAsIndexOpFoldResult(context, steps.empty() ? ones : steps));
}

Value sl::createPad(OpBuilder &builder, Location location, Value input,
                    ArrayRef<int64_t> low, ArrayRef<int64_t> shape,
                    TypedAttr fill) {
  auto type = cast<RankedTensorType>(input.getType());
  if (type.getShape() == shape)
    return input;
  SmallVector<int64_t> high;
  for (auto [padded, size, before] :
       llvm::zip_equal(shape, type.getShape(), low))
    high.push_back(padded - size - before);
  MLIRContext *context = builder.getContext();
  Value scalar = arith::ConstantOp::create(builder, location, fill);
  return tensor::PadOp::create(builder, location, type.clone(shape), input,
                               getAsIndexOpFoldResult(context, low),
                               getAsIndexOpFoldResult(context, high), scalar);
}

Value sl::createBroadcast(OpBuilder &outer, Location location, Value input,
                          ArrayRef<int64_t> shape, ArrayRef<int64_t> targets) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(targets)));
  llvm::sort(order,
             [&](int64_t a, int64_t b) { return targets[a] < targets[b]; });
  const bool addsExtent =
      llvm::count_if(shape, ShapedType::isDynamic) >
      llvm::count_if(getShape(input.getType()), ShapedType::isDynamic);
  std::optional<ExtentBuilder> sized;
  OpBuilder &builder =
      addsExtent ? outer : withExtents(sized, outer, shape, [&] {
        return Extents(applyPermutation(ArrayRef(getExtents(input)), order));
      });
  if (TypedAttr splat = getSplat(input))
    return createSplat(builder, location, shape, splat);
  Value sorted = createTranspose(builder, location, input, order);

  SmallVector<bool> isKept(shape.size());
  for (auto [size, target] :
       llvm::zip_equal(getShape(input.getType()), targets))
    if (size != 1)
      isKept[target] = true;
  SmallVector<int64_t> kept, added;
  for (auto [dim, size] : llvm::enumerate(shape)) {
    if (isKept[dim])
      kept.push_back(size);
    else
      added.push_back(int64_t(dim));
  }
  if (llvm::all_of(added, [&](int64_t dim) { return shape[dim] == 1; }))
    return createReshape(builder, location, sorted, shape);
  Value source = createReshape(builder, location, sorted, kept);
  Value empty =
      createEmpty(builder, location, shape, getElementTypeOrSelf(input));
  return linalg::BroadcastOp::create(builder, location, source, empty, added)
      ->getResult(0);
}

Value sl::createElementwise(OpBuilder &outer, Location location,
                            ValueRange inputs, ArrayRef<int64_t> shape,
                            Type element, BodyBuilder body) {
  auto like = llvm::find_if(
      inputs, [&](Value input) { return getShape(input.getType()) == shape; });
  std::optional<ExtentBuilder> sized;
  OpBuilder &builder =
      like == inputs.end()
          ? outer
          : withExtents(sized, outer, shape, [&] { return getExtents(*like); });
  AffineMap identity = builder.getMultiDimIdentityMap(shape.size());
  SmallVector<Value> tensors;
  SmallVector<AffineMap> maps;
  for (Value input : inputs) {
    if (getSplat(input))
      continue;
    tensors.push_back(input);
    maps.push_back(getShape(input.getType()).empty() ? identity.getSubMap({})
                                                     : identity);
  }
  maps.push_back(identity);

  Value empty = createEmpty(builder, location, shape, element);
  auto buildBody = [&](OpBuilder &inner, Location, ValueRange arguments) {
    SmallVector<Value> scalars;
    size_t next = 0;
    for (Value input : inputs) {
      TypedAttr splat = getSplat(input);
      scalars.push_back(splat
                            ? arith::ConstantOp::create(inner, location, splat)
                            : arguments[next++]);
    }
    linalg::YieldOp::create(inner, location, body(inner, location, scalars));
  };
  return linalg::GenericOp::create(
             builder, location, empty.getType(), tensors, empty, maps,
             SmallVector<utils::IteratorType>(shape.size(),
                                              utils::IteratorType::parallel),
             buildBody)
      .getResult(0);
}

Value IndexBuilder::get(int64_t value) {
  return make<arith::ConstantIndexOp>(value);
}
Value IndexBuilder::add(Value a, Value b) { return make<arith::AddIOp>(a, b); }
Value IndexBuilder::multiply(Value a, int64_t b) {
  return make<arith::MulIOp>(a, get(b));
}
Value IndexBuilder::divide(Value a, int64_t b) {
  return make<arith::DivUIOp>(a, get(b));
}
Value IndexBuilder::remainder(Value a, int64_t b) {
  return make<arith::RemUIOp>(a, get(b));
}
Value IndexBuilder::isBelow(Value a, Value b) {
  return make<arith::CmpIOp>(arith::CmpIPredicate::ult, a, b);
}
Value IndexBuilder::isBelow(Value a, int64_t b) { return isBelow(a, get(b)); }
Value IndexBuilder::extract(Value tensor, ValueRange index) {
  return make<tensor::ExtractOp>(tensor, index);
}

Value sl::createGenerated(
    OpBuilder &builder, Location location, RankedTensorType type,
    function_ref<Value(IndexBuilder &, ValueRange)> body) {
  return createElementwise(
      builder, location, {}, type.getShape(), type.getElementType(),
      [&](OpBuilder &inner, Location, ValueRange) {
        SmallVector<Value> position;
        for (int64_t dim = 0; dim < type.getRank(); ++dim)
          position.push_back(linalg::IndexOp::create(inner, location, dim));
        IndexBuilder at = {inner, location};
        return body(at, position);
      });
}

Value sl::createFold(
    OpBuilder &builder, Location location, Value init, ArrayRef<int64_t> steps,
    function_ref<Value(IndexBuilder &, ValueRange, ValueRange, Value)> body) {
  const size_t rank = getShape(init.getType()).size();
  SmallVector<utils::IteratorType> iterators(rank,
                                             utils::IteratorType::parallel);
  iterators.append(steps.size(), utils::IteratorType::reduction);
  AffineMap loops = builder.getMultiDimIdentityMap(iterators.size());
  auto buildBody = [&](OpBuilder &inner, Location, ValueRange arguments) {
    SmallVector<Value> index;
    for (size_t dim = 0; dim < iterators.size(); ++dim)
      index.push_back(linalg::IndexOp::create(inner, location, dim));
    IndexBuilder at = {inner, location};
    linalg::YieldOp::create(inner, location,
                            body(at, ValueRange(index).take_front(rank),
                                 ValueRange(index).drop_front(rank),
                                 arguments[1]));
  };
  // In linalg only an operand can give a loop its size.
  Value sizes = createEmpty(builder, location, steps, builder.getI8Type());
  return linalg::GenericOp::create(builder, location, init.getType(), sizes,
                                   init,
                                   {loops.getSliceMap(rank, steps.size()),
                                    loops.getSliceMap(0, rank)},
                                   iterators, buildBody)
      .getResult(0);
}

Value sl::createFloatCast(OpBuilder &builder, Location location, Value scalar,
                          Type type) {
  if (scalar.getType() == type)
    return scalar;
  // Only f32 converts directly to and from every other type.
  Type f32 = builder.getF32Type();
  if (scalar.getType() != f32 && type != f32)
    scalar = createFloatCast(builder, location, scalar, f32);
  if (type.getIntOrFloatBitWidth() > scalar.getType().getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, location, type, scalar);
  return arith::TruncFOp::create(builder, location, type, scalar);
}

Value sl::cloneBody(OpBuilder &builder, Block &block, ValueRange arguments) {
  IRMapping mapping;
  mapping.map(block.getArguments().take_front(arguments.size()), arguments);
  for (Operation &op : block) {
    for (Value operand : op.getOperands())
      if (!mapping.contains(operand) && matchPattern(operand, m_Constant()))
        builder.clone(*operand.getDefiningOp(), mapping);
    if (&op != block.getTerminator())
      builder.clone(op, mapping);
  }
  return mapping.lookupOrDefault(block.getTerminator()->getOperand(0));
}
