//===- Reduce.cpp - StableHLO's reduce ------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Axis.h"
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
  /// The bits that each takes, which for an index are fewer than it has.
  SmallVector<unsigned> widths;

  bool fits() const { return llvm::sum_of(widths) <= 64; }
  Type getType() const {
    return types.size() == 1 ? types[0]
                             : IntegerType::get(types[0].getContext(), 64);
  }

  Value pack(IndexBuilder at, ValueRange scalars) const {
    if (types.size() == 1)
      return scalars[0];
    Value packed = at.make<arith::ConstantIntOp>(0, 64);
    for (auto [scalar, bits] : llvm::reverse(llvm::zip(scalars, widths))) {
      const Type narrow = at.builder.getIntegerType(bits);
      Value code = bits < scalar.getType().getIntOrFloatBitWidth()
                       ? at.make<arith::TruncIOp>(narrow, scalar)
                       : at.make<arith::BitcastOp>(narrow, scalar);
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
    for (auto [type, bits] : llvm::zip_equal(types, widths)) {
      Value code =
          at.make<arith::TruncIOp>(at.builder.getIntegerType(bits), packed);
      scalars.push_back(bits < type.getIntOrFloatBitWidth()
                            ? at.make<arith::ExtSIOp>(type, code)
                            : at.make<arith::BitcastOp>(type, code));
      packed = at.make<arith::ShRUIOp>(packed,
                                       at.make<arith::ConstantIntOp>(bits, 64));
    }
    return scalars;
  }
};
} // namespace

/// Whether result `index` is a 64-bit integer that always fits in 32, as it is
/// chosen from an iota and a small initial value.
static bool isSmallIndex(const SourceOp &source, const Combiner &combine,
                         size_t index) {
  Operation *input = source.op->getOperand(index).getDefiningOp();
  auto start = dyn_cast_or_null<IntegerAttr>(
      getSplat(source.operands[source.resultTypes.size() + index]));
  return input && input->getName().stripDialect().ends_with("iota") && start &&
         start.getType().isInteger(64) && start.getValue().isSignedIntN(32) &&
         combine.onlySelects(index);
}

static Packing choosePacking(const SourceOp &source, const Combiner &combine,
                             ArrayRef<size_t> group) {
  Packing packing;
  for (size_t index : group) {
    const Type type = combine.getPartialType(index);
    packing.types.push_back(type);
    packing.widths.push_back(isSmallIndex(source, combine, index)
                                 ? 32
                                 : type.getIntOrFloatBitWidth());
  }
  return packing;
}

/// Combines each `kBranches` neighbours along `axis`, in order.
static Values reduceNeighbours(const Axis &axis, Combiner &combine,
                               ValueRange inputs) {
  constexpr int64_t kBranches = 8;
  const int64_t length = axis.getLength(inputs.front());
  auto reduce = [&](const Axis::Place &place) {
    IndexBuilder &at = place.at;
    Values partials;
    for (int64_t branch = 0; branch < std::min(kBranches, length); ++branch) {
      Value from = at.add(at.multiply(place.index, kBranches), branch);
      Values elements;
      for (auto [index, input] : llvm::enumerate(inputs))
        elements.push_back(createFloatCast(at.builder, at.location,
                                           place.read(input, from),
                                           combine.getPartialType(index)));
      if (branch == 0) {
        partials = elements;
        continue;
      }
      for (auto [partial, next] :
           llvm::zip_equal(partials, combine(at.builder, partials, elements)))
        partial =
            at.make<arith::SelectOp>(at.isBelow(from, length), next, partial);
    }
    return partials;
  };
  return llvm::map_to_vector(llvm::seq(inputs.size()), [&](size_t index) {
    return axis.generate(
        scaleloom::divideCeil(length, kBranches), combine.getPartialType(index),
        [&](const Axis::Place &place) { return reduce(place)[index]; });
  });
}

