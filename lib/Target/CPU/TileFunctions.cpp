//===- TileFunctions.cpp - Loops for epilogues and for glue ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every function is two loops around one element of the result. LLVM
// vectorises the inner one.
//
//===----------------------------------------------------------------------===//

#include "TileFunctions.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using Index = SmallVector<Value>;

bool sl::isGlue(Operation *op) {
  return isa<linalg::LinalgOp, tensor::ExtractSliceOp, tensor::PadOp,
             tensor::ConcatOp>(op);
}

/// The tensors that `op`'s scalars are read from, inside its region or above
/// it.
static void findExtracted(Operation *op, SetVector<Value> &tensors) {
  SetVector<Operation *> pending;
  op->walk([&](Operation *inner) { pending.insert(inner); });
  for (size_t index = 0; index < pending.size(); ++index) {
    if (auto extract = dyn_cast<tensor::ExtractOp>(pending[index]))
      tensors.insert(extract.getTensor());
    for (Value operand : pending[index]->getOperands())
      if (operand.getDefiningOp() && !isa<RankedTensorType>(operand.getType()))
        pending.insert(operand.getDefiningOp());
  }
}

SmallVector<Value> sl::getTileInputs(Operation *op) {
  if (auto dot = dyn_cast<DotOp>(op))
    return dot.getExtras();
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  SmallVector<Value> inputs;
  for (OpOperand &operand : op->getOpOperands())
    if (isa<RankedTensorType>(operand.get().getType()) &&
        (!linalgOp || linalgOp.payloadUsesValueFromOperand(&operand)))
      inputs.push_back(operand.get());
  SetVector<Value> extracted;
  findExtracted(op, extracted);
  llvm::append_range(inputs, extracted);
  return inputs;
}

std::pair<int64_t, int64_t> sl::getLoopTile(Operation *op) {
  constexpr int64_t stepsPerTask = 16384, columnMultiple = 16,
                    typicalExtent = 128;
  auto estimate = [](int64_t size) {
    return ShapedType::isDynamic(size) ? typicalExtent : size;
  };
  int64_t elements = stepsPerTask;
  if (auto loops = dyn_cast<linalg::LinalgOp>(op))
    for (auto [size, kind] : llvm::zip_equal(loops.getStaticLoopRanges(),
                                             loops.getIteratorTypesArray()))
      if (kind == utils::IteratorType::reduction)
        elements = scaleloom::divideCeil(elements, estimate(size));
  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  const int64_t columns = shape.empty() ? 1 : shape.back();
  elements = scaleloom::roundUp(elements,
                                elements < columnMultiple ? 1 : columnMultiple);
  if (ShapedType::isDynamic(columns) || columns > elements)
    return {1, elements};
  return {elements / columns, columns};
}

namespace {
/// The parameters of a TileFunction, after its buffers.
enum Parameter : uint8_t {
  Extent,
  RowBegin,
  RowEnd,
  ColumnBegin,
  ColumnEnd,
  Sums,
  SumsStride,
  NumParameters,
};

class TileBuilder {
public:
  TileBuilder(Operation *op, func::FuncOp function)
      : op(op), location(op->getLoc()),
        builder(OpBuilder::atBlockEnd(function.addEntryBlock())),
        parameters(function.getArguments().take_back(NumParameters)) {
    SmallVector<Value> tensors = getTileInputs(op);
    tensors.push_back(op->getResult(0));
    for (auto [tensor, pointer] : llvm::zip(tensors, function.getArguments()))
      pointers[tensor] = pointer;
  }

  LogicalResult build();

private:
  template <typename Op, typename... Args> Value make(Args... args) {
    return Op::create(builder, location, args...);
  }
  Value getSize(int64_t size) {
    return ShapedType::isDynamic(size) ? parameters[Extent]
                                       : make<arith::ConstantIntOp>(size, 64);
  }
  Value multiplyAdd(Value a, Value b, Value c) {
    auto noWrap = arith::IntegerOverflowFlags::nsw;
    return make<arith::AddIOp>(make<arith::MulIOp>(a, b, noWrap), c, noWrap);
  }
  Value isBelow(Value index, int64_t limit) {
    return make<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                               getSize(limit));
  }
  Type getBitsType(Type type) {
    return builder.getIntegerType(type.getIntOrFloatBitWidth());
  }
  Value bitcast(Value value, Type type) {
    return value.getType() == type ? value
                                   : make<arith::BitcastOp>(type, value);
  }

