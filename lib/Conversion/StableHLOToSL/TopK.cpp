//===- TopK.cpp - The largest elements of each row ------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// As in XLA, floats are in their total order, and of equal elements the earlier
// comes first.
//
//===----------------------------------------------------------------------===//

#include "MergeSort.h"
#include "Scalars.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
/// Finds the `k` greatest keys of a row. A key is an i64, with an element's
/// place in the order above the complement of its index, so no two are equal.
///
/// The greatest `k` lie in the `k` groups with the greatest maxima. So a long
/// row is read once, and only a few times `k` keys are ever sorted.
class KeySelector {
public:
  using Place = Axis::Place;
  using Reader = function_ref<Value(const Place &, Value)>;

  KeySelector(const Axis &axis, int64_t k)
      : axis(axis), k(k), i64(axis.source.builder.getI64Type()) {}

  static Value pack(IndexBuilder &at, Value order, Value index) {
    const Scalars s = {at.builder, at.location, ElementType::I64};
    return s.make<arith::SubIOp>(
        s.make<arith::OrIOp>(
            s.make<arith::ShLIOp>(
                s.make<arith::ExtSIOp>(s.getBitsType(), order), s.bits(32)),
            s.bits(UINT32_MAX)),
        s.make<arith::IndexCastOp>(s.getBitsType(), index));
  }
  static Value getIndex(IndexBuilder &at, Value key) {
    Value low = at.make<arith::IndexCastOp>(at.builder.getIndexType(), key);
    return at.make<arith::AndIOp>(at.make<arith::XOrIOp>(low, at.get(-1)),
                                  at.get(UINT32_MAX));
  }

  /// `read` gives each of `length` keys.
  Value select(int64_t length, Reader read) {
    if (ShapedType::isDynamic(length) || length <= 2 * kGroup * k)
      return sort(axis.generate(length, i64, [&](const Place &place) {
        return read(place, place.index);
      }));

    // A group's members are `groups` apart, so a vector holds several groups.
    const int64_t groups = scaleloom::divideCeil(length, kGroup);
    auto readMember = [&](const Place &place, Value group, Value member) {
      IndexBuilder &at = place.at;
      Value index = at.add(at.multiply(member, groups), group);
      // Past the end stand distinct keys that are below all others.
      Value filler =
          at.add(at.make<arith::IndexCastOp>(i64, index),
                 at.make<arith::ConstantIntOp>(INT64_MIN, /*width=*/64));
      return at.make<arith::SelectOp>(at.isBelow(index, length),
                                      read(place, index), filler);
    };
    Value maxima = axis.generate(groups, i64, [&](const Place &place) {
      Value greatest = read(place, place.index);
      for (int64_t member = 1; member < kGroup; ++member)
        greatest = place.at.make<arith::MaxSIOp>(
            greatest, readMember(place, place.index, place.at.get(member)));
      return greatest;
    });
    counts.push_back(groups);
    Value leaders = select(groups, [&](const Place &place, Value index) {
      return place.read(maxima, index);
    });
    Value candidates = axis.generate(kGroup * k, i64, [&](const Place &place) {
      IndexBuilder &at = place.at;
      Value group =
          getIndex(at, place.read(leaders, at.divide(place.index, kGroup)));
      for (int64_t count : counts)
        group = at.remainder(group, count);
      return readMember(place, group, at.remainder(place.index, kGroup));
    });
    counts.pop_back();
    return sort(candidates);
  }

private:
  static constexpr int64_t kGroup = 8;

  Value sort(Value keys) const {
    auto isGreater = [](IndexBuilder &at, ValueRange a, ValueRange b) {
      return at.make<arith::CmpIOp>(arith::CmpIPredicate::sgt, a[0], b[0]);
    };
    return createSort(axis, keys, {isGreater, /*isDistinct=*/true}, k)[0];
  }

  const Axis &axis;
  int64_t k;
  Type i64;
  /// The number of groups at each level so far, from the longest row on.
  SmallVector<int64_t> counts;
};
} // namespace

