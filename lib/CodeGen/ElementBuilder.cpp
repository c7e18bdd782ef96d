//===- ElementBuilder.cpp - Code for one element of a result --------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ElementBuilder.h"
#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;

Location sl::getLocation(const kernel::ElementFunction &function) {
  return function.function ? function.function->getLoc()
                           : UnknownLoc::get(function.result.getContext());
}

SmallVector<Value> sl::loadSlots(OpBuilder &builder, Value table,
                                 size_t count) {
  const Location location = table.getLoc();
  const Type pointer = table.getType();
  SmallVector<Value> slots;
  for (int32_t index : llvm::seq(int32_t(count)))
    slots.push_back(LLVM::LoadOp::create(
        builder, location, pointer,
        LLVM::GEPOp::create(builder, location, pointer, pointer, table,
                            ArrayRef<LLVM::GEPArg>{index})));
  return slots;
}

ElementBuilder::ElementBuilder(const kernel::ElementFunction &function,
                               OpBuilder &builder, ValueRange buffers,
                               Value extent)
    : function(function),
      op(function.isLoop()
             ? kernel::getLoopRoot(cast<func::FuncOp>(function.function))
             : nullptr),
      location(getLocation(function)), builder(builder), extent(extent),
      buffers(buffers), passed(kernel::getPassedSizes(function.function)) {}

Value ElementBuilder::getExtentValue(const Extent &size) {
  if (const std::optional<int64_t> constant = size.getConstant())
    return getSize(*constant);
  if (passed.empty())
    return extent;
  return make<LLVM::PtrToIntOp>(
      builder.getI64Type(),
      buffers[function.inputs.size() + 1 +
              (llvm::find(passed, size) - passed.begin())]);
}

ElementBuilder::Index ElementBuilder::getSizes(Value tensor) {
  return llvm::map_to_vector(getExtents(tensor), [&](const Extent &size) {
    return getExtentValue(size);
  });
}

ElementBuilder::Index ElementBuilder::getResultSizes() {
  return op ? getSizes(op->getResult(0)) : getSizes(function.result.getShape());
}

/// Floats narrower than f32 are loaded and stored as integers, so that LLVM
/// cannot insert conversions that change their bits.
Type ElementBuilder::getMemoryType(Type element) {
  unsigned bits = element.getIntOrFloatBitWidth();
  return bits >= 32 ? element : builder.getIntegerType(std::max(bits, 8U));
}

Value ElementBuilder::getAddress(Value pointer, Type element, Value position) {
  return make<LLVM::GEPOp>(pointer.getType(), getMemoryType(element), pointer,
                           ValueRange(position),
                           LLVM::GEPNoWrapFlags::inbounds);
}

Value ElementBuilder::getPosition(ValueRange sizes, ValueRange index) {
  Value position = getSize(0);
  for (auto [size, at] : llvm::zip_equal(sizes, index))
    if (!isOneInteger(size))
      position = multiplyAdd(position, size, at);
  return position;
}

Value ElementBuilder::load(Value pointer, Type element, Value position) {
  Value value = make<LLVM::LoadOp>(getMemoryType(element),
                                   getAddress(pointer, element, position));
  if (element.getIntOrFloatBitWidth() < 8)
    value = make<arith::TruncIOp>(getBitsType(element), value);
  return bitcast(value, element);
}

bool ElementBuilder::mayBeZero(const Extent &size) {
  // If one of the loop's own sizes is zero, no element is computed.
  auto hasSize = [&](Value operand) {
    return isa<RankedTensorType>(operand.getType()) &&
           llvm::is_contained(getExtents(operand), size);
  };
  if (hasSize(op->getResult(0)) ||
      (isa<linalg::LinalgOp>(op) && llvm::any_of(op->getOperands(), hasSize)))
    return false;
  return size.getRange({}, /*least=*/namesExtents(op) ? 1 : 0).min <= 0;
}

Value ElementBuilder::loadUnlessEmpty(Value tensor, ValueRange index) {
  Value hasElements;
  for (const Extent &size : getExtents(tensor)) {
    if (!mayBeZero(size))
      continue;
    Value isPositive = make<arith::CmpIOp>(arith::CmpIPredicate::sgt,
                                           getExtentValue(size), getSize(0));
    hasElements =
        hasElements ? make<arith::AndIOp>(hasElements, isPositive) : isPositive;
  }
  if (!hasElements)
    return loadAt(tensor, index);
  const Type element = getElementTypeOrSelf(tensor),
             bits = getBitsType(element);
  auto choice = scf::IfOp::create(builder, location, bits, hasElements,
                                  /*withElseRegion=*/true);
  builder.setInsertionPointToStart(choice.thenBlock());
  scf::YieldOp::create(builder, location, bitcast(loadAt(tensor, index), bits));
  builder.setInsertionPointToStart(choice.elseBlock());
  scf::YieldOp::create(builder, location,
                       make<arith::ConstantOp>(builder.getZeroAttr(bits)));
  builder.setInsertionPointAfter(choice);
  return bitcast(choice.getResult(0), element);
}

