//===- Reduce.cpp - StableHLO's reduce ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

using namespace mlir;
using namespace mlir::sl;

using Values = SmallVector<Value>;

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

/// One loop for the results that `group` numbers.
static LogicalResult reduceTogether(SourceOp &source, Combiner &combine,
                                    ArrayRef<int64_t> kept,
                                    ArrayRef<size_t> group) {
  Values inputs(
      ArrayRef(source.operands).take_front(source.resultTypes.size())),
      inits;
  Packing packing;
  for (size_t index : group) {
    inits.push_back(
        combine.toPartial(source.operands[inputs.size() + index], index));
    packing.types.push_back(combine.getPartialType(index));
  }
  if (packing.getBits() > 64)
    return source.error() << "is supported for results that depend on each "
                             "other if they have up to 64 bits in all, such as "
                             "an f32 and an i32 index";

  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  Value init =
      group.size() == 1
          ? inits[0]
          : createElementwise(builder, location, inits, {}, packing.getType(),
                              [&](OpBuilder &inner, Location, ValueRange x) {
                                return packing.pack({inner, location}, x);
                              });
  init = createBroadcast(builder, location, init, source.getShape(), {});
  SmallVector<utils::IteratorType> iterators(source.getOperandShape(0).size(),
                                             utils::IteratorType::reduction);
  for (int64_t dim : kept)
    iterators[dim] = utils::IteratorType::parallel;
  SmallVector<AffineMap> maps(inputs.size(),
                              builder.getMultiDimIdentityMap(iterators.size()));
  maps.push_back(AffineMap::getMultiDimMapWithTargets(
      iterators.size(), llvm::to_vector_of<unsigned>(kept),
      builder.getContext()));
  auto buildBody = [&](OpBuilder &inner, Location, ValueRange x) {
    // What the region computes for the other results is dead.
    Values partials(x.drop_back()), next;
    for (auto [index, partial] :
         llvm::zip_equal(group, packing.unpack({inner, location}, x.back())))
      partials[index] = partial;
    partials = combine(inner, partials, x.drop_back());
    for (size_t index : group)
      next.push_back(partials[index]);
    linalg::YieldOp::create(inner, location,
                            packing.pack({inner, location}, next));
  };
  Value packed =
      linalg::GenericOp::create(builder, location, init.getType(), inputs, init,
                                maps, iterators, buildBody)
          .getResult(0);
  for (size_t at = 0; at < group.size(); ++at)
    source.results.push_back(combine.toResult(
        group.size() == 1
            ? packed
            : createElementwise(builder, location, packed, source.getShape(),
                                packing.types[at],
                                [&](OpBuilder &inner, Location, ValueRange x) {
                                  return packing.unpack({inner, location},
                                                        x[0])[at];
                                }),
        group[at]));
  return combine.getStatus();
}

LogicalResult sl::translateReduce(SourceOp &source) {
  const size_t count = std::max<size_t>(source.resultTypes.size(), 1);
  FailureOr<SmallVector<int64_t>> dims;
  if (failed(checkReductionInputs(source, count)) ||
      failed(dims = source.getDimensions("dimensions",
                                         source.getOperandShape(0).size())))
    return failure();
  SmallVector<int64_t> shape, kept;
  for (auto [dim, size] : llvm::enumerate(source.getOperandShape(0))) {
    if (llvm::is_contained(*dims, int64_t(dim)))
      continue;
    shape.push_back(size);
    kept.push_back(int64_t(dim));
  }
  if (failed(source.expectResult(shape, source.getType())))
    return failure();

  // Only a sum in a loop of its own is formed in blocks.
  Combiner combine(source);
  if (!combine.isSeparable())
    return reduceTogether(source, combine, kept,
                          llvm::to_vector(llvm::seq(count)));
  return success(llvm::all_of(llvm::seq(count), [&](size_t index) {
    return succeeded(reduceTogether(source, combine, kept, index));
  }));
}