  Type getMemoryType(Type element);
  Value getAddress(Value pointer, Type element, Value position);
  Value getAddress(Value tensor, ValueRange index);
  Value load(Value address, Type element);
  Value load(Value tensor, ValueRange index) {
    return load(getAddress(tensor, index), getElementTypeOrSelf(tensor));
  }
  /// Reads nothing, and gives `otherwise`, if `index` is outside the tensor.
  Value loadIfInside(Value tensor, ValueRange index, Value otherwise);
  void store(Value value, ValueRange index);

  Value getScalar(Value value, IRMapping &mapping, ValueRange loops);
  Value cloneBody(Block &body, IRMapping &mapping, ValueRange loops = {});
  Value compute(DotOp dot, ValueRange index, Value row);
  Value compute(linalg::LinalgOp linalgOp, ValueRange index);
  Value reduce(linalg::LinalgOp linalgOp, Index loops, Value partial);
  Value compute(tensor::ExtractSliceOp slice, ValueRange index);
  Value compute(tensor::PadOp pad, ValueRange index);
  Value compute(tensor::ConcatOp concat, ValueRange index);

  Operation *op;
  Location location;
  OpBuilder builder;
  ValueRange parameters;
  DenseMap<Value, Value> pointers;
  Operation *unsupported = nullptr;
};
} // namespace

/// Narrow floats move as integers, which LLVM never converts on the way.
Type TileBuilder::getMemoryType(Type element) {
  unsigned bits = element.getIntOrFloatBitWidth();
  return bits >= 32 ? element : builder.getIntegerType(std::max(bits, 8U));
}

Value TileBuilder::getAddress(Value pointer, Type element, Value position) {
  return make<LLVM::GEPOp>(pointer.getType(), getMemoryType(element), pointer,
                           ValueRange(position),
                           LLVM::GEPNoWrapFlags::inbounds);
}

Value TileBuilder::getAddress(Value tensor, ValueRange index) {
  Value position = getSize(0);
  for (auto [size, at] : llvm::zip_equal(getShape(tensor.getType()), index))
    if (size != 1)
      position = multiplyAdd(position, getSize(size), at);
  return getAddress(pointers.at(tensor), getElementTypeOrSelf(tensor),
                    position);
}

Value TileBuilder::load(Value address, Type element) {
  Value value = make<LLVM::LoadOp>(getMemoryType(element), address);
  if (element.getIntOrFloatBitWidth() < 8)
    value = make<arith::TruncIOp>(getBitsType(element), value);
  return bitcast(value, element);
}

Value TileBuilder::loadIfInside(Value tensor, ValueRange index,
                                Value otherwise) {
  Value isInside = make<arith::ConstantIntOp>(1, 1);
  for (auto [size, at] : llvm::zip_equal(getShape(tensor.getType()), index))
    isInside = make<arith::AndIOp>(isInside, isBelow(at, size));
  auto clamped = llvm::map_to_vector(index, [&](Value at) {
    return make<arith::SelectOp>(isInside, at, getSize(0));
  });
  return make<arith::SelectOp>(isInside, load(tensor, clamped), otherwise);
}

void TileBuilder::store(Value value, ValueRange index) {
  Type type = getMemoryType(value.getType());
  if (value.getType().getIntOrFloatBitWidth() < 8)
    value = make<arith::ExtUIOp>(type,
                                 bitcast(value, getBitsType(value.getType())));
  LLVM::StoreOp::create(builder, location, bitcast(value, type),
                        getAddress(op->getResult(0), index));
}