Value ElementBuilder::loadIfInside(Value tensor, ValueRange index,
                                   Value otherwise) {
  Value isInside = make<arith::ConstantIntOp>(1, 1);
  for (auto [size, at] : llvm::zip_equal(getSizes(tensor), index))
    isInside = make<arith::AndIOp>(
        isInside, make<arith::CmpIOp>(arith::CmpIPredicate::ult, at, size));
  auto clamped = llvm::map_to_vector(index, [&](Value at) {
    return make<arith::SelectOp>(isInside, at, getSize(0));
  });
  return make<arith::SelectOp>(isInside, loadUnlessEmpty(tensor, clamped),
                               otherwise);
}

void ElementBuilder::store(Value value, Value pointer, Value position) {
  Value address = getAddress(pointer, value.getType(), position);
  Type type = getMemoryType(value.getType());
  if (value.getType().getIntOrFloatBitWidth() < 8)
    value = make<arith::ExtUIOp>(type,
                                 bitcast(value, getBitsType(value.getType())));
  LLVM::StoreOp::create(builder, location, bitcast(value, type), address);
}

/// Copies the ops that compute a scalar, from inside the region or above it.
Value ElementBuilder::getScalar(Value value, IRMapping &mapping,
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
        value.getType(), getSizes(dim.getSource())[*dim.getConstantIndex()]);
  } else if (isa<kernel::ExtentOp>(source)) {
    scalar = make<arith::IndexCastOp>(
        value.getType(),
        passed.empty() ? extent : getExtentValue(*evaluateSize(value)));
  } else if (auto extract = dyn_cast<tensor::ExtractOp>(source)) {
    // An index outside the tensor is clamped, as in the interpreter.
    Index index;
    for (auto [at, size] :
         llvm::zip_equal(extract.getIndices(), getSizes(extract.getTensor())))
      index.push_back(make<arith::MinUIOp>(
          make<arith::IndexCastOp>(builder.getI64Type(),
                                   getScalar(at, mapping, loops)),
          make<arith::SubIOp>(size, getSize(1))));
    scalar = loadUnlessEmpty(extract.getTensor(), index);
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

Value ElementBuilder::cloneBody(Block &body, IRMapping &mapping,
                                ValueRange loops) {
  for (Operation &inner : body.without_terminator())
    for (Value result : inner.getResults())
      if (!result.use_empty())
        getScalar(result, mapping, loops);
  return getScalar(body.getTerminator()->getOperand(0), mapping, loops);
}

Value ElementBuilder::computeEpilogue(ValueRange index, Value sum) {
  if (!function.function)
    return sum;
  Block &body = cast<func::FuncOp>(function.function).front();
  IRMapping mapping;
  mapping.map(body.getArgument(0), sum);
  for (auto [type, buffer, argument] :
       llvm::zip(function.inputs, buffers, body.getArguments().drop_front()))
    mapping.map(argument, load(buffer, argument.getType(),
                               getPosition(getSizes(getShape(type)), index)));
  return cloneBody(body, mapping);
}

Value ElementBuilder::buildLoop(Value begin, Value end, int64_t stride,
                                Value start, Step step) {
  Type type = start.getType(),
       carried = type.getIntOrFloatBitWidth() < 32 ? getBitsType(type) : type;
  Value first = bitcast(start, carried), increment = getSize(stride);
  auto loop =
      scf::ForOp::create(builder, location, begin, end, increment, first);
  builder.setInsertionPointToStart(loop.getBody());
  Value next =
      step(bitcast(loop.getRegionIterArg(0), type), loop.getInductionVar());
  // A sum may be formed in any order, and so in vector lanes.
  if (auto sum = next.getDefiningOp<arith::AddFOp>();
      sum && carried == type &&
      llvm::is_contained(sum->getOperands(), loop.getRegionIterArg(0)))
    sum.setFastmath(arith::FastMathFlags::reassoc);
  scf::YieldOp::create(builder, location, bitcast(next, carried));
  builder.setInsertionPointAfter(loop);
  return bitcast(loop.getResult(0), type);
}

Value ElementBuilder::buildBlockedSum(Value begin, Value end,
                                      ArrayRef<int64_t> strides, Value start,
                                      Step step) {
  auto addBlock = [&](Value partial, Value at) {
    Value stop = make<arith::MinSIOp>(
        make<arith::AddIOp>(at, getSize(strides.front())), end);
    return buildBlockedSum(at, stop, strides.drop_front(), partial, step);
  };
  // Adding -0 changes nothing, not even the sign of a zero.
  Value zero =
      make<arith::ConstantOp>(builder.getFloatAttr(start.getType(), -0.0));
  return make<arith::AddFOp>(
      start, buildLoop(begin, end, strides.front(), zero,
                       strides.size() == 1 ? step : Step(addBlock)));
}

/// A running sum that has grown far beyond its terms rounds them away. So a
/// long sum is a tree, in which no running sum takes more than a block of
/// terms.
Value ElementBuilder::buildSteps(unsigned loop, Value first, int64_t stride,
                                 Value start, Step step) {
  constexpr int64_t block = 256, vectorLanes = 8;
  auto root = cast<linalg::LinalgOp>(op);
  SmallVector<unsigned> reduced;
  root.getReductionDims(reduced);
  const SmallVector<int64_t> sizes = root.getStaticLoopRanges();
  Value operand;
  unsigned position = 0;
  (void)root.mapIterationSpaceDimToOperandDim(loop, operand, position);
  const Value end = getSizes(operand)[position];
  auto getBound = [&](unsigned dim) {
    return ShapedType::isDynamic(sizes[dim]) ? kMaxExtent : sizes[dim];
  };
  double terms = 1;
  for (unsigned dim : reduced)
    terms *= double(getBound(dim));
  if (!isFloatSum(root) || terms <= block)
    return buildLoop(first, end, stride, start, step);

  // LLVM shares out the innermost loop among a vector's lanes, if it walks
  // along rows.
  const bool isVectorised = stride == 1 && loop == reduced.back() &&
                            loop + 1 == sizes.size() &&
                            root.getIndexingMapsArray().front().isIdentity() &&
                            !root.hasIndexSemantics();
  SmallVector<int64_t> strides = {stride};
  for (int64_t span = stride * block * (isVectorised ? vectorLanes : 1);
       span < getBound(loop); span *= block)
    strides.insert(strides.begin(), span);
  return buildBlockedSum(first, end, strides, start, step);
}

/// Opens a loop for each null in `loops`, and evaluates the body inside them.
Value ElementBuilder::reduce(linalg::LinalgOp linalgOp, Index loops,
                             Value partial) {
  if (auto *open = llvm::find(loops, Value()); open != loops.end())
    return buildReduction(open - loops.begin(), partial,
                          [&](Value sofar, Value at) {
                            *open = at;
                            return reduce(linalgOp, loops, sofar);
                          });

  IRMapping mapping;
  mapping.map(linalgOp.getRegionOutputArgs()[0], partial);
  for (OpOperand *input : linalgOp.getDpsInputOperands()) {
    if (!linalgOp.payloadUsesValueFromOperand(input))
      continue;
    auto index = llvm::map_to_vector(
        linalgOp.getMatchingIndexingMap(input).getResults(),
        [&](AffineExpr expr) {
          // `checkEntry` allows only a loop, or the constant 0 of a broadcast.
          auto dim = dyn_cast<AffineDimExpr>(expr);
          return dim ? loops[dim.getPosition()] : getSize(0);
        });
    mapping.map(linalgOp.getMatchingBlockArgument(input),
                linalgOp.isScalar(input)
                    ? getScalar(input->get(), mapping, loops)
                    : loadAt(input->get(), index));
  }
  return cloneBody(*linalgOp.getBlock(), mapping, loops);
}

Value ElementBuilder::compute(linalg::LinalgOp linalgOp, ValueRange index) {
  OpOperand *init = linalgOp.getDpsInitOperand(0);
  Index loops(linalgOp.getNumLoops());
  for (auto [dim, at] : llvm::enumerate(index))
    loops[linalgOp.getMatchingIndexingMap(init).getDimPosition(dim)] = at;
  return reduce(linalgOp, loops,
                linalgOp.payloadUsesValueFromOperand(init)
                    ? loadAt(init->get(), index)
                    : make<arith::ConstantOp>(builder.getZeroAttr(
                          getBitsType(getElementTypeOrSelf(init->get())))));
}

Value ElementBuilder::compute(tensor::ExtractSliceOp slice, ValueRange index) {
  llvm::SmallBitVector isDropped = slice.getDroppedDims();
  Index from;
  auto at = index.begin();
  for (auto [dim, offset, stride] :
       llvm::enumerate(slice.getStaticOffsets(), slice.getStaticStrides())) {
    Value start = getSize(offset);
    from.push_back(isDropped[dim] ? start
                                  : multiplyAdd(*at++, getSize(stride), start));
  }
  return loadAt(slice.getSource(), from);
}

Value ElementBuilder::compute(tensor::PadOp pad, ValueRange index) {
  Index from;
  for (auto [at, low] : llvm::zip_equal(index, pad.getStaticLow()))
    from.push_back(make<arith::SubIOp>(at, getSize(low)));
  IRMapping mapping;
  return loadIfInside(pad.getSource(), from,
                      getScalar(pad.getConstantPaddingValue(), mapping, {}));
}

Value ElementBuilder::compute(tensor::ConcatOp concat, ValueRange index) {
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

ElementBuilder::Index ElementBuilder::split(Value position, ValueRange sizes) {
  Index index(sizes.size());
  for (size_t dim : llvm::reverse(llvm::seq(sizes.size()))) {
    index[dim] =
        dim == 0 ? position : make<arith::RemUIOp>(position, sizes[dim]);
    if (dim > 0)
      position = make<arith::DivUIOp>(position, sizes[dim]);
  }
  return index;
}

ElementBuilder::Index ElementBuilder::splitRow(Value row) {
  const Index sizes = getResultSizes();
  Index index = split(row, ArrayRef(sizes).drop_back(!sizes.empty()));
  index.resize(sizes.size());
  return index;
}

ElementBuilder::Index ElementBuilder::splitPosition(Value position) {
  return split(position, getResultSizes());
}

Value ElementBuilder::compute(ValueRange index, Value sum) {
  Value value =
      !op ? computeEpilogue(index, sum)
          : TypeSwitch<Operation *, Value>(op)
                .Case<linalg::LinalgOp, tensor::ExtractSliceOp, tensor::PadOp,
                      tensor::ConcatOp>(
                    [&](auto typed) { return compute(typed, index); });
  return succeeded(checkSupported()) ? value : nullptr;
}

/// The rectangle is copied from the input, and then takes the updates that fall
/// in it, in order. So threads need no atomics, and every run gives equal bits.
/// If the scatter walks its updates, the rectangle is of those.
LogicalResult ElementBuilder::buildScatter(Value output, Range rows,
                                           Range columns) {
  auto scatter = cast<ScatterOp>(op);
  auto forEach = [&](Range range, function_ref<void(Value)> visit) {
    auto loop = scf::ForOp::create(builder, location, range.begin, range.end,
                                   getSize(1));
    const OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToStart(loop.getBody());
    visit(loop.getInductionVar());
  };
  auto read = [&](Value tensor, Value position) {
    return load(buffers[cast<BlockArgument>(tensor).getArgNumber()],
                getElementTypeOrSelf(tensor), position);
  };
  Value width = getResultSizes().back(), count = getSize(1);
  for (Value size : getSizes(scatter.getRows()))
    count = make<arith::MulIOp>(count, size);

  Range updates = {getSize(0), count};
  if (scatter.walksUpdates()) {
    Value height = getSize(1);
    for (const Index sizes = getResultSizes();
         Value size : ArrayRef(sizes).drop_back())
      height = make<arith::MulIOp>(height, size);
    updates = std::exchange(rows, {getSize(0), height});
  }
  if (!scatter.getInPlace())
    forEach(rows, [&](Value row) {
      forEach(columns, [&](Value column) {
        Value position = multiplyAdd(row, width, column);
        store(read(scatter.getInput(), position), output, position);
      });
    });
  forEach(updates, [&](Value update) {
    Value row = read(scatter.getRows(), update);
    auto inside = scf::IfOp::create(
        builder, location,
        make<arith::CmpIOp>(arith::CmpIPredicate::ult,
                            make<arith::SubIOp>(row, rows.begin),
                            make<arith::SubIOp>(rows.end, rows.begin)));
    builder.setInsertionPointToStart(inside.thenBlock());
    forEach(columns, [&](Value column) {
      Block &body = scatter.getCombiner().front();
      Value position = multiplyAdd(row, width, column);
      IRMapping mapping;
      mapping.map(body.getArgument(0),
                  load(output, function.result.getElementType(), position));
      mapping.map(
          body.getArgument(1),
          read(scatter.getUpdates(), multiplyAdd(update, width, column)));
      store(cloneBody(body, mapping), output, position);
    });
  });
  return checkSupported();
}

LogicalResult ElementBuilder::checkSupported() {
  if (unsupported)
    return unsupported->emitOpError("is not supported in generated code");
  return success();
}
