//===- Reductions.cpp - Ops with a combining region -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

using Values = SmallVector<Value>;

static bool isScalarTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && tensor.getRank() == 0 &&
         lookupElementType(tensor.getElementType());
}

/// Translates `op` to scalar ops, unless that has been done.
static LogicalResult translateScalars(Operation *op, OpBuilder &builder,
                                      DenseMap<Value, Value> &scalars) {
  StringRef name = op->getName().stripDialect();
  Translation translate = name == "constant" ? lookupMovement(name)
                          : name == "iota"   ? nullptr
                                             : lookupElementwise(name);
  if (!translate || op->getNumResults() != 1 ||
      !isScalarTensor(op->getResult(0).getType()))
    return op->emitOpError("is not supported in a reduction's region");
  SourceOp source = {op,
                     name,
                     {},
                     {cast<RankedTensorType>(op->getResult(0).getType())},
                     builder};
  source.isScalar = true;
  for (Value operand : op->getOperands()) {
    // JAX may leave a constant outside the region.
    Operation *outer =
        scalars.contains(operand) ? nullptr : operand.getDefiningOp();
    if (outer && outer->getNumOperands() == 0 &&
        failed(translateScalars(outer, builder, scalars)))
      return failure();
    if (!scalars.contains(operand))
      return op->emitOpError("may use only its region's values and constants");
    source.operands.push_back(scalars.at(operand));
  }
  if (failed(translate(source)))
    return failure();
  scalars[op->getResult(0)] = source.results[0];
  return success();
}

FailureOr<Values> Combiner::translate(OpBuilder &builder, ValueRange partials,
                                      ValueRange elements) const {
  auto types = llvm::map_to_vector(source.resultTypes,
                                   [](RankedTensorType type) -> Type {
                                     return type.clone(ArrayRef<int64_t>());
                                   });
  Block *body =
      source.op->getNumRegions() == 1 && source.op->getRegion(0).hasOneBlock()
          ? &source.op->getRegion(0).front()
          : nullptr;
  if (!body || body->empty() ||
      !llvm::equal(body->getArgumentTypes(),
                   llvm::concat<Type>(types, types)) ||
      body->back().getName().stripDialect() != "return" ||
      !llvm::equal(body->back().getOperandTypes(), types))
    return source.error()
           << "needs a region that combines two scalars of each result's type";

  DenseMap<Value, Value> scalars;
  for (auto [index, argument] : llvm::enumerate(body->getArguments()))
    scalars[argument] =
        index < types.size() ? partials[index] : elements[index - types.size()];
  for (Operation &op : llvm::drop_end(*body))
    if (failed(translateScalars(&op, builder, scalars)))
      return failure();
  auto results =
      llvm::map_to_vector(body->back().getOperands(),
                          [&](Value value) { return scalars.lookup(value); });
  if (llvm::is_contained(results, Value()))
    return source.error() << "must return values of its own region";
  return Values(results);
}

Values Combiner::operator()(OpBuilder &builder, ValueRange partials,
                            ValueRange elements) {
  FailureOr<Values> results = translate(builder, partials, elements);
  status = results;
  return results.value_or(Values(partials));
}

namespace {
/// Loops carry one value, so the partial results of an argmax share an i64.
struct Packing {
  SmallVector<Type> types;

  unsigned getBits() const {
    return llvm::sum_of(llvm::map_range(
        types, [](Type type) { return type.getIntOrFloatBitWidth(); }));
  }
  Type getType() const {
    return types.size() == 1 ? types[0]
                             : IntegerType::get(types[0].getContext(), 64);
  }

  Value pack(IndexBuilder at, ValueRange scalars) const {
    if (types.size() == 1)
      return scalars[0];
    Value packed = at.make<arith::ConstantIntOp>(0, 64);
    for (Value scalar : llvm::reverse(scalars)) {
      unsigned bits = scalar.getType().getIntOrFloatBitWidth();
      Value code =
          at.make<arith::BitcastOp>(at.builder.getIntegerType(bits), scalar);
      packed = at.make<arith::OrIOp>(
          at.make<arith::ShLIOp>(packed,
                                 at.make<arith::ConstantIntOp>(bits, 64)),
          at.make<arith::ExtUIOp>(getType(), code));
    }
    return packed;
  }

  Values unpack(IndexBuilder at, Value packed) const {
    if (types.size() == 1)
      return {packed};
    Values scalars;
    for (Type type : types) {
      unsigned bits = type.getIntOrFloatBitWidth();
      scalars.push_back(at.make<arith::BitcastOp>(
          type,
          at.make<arith::TruncIOp>(at.builder.getIntegerType(bits), packed)));
      packed = at.make<arith::ShRUIOp>(packed,
                                       at.make<arith::ConstantIntOp>(bits, 64));
    }
    return scalars;
  }
};
} // namespace