/// Copies the ops that compute a scalar, from inside the region or above it.
Value TileBuilder::getScalar(Value value, IRMapping &mapping,
                             ValueRange loops) {
  if (Value known = mapping.lookupOrNull(value))
    return known;
  Operation *source = value.getDefiningOp();
  Value scalar;
  if (auto index = dyn_cast<linalg::IndexOp>(source)) {
    scalar = make<arith::IndexCastOp>(value.getType(), loops[index.getDim()]);
  } else if (auto dim = dyn_cast<tensor::DimOp>(source);
             dim && dim.getConstantIndex()) {
    scalar = make<arith::IndexCastOp>(
        value.getType(),
        getSize(getShape(dim.getSource().getType())[*dim.getConstantIndex()]));
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(source)) {
    Index index;
    for (auto [at, size] : llvm::zip_equal(
             extract.getIndices(), getShape(extract.getTensor().getType())))
      index.push_back(make<arith::MinUIOp>(
          make<arith::IndexCastOp>(builder.getI64Type(),
                                   getScalar(at, mapping, loops)),
          make<arith::SubIOp>(getSize(size), getSize(1))));
    scalar = load(extract.getTensor(), index);
  } else if (isa_and_nonnull<arith::ArithDialect, math::MathDialect>(
                 source->getDialect())) {
    for (Value operand : source->getOperands())
      getScalar(operand, mapping, loops);
    builder.clone(*source, mapping);
    return mapping.lookup(value);
  } else {
    unsupported = source;
    scalar = make<LLVM::PoisonOp>(builder.getI8Type());
  }
  mapping.map(value, scalar);
  return scalar;
}

Value TileBuilder::cloneBody(Block &body, IRMapping &mapping,
                             ValueRange loops) {
  for (Operation &inner : body.without_terminator())
    for (Value result : inner.getResults())
      if (!result.use_empty())
        getScalar(result, mapping, loops);
  return getScalar(body.getTerminator()->getOperand(0), mapping, loops);
}

Value TileBuilder::compute(DotOp dot, ValueRange index, Value row) {
  Value position = multiplyAdd(
      make<arith::SubIOp>(row, parameters[RowBegin]), parameters[SumsStride],
      make<arith::SubIOp>(index.back(), parameters[ColumnBegin]));
  Value sum =
      load(getAddress(parameters[Sums], dot.getAcc(), position), dot.getAcc());
  if (dot.getEpilogue().empty())
    return sum;
  Block &body = dot.getEpilogue().front();
  IRMapping mapping;
  mapping.map(body.getArgument(0), sum);
  for (auto [extra, argument] :
       llvm::zip_equal(dot.getExtras(), body.getArguments().drop_front()))
    mapping.map(argument, load(extra, index));
  return cloneBody(body, mapping);
}

/// Opens a loop for each null in `loops`, and evaluates the body inside them.
Value TileBuilder::reduce(linalg::LinalgOp linalgOp, Index loops,
                          Value partial) {
  if (auto *open = llvm::find(loops, Value()); open != loops.end()) {
    Type type = partial.getType(),
         carried = type.getIntOrFloatBitWidth() < 32 ? getBitsType(type) : type;
    Value start = bitcast(partial, carried);
    Value begin = getSize(0), step = getSize(1);
    Value end = getSize(linalgOp.getStaticLoopRanges()[open - loops.begin()]);
    auto loop = scf::ForOp::create(builder, location, begin, end, step, start);
    builder.setInsertionPointToStart(loop.getBody());
    *open = loop.getInductionVar();
    Value next =
        reduce(linalgOp, loops, bitcast(loop.getRegionIterArg(0), type));
    // A sum may be formed in any order, and so in vector lanes.
    if (auto sum = next.getDefiningOp<arith::AddFOp>();
        sum && carried == type &&
        llvm::is_contained(sum->getOperands(), loop.getRegionIterArg(0)))
      sum.setFastmath(arith::FastMathFlags::reassoc);
    scf::YieldOp::create(builder, location, bitcast(next, carried));
    builder.setInsertionPointAfter(loop);
    return bitcast(loop.getResult(0), type);
  }

  IRMapping mapping;
  mapping.map(linalgOp.getRegionOutputArgs()[0], partial);
  for (OpOperand *input : linalgOp.getDpsInputOperands()) {
    if (!linalgOp.payloadUsesValueFromOperand(input))
      continue;
    auto index = llvm::map_to_vector(
        linalgOp.getMatchingIndexingMap(input).getResults(),
        [&](AffineExpr expr) {
          auto dim = dyn_cast<AffineDimExpr>(expr);
          return dim ? loops[dim.getPosition()] : getSize(0);
        });
    mapping.map(linalgOp.getMatchingBlockArgument(input),
                linalgOp.isScalar(input)
                    ? getScalar(input->get(), mapping, loops)
                    : load(input->get(), index));
  }
  return cloneBody(*linalgOp.getBlock(), mapping, loops);
}