/// Reduces along a `?`. In each pass, every element is combined with the one at
/// a distance that doubles, until the first element covers the whole row.
static Values reduceByDoubling(const Axis &axis, Combiner &combine,
                               ValueRange inputs) {
  auto generate = [&](int64_t length,
                      function_ref<Value(const Axis::Place &, size_t)> body) {
    return llvm::map_to_vector(llvm::seq(inputs.size()), [&](size_t index) {
      return axis.generate(
          length, combine.getPartialType(index), [&](const Axis::Place &place) {
            return createFloatCast(place.at.builder, place.at.location,
                                   body(place, index),
                                   combine.getPartialType(index));
          });
    });
  };
  auto isInside = [&](IndexBuilder &at, Value index) {
    return at.make<arith::CmpIOp>(arith::CmpIPredicate::ult, index,
                                  axis.getSize(at));
  };
  auto takeIn = [&](IndexBuilder &host, MutableArrayRef<Value> distance,
                    MutableArrayRef<Value> rows) {
    auto combinePair = [&](const Axis::Place &place, size_t index) {
      Value far = place.at.add(place.index, distance[0]);
      Values own, other;
      for (Value row : rows) {
        own.push_back(place.read(row, place.index));
        other.push_back(place.read(row, far));
      }
      Value both = combine(place.at.builder, own, other)[index];
      return place.at.make<arith::SelectOp>(isInside(place.at, far), both,
                                            own[index]);
    };
    llvm::copy(generate(ShapedType::kDynamic, combinePair), rows.begin());
    distance[0] = host.add(distance[0], distance[0]);
  };
  const Values rows =
      axis.repeat(1,
                  generate(ShapedType::kDynamic,
                           [&](const Axis::Place &place, size_t index) {
                             return place.read(inputs[index], place.index);
                           }),
                  takeIn);
  // A row may be empty.
  return generate(1, [&](const Axis::Place &place, size_t index) {
    IndexBuilder &at = place.at;
    Value start = createFloatCast(
        at.builder, at.location,
        at.extract(axis.source.operands[inputs.size() + index], {}),
        combine.getPartialType(index));
    return at.make<arith::SelectOp>(
        isInside(at, place.index), place.read(rows[index], place.index), start);
  });
}

Values sl::reduceInTree(SourceOp &source, Combiner &combine, ValueRange inputs,
                        ArrayRef<int64_t> dims) {
  Values partials(inputs), results;
  auto sorted = llvm::to_vector(dims);
  llvm::sort(sorted);
  for (int64_t dim : llvm::reverse(sorted)) {
    if (ShapedType::isDynamic(getShape(partials[0].getType())[dim]))
      partials =
          reduceByDoubling(Axis(source, partials[0], dim), combine, partials);
    while (getShape(partials[0].getType())[dim] > 1)
      partials =
          reduceNeighbours(Axis(source, partials[0], dim), combine, partials);
  }

  const size_t count = inputs.size();
  Values operands(ArrayRef(source.operands).take_back(count));
  for (Value partial : partials)
    operands.push_back(createReshape(source.builder, source.getLoc(), partial,
                                     source.getShape()));
  for (size_t index = 0; index < count; ++index)
    results.push_back(combine.toResult(
        createElementwise(source.builder, source.getLoc(), operands,
                          source.getShape(), combine.getPartialType(index),
                          [&](OpBuilder &inner, Location, ValueRange x) {
                            return combine(inner, x.take_front(count),
                                           x.drop_front(count))[index];
                          }),
        index));
  return results;
}

/// One loop for the results that `group` numbers.
static LogicalResult reduceTogether(SourceOp &source, Combiner &combine,
                                    ArrayRef<int64_t> kept,
                                    ArrayRef<size_t> group) {
  Values inputs(
      ArrayRef(source.operands).take_front(source.resultTypes.size())),
      inits;
  const Packing packing = choosePacking(source, combine, group);
  for (size_t index : group)
    inits.push_back(
        combine.toPartial(source.operands[inputs.size() + index], index));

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

  // Independent results each get their own loop, because only a loop that is a
  // plain sum is formed in blocks, for accuracy.
  Combiner combine(source);
  const auto all = llvm::to_vector(llvm::seq(count));
  if (count == 1 || combine.isSeparable())
    return success(llvm::all_of(all, [&](size_t index) {
      return succeeded(reduceTogether(source, combine, kept, index));
    }));
  if (choosePacking(source, combine, all).fits())
    return reduceTogether(source, combine, kept, all);
  source.results = reduceInTree(
      source, combine, ArrayRef(source.operands).take_front(count), *dims);
  return combine.getStatus();
}
