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

LogicalResult sl::translateReduce(SourceOp &source) {
  const size_t count = std::max<size_t>(source.resultTypes.size(), 1);
  FailureOr<SmallVector<int64_t>> dims;
  if (failed(checkReductionInputs(source, count)) ||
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
  Combiner combine(source);
  ValueRange inputs = ArrayRef(source.operands).take_front(count);
  Values inits;
  Packing packing;
  for (size_t index = 0; index < count; ++index) {
    inits.push_back(combine.toPartial(source.operands[count + index], index));
    packing.types.push_back(combine.getPartialType(index));
  }
  if (failed(source.expectResult(shape, source.getType())))
    return failure();
  if (packing.getBits() > 64)
    return source.error() << "is supported for results of up to 64 bits in "
                             "all, such as an f32 and an i32 index; a sum of "
                             "narrower floats counts as an f32";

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
    source.results.push_back(combine.toResult(
        count == 1 ? packed
                   : createElementwise(
                         builder, location, packed, shape, packing.types[index],
                         [&](OpBuilder &inner, Location, ValueRange x) {
                           return packing.unpack({inner, location},
                                                 x[0])[index];
                         }),
        index));
  return combine.getStatus();
}