Value TileBuilder::compute(linalg::LinalgOp linalgOp, ValueRange index) {
  OpOperand *init = linalgOp.getDpsInitOperand(0);
  Index loops(linalgOp.getNumLoops());
  for (auto [dim, at] : llvm::enumerate(index))
    loops[linalgOp.getMatchingIndexingMap(init).getDimPosition(dim)] = at;
  return reduce(linalgOp, loops,
                linalgOp.payloadUsesValueFromOperand(init)
                    ? load(init->get(), index)
                    : make<arith::ConstantOp>(builder.getZeroAttr(
                          getBitsType(getElementTypeOrSelf(init->get())))));
}

Value TileBuilder::compute(tensor::ExtractSliceOp slice, ValueRange index) {
  llvm::SmallBitVector isDropped = slice.getDroppedDims();
  Index from;
  auto at = index.begin();
  for (auto [dim, offset, stride] :
       llvm::enumerate(slice.getStaticOffsets(), slice.getStaticStrides())) {
    Value start = getSize(offset);
    from.push_back(isDropped[dim] ? start
                                  : multiplyAdd(*at++, getSize(stride), start));
  }
  return load(slice.getSource(), from);
}

Value TileBuilder::compute(tensor::PadOp pad, ValueRange index) {
  Index from;
  for (auto [at, low] : llvm::zip_equal(index, pad.getStaticLow()))
    from.push_back(make<arith::SubIOp>(at, getSize(low)));
  IRMapping mapping;
  return loadIfInside(pad.getSource(), from,
                      getScalar(pad.getConstantPaddingValue(), mapping, {}));
}

Value TileBuilder::compute(tensor::ConcatOp concat, ValueRange index) {
  Type type = concat.getType().getElementType();
  Value value = bitcast(
      make<arith::ConstantOp>(builder.getZeroAttr(getBitsType(type))), type);
  Index from(index);
  for (Value input : concat.getInputs()) {
    value = loadIfInside(input, from, value);
    Value &at = from[concat.getDim()];
    at = make<arith::SubIOp>(
        at, getSize(getShape(input.getType())[concat.getDim()]));
  }
  return value;
}

LogicalResult TileBuilder::build() {
  auto openLoop = [&](Value begin, Value end) {
    auto loop = scf::ForOp::create(builder, location, begin, end, getSize(1));
    builder.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  };
  builder.setInsertionPoint(func::ReturnOp::create(builder, location));

  ArrayRef<int64_t> shape = getShape(op->getResult(0).getType());
  Index index(shape.size());
  Value row = openLoop(parameters[RowBegin], parameters[RowEnd]), rest = row;
  for (int64_t dim = std::ssize(shape) - 2; dim >= 0; --dim) {
    index[dim] =
        dim == 0 ? rest : make<arith::RemUIOp>(rest, getSize(shape[dim]));
    if (dim > 0)
      rest = make<arith::DivUIOp>(rest, getSize(shape[dim]));
  }
  // With constant bounds, LLVM can resolve index arithmetic along a short row.
  const bool hasWholeRows =
      isGlue(op) && !shape.empty() && getLoopTile(op).second == shape.back();
  Value firstColumn = hasWholeRows ? getSize(0) : parameters[ColumnBegin];
  Value column = openLoop(firstColumn, hasWholeRows ? getSize(shape.back())
                                                    : parameters[ColumnEnd]);
  if (!index.empty())
    index.back() = column;

  Value value = TypeSwitch<Operation *, Value>(op)
                    .Case([&](DotOp dot) { return compute(dot, index, row); })
                    .Case<linalg::LinalgOp, tensor::ExtractSliceOp,
                          tensor::PadOp, tensor::ConcatOp>(
                        [&](auto typed) { return compute(typed, index); });
  if (unsupported)
    return unsupported->emitOpError("is not supported on the CPU");
  store(value, index);
  return success();
}

OwningOpRef<func::FuncOp> sl::buildTileBody(Operation *op) {
  Builder builder(op);
  Type pointer = LLVM::LLVMPointerType::get(op->getContext());
  const size_t numBuffers = getTileInputs(op).size() + 1;
  SmallVector<Type> types(numBuffers, pointer);
  types.append(NumParameters, builder.getI64Type());
  types[numBuffers + Sums] = pointer;
  OwningOpRef<func::FuncOp> body = func::FuncOp::create(
      op->getLoc(), "body", builder.getFunctionType(types, {}));
  body->setArgAttr(numBuffers - 1, "llvm.noalias", builder.getUnitAttr());
  return succeeded(TileBuilder(op, *body).build()) ? std::move(body) : nullptr;
}