/// The operands are the inputs, of one shape, and then their initial values.
static LogicalResult checkInputs(SourceOp &source, size_t count) {
  if (failed(source.expectCounts(2 * count, count)))
    return failure();
  for (size_t index = 0; index < count; ++index)
    if (source.getOperandShape(index) != source.getOperandShape(0) ||
        !source.getOperandShape(count + index).empty() ||
        source.getOperandType(count + index) != source.getOperandType(index) ||
        getElementType(source.resultTypes[index]) !=
            source.getOperandType(index) ||
        source.resultTypes[index].getShape() != source.getShape())
      return source.error() << "needs inputs of one shape, each with an "
                               "initial value and a result of its element type";
  return success();
}

LogicalResult sl::translateReduce(SourceOp &source) {
  const size_t count = std::max<size_t>(source.resultTypes.size(), 1);
  FailureOr<SmallVector<int64_t>> dims;
  if (failed(checkInputs(source, count)) ||
      failed(dims = source.getDimensions("dimensions",
                                         source.getOperandShape(0).size())))
    return failure();
  SmallVector<int64_t> shape, kept;
  SmallVector<utils::IteratorType> iterators;
  for (auto [dim, size] : llvm::enumerate(source.getOperandShape(0))) {
    bool isReduced = llvm::is_contained(*dims, int64_t(dim));
    iterators.push_back(isReduced ? utils::IteratorType::reduction
                                  : utils::IteratorType::parallel);
    if (isReduced)
      continue;
    shape.push_back(size);
    kept.push_back(int64_t(dim));
  }
  ValueRange inputs = ArrayRef(source.operands).take_front(count),
             inits = ArrayRef(source.operands).drop_front(count);
  Packing packing = {llvm::map_to_vector(
      inputs, [](Value input) { return getElementTypeOrSelf(input); })};
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  if (packing.getBits() > 64)
    return source.error() << "is supported for results of up to 64 bits in "
                             "all, such as an f32 and an i32 index";

  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  Value init =
      count == 1
          ? inits[0]
          : createElementwise(builder, location, inits, {}, packing.getType(),
                              [&](OpBuilder &inner, Location, ValueRange x) {
                                return packing.pack({inner, location}, x);
                              });
  init = createBroadcast(builder, location, init, shape, {});
  SmallVector<AffineMap> maps(count,
                              builder.getMultiDimIdentityMap(iterators.size()));
  maps.push_back(AffineMap::getMultiDimMapWithTargets(
      iterators.size(), llvm::to_vector_of<unsigned>(kept),
      builder.getContext()));
  Combiner combine(source);
  auto buildBody = [&](OpBuilder &inner, Location, ValueRange x) {
    Values next = combine(inner, packing.unpack({inner, location}, x.back()),
                          x.drop_back());
    linalg::YieldOp::create(inner, location,
                            packing.pack({inner, location}, next));
  };
  Value packed =
      linalg::GenericOp::create(builder, location, init.getType(), inputs, init,
                                maps, iterators, buildBody)
          .getResult(0);
  for (size_t index = 0; index < count; ++index)
    source.results.push_back(
        count == 1
            ? packed
            : createElementwise(
                  builder, location, packed, shape, packing.types[index],
                  [&](OpBuilder &inner, Location, ValueRange x) {
                    return packing.unpack({inner, location}, x[0])[index];
                  }));
  return combine.getStatus();
}

LogicalResult sl::translateReduceWindow(SourceOp &source) {
  FailureOr<Window> window;
  FailureOr<SmallVector<int64_t>> sizes;
  if (failed(checkInputs(source, 1)) || failed(source.expectStatic()) ||
      failed(sizes = source.getIntegers("window_dimensions",
                                        source.getOperandShape(0).size())) ||
      failed(window = Window::read(source, *sizes, "base_dilations",
                                   "window_dilations")))
    return failure();
  TypedAttr fill = getSplat(source.operands[1]);
  if (!fill)
    return source.error()
           << "is supported with a constant as its initial value";
  FailureOr<Value> input = padTensor(source, source.operands[0], window->low,
                                     window->high, window->interior, fill);
  if (failed(input) ||
      failed(source.expectResult(window->getCounts(getShape(input->getType())),
                                 source.getType())))
    return failure();

  Combiner combine(source);
  Value init =
      createSplat(source.builder, source.getLoc(), source.getShape(), fill);
  Value result = createFold(
      source.builder, source.getLoc(), init, *sizes,
      [&](IndexBuilder &at, ValueRange position, ValueRange step,
          Value partial) {
        Values from;
        for (size_t dim = 0; dim < position.size(); ++dim)
          from.push_back(
              at.add(at.multiply(position[dim], window->strides[dim]),
                     at.multiply(step[dim], window->dilations[dim])));
        return combine(at.builder, partial, at.extract(*input, from))[0];
      });
  return source.replaceWith(result, combine.getStatus());
}
