//===- Axis.cpp - Loops along one dimension -------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Axis.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::sl;

Value Axis::Place::read(Value tensor, Value along) const {
  SmallVector<Value> from(position);
  from[axis.dim] = at.make<arith::MinUIOp>(
      along, axis.source.getSize(at, getExtent(tensor, int64_t(axis.dim)) - 1));
  return at.extract(tensor, from);
}

Extent Axis::getExtentOf(int64_t length) const {
  return ShapedType::isDynamic(length) ? getExtent(like, int64_t(dim)) : length;
}

Value Axis::generate(int64_t length, Type element,
                     function_ref<Value(const Place &)> body) const {
  Extents shape = getExtents(like);
  shape[dim] = getExtentOf(length);
  ExtentBuilder builder(source.builder, shape);
  return createGenerated(builder, source.getLoc(),
                         RankedTensorType::get(getStaticShape(shape), element),
                         [&](IndexBuilder &at, ValueRange position) {
                           return body({*this, at, position, position[dim]});
                         });
}

Value Axis::fold(int64_t length, TypedAttr start, int64_t steps,
                 function_ref<Value(const Place &, Value, Value)> body) const {
  // The start is a loop and not a splat constant, of which a plan would store
  // every element.
  Value starts = generate(length, start.getType(), [&](const Place &place) {
    return place.at.make<arith::ConstantOp>(start);
  });
  ExtentBuilder builder(source.builder, getExtentOf(steps));
  return createFold(
      builder, source.getLoc(), starts, steps,
      [&](IndexBuilder &at, ValueRange position, ValueRange step, Value sofar) {
        return body({*this, at, position, position[dim]}, step[0], sofar);
      });
}

Value Axis::getSize(IndexBuilder &at) const {
  return source.getSize(at, getExtent(like, int64_t(dim)));
}

SmallVector<Value> Axis::repeat(ArrayRef<int64_t> counters, ValueRange tensors,
                                Pass pass) const {
  OpBuilder &builder = source.builder;
  IndexBuilder at = {builder, source.getLoc()};
  SmallVector<Value> starts;
  for (int64_t counter : counters)
    starts.push_back(at.get(counter));
  llvm::append_range(starts, tensors);
  const TypeRange types = ValueRange(starts).getTypes();
  const SmallVector<Location> locations(types.size(), at.location);
  auto loop = scf::WhileOp::create(builder, at.location, types, starts);

  const OpBuilder::InsertionGuard guard(builder);
  Block *before = builder.createBlock(&loop.getBefore(), {}, types, locations);
  Value goesOn = at.make<arith::CmpIOp>(arith::CmpIPredicate::slt,
                                        before->getArgument(0), getSize(at));
  scf::ConditionOp::create(builder, at.location, goesOn,
                           before->getArguments());
  auto carried = llvm::to_vector_of<Value>(
      builder.createBlock(&loop.getAfter(), {}, types, locations)
          ->getArguments());
  pass(at, MutableArrayRef(carried).take_front(counters.size()),
       MutableArrayRef(carried).drop_front(counters.size()));
  scf::YieldOp::create(builder, at.location, carried);
  return ValueRange(loop.getResults()).drop_front(counters.size());
}