/// The indices, as i32, of the first `k` elements of the first operand.
static Value findTopIndices(const Axis &axis, int64_t k, bool wantsLargest) {
  const SourceOp &source = axis.source;
  const ElementType type = source.getOperandType(0);
  const Type i32 = source.builder.getI32Type();
  Value input = source.operands[0];
  const int64_t length = axis.getLength(input);
  auto getOrder = [&](IndexBuilder &at, Value element) {
    const Scalars s = {at.builder, at.location, type};
    Value key = createOrderKey(s, element);
    return wantsLargest ? key : s.make<arith::XOrIOp>(key, s.bits(-1));
  };
  if (getBitWidth(type) <= 32) {
    Value keys = KeySelector(axis, k).select(
        length, [&](const Axis::Place &place, Value index) {
          return KeySelector::pack(
              place.at, getOrder(place.at, place.read(input, index)), index);
        });
    return axis.generate(k, i32, [&](const Axis::Place &place) {
      return place.at.make<arith::IndexCastOp>(
          i32, KeySelector::getIndex(place.at, place.read(keys, place.index)));
    });
  }
  Value indices = axis.generate(length, i32, [&](const Axis::Place &place) {
    return place.at.make<arith::IndexCastOp>(i32, place.index);
  });
  auto precedes = [&](IndexBuilder &at, ValueRange a, ValueRange b) {
    Value first = getOrder(at, a[0]), second = getOrder(at, b[0]);
    return at.make<arith::CmpIOp>(arith::CmpIPredicate::sgt, first, second);
  };
  return createSort(axis, {input, indices}, {precedes}, k)[1];
}

/// Checks that each result is the first operand, cut along `dim`.
static LogicalResult checkTopResults(const SourceOp &source, int64_t dim) {
  SmallVector<int64_t> shape(source.getOperandShape(0));
  if (failed(source.checkDimensions(dim, shape.size())))
    return failure();
  const int64_t length = shape[dim];
  if (source.getShape().size() == shape.size())
    shape[dim] = source.getShape()[dim];
  if (failed(source.expectResult(shape, source.getOperandType(0))))
    return failure();
  if (source.resultTypes[1].getShape() != source.getShape())
    return source.error() << "needs results of one shape";
  if (!ShapedType::isDynamic(length) &&
      (ShapedType::isDynamic(shape[dim]) || shape[dim] > length))
    return source.error() << "needs a fixed k of at most " << length;
  return success();
}

static Value takeAlong(const Axis &axis, Value tensor, Value indices) {
  return axis.generate(axis.getLength(indices), getElementTypeOrSelf(tensor),
                       [&](const Axis::Place &place) {
                         return place.read(
                             tensor, place.at.make<arith::IndexCastOp>(
                                         place.at.builder.getIndexType(),
                                         place.read(indices, place.index)));
                       });
}

/// The result's type says what k is, so an operand that holds k is not read.
LogicalResult sl::translateTopK(SourceOp &source) {
  const bool isCall = source.name == "custom_call";
  if (failed(source.expectCounts(isCall && source.operands.size() == 2 ? 2 : 1,
                                 2)))
    return failure();
  const int64_t dim = std::ssize(source.getOperandShape(0)) - 1;
  if (failed(checkTopResults(source, dim)))
    return failure();
  const int64_t k = source.getShape()[dim];
  if (auto stated =
          dyn_cast_or_null<IntegerAttr>(getSourceAttr(source.op, "k"));
      stated && stated.getValue() != uint64_t(k))
    return source.error() << "needs results whose last dimension is k";
  if (getElementType(source.resultTypes[1]) != ElementType::I32)
    return source.error() << "needs indices of i32";

  const Axis axis(source, source.operands[0], dim);
  const std::string options = source.getText("mhlo.attributes");
  Value indices =
      findTopIndices(axis, k, findField(options, "largest") != "false");
  source.results = {takeAlong(axis, source.operands[0], indices), indices};
  return success();
}

/// The operands are values, labels, and two initial values. We give the exact
/// top k, which meets any recall target.
LogicalResult sl::translateApproxTopK(SourceOp &source) {
  if (failed(source.expectCounts(4, 2)))
    return failure();
  auto wantsLargest = source.op->getAttrOfType<BoolAttr>(kWantsLargestAttr);
  const std::string config = source.getText("mhlo.backend_config");
  int64_t dim = 0;
  if (!wantsLargest ||
      findField(config, "reduction_dim").value_or("").getAsInteger(10, dim))
    return source.error() << "needs a 'reduction_dim', and a comparator that "
                             "is one LT or GT of its first two arguments";
  if (failed(checkTopResults(source, dim)))
    return failure();
  if (source.getOperandShape(1) != source.getOperandShape(0) ||
      source.getOperandType(1) != getElementType(source.resultTypes[1]))
    return source.error() << "needs a label of its second result's type for "
                             "each element";
  const Axis axis(source, source.operands[0], dim);
  Value indices =
      findTopIndices(axis, source.getShape()[dim], wantsLargest.getValue());
  source.results = {takeAlong(axis, source.operands[0], indices),
                    takeAlong(axis, source.operands[1], indices)};
  return success();
}
