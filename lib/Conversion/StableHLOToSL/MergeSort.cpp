//===- MergeSort.cpp - A stable sort as parallel loops --------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MergeSort.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::sl;

namespace {
class MergeSorter {
public:
  MergeSorter(const Axis &axis, ValueRange tensors, const SortOrder &order,
              int64_t kept)
      : axis(axis), builder(axis.source.builder), tensors(tensors),
        order(order), kept(kept) {}

  SmallVector<Value> run();

private:
  using Place = Axis::Place;
  using Test = arith::CmpIPredicate;

  /// A row of up to `kLongestCount` elements (more, if they are distinct) is
  /// sorted by counting alone. That is quadratic, but it vectorises and takes
  /// three loops, where each merge adds two. Longer rows start from runs of
  /// `kFirstRun`.
  static constexpr int64_t kFirstRun = 16, kLongestCount = 64,
                           kLongestDistinctCount = 512;
  /// One element of a merge's loop decides this many outputs, in order.
  static constexpr int64_t kBlock = 32;

  int64_t getLength() const { return axis.getLength(tensors.front()); }
  /// The length that is left when each `span` elements become one sorted run.
  int64_t getLengthAfter(int64_t span) const {
    return getLength() / span * std::min(span, kept) +
           std::min(getLength() % span, kept);
  }
  SmallVector<Value> read(const Place &place, Value index) const {
    return llvm::map_to_vector(
        tensors, [&](Value tensor) { return place.read(tensor, index); });
  }
  void gather(int64_t length, function_ref<Value(const Place &)> getSource) {
    for (Value &tensor : tensors)
      tensor = axis.generate(length, getElementTypeOrSelf(tensor),
                             [&](const Place &place) {
                               return place.read(tensor, getSource(place));
                             });
  }

  Value precedesStably(IndexBuilder &at, SmallVector<Value> first,
                       SmallVector<Value> second, Value isEarlier) const;
  Value isBefore(const Place &place, Value other) const;
  void sortByCounting(int64_t span);
  Value planMerges(int64_t run, int64_t blocksPerPair) const;
  void mergePairs(int64_t run);
  Value findSource(const Place &place, ValueRange rows, Value mask) const;
  void sortByNetwork();

  const Axis &axis;
  OpBuilder &builder;
  SmallVector<Value> tensors;
  const SortOrder &order;
  int64_t kept;
};
} // namespace

/// Whether `first` ends before `second`. The comparator always gets the later
/// of the two first, so exactly one of them comes first, even if it is a `<=`.
Value MergeSorter::precedesStably(IndexBuilder &at, SmallVector<Value> first,
                                  SmallVector<Value> second,
                                  Value isEarlier) const {
  for (auto [a, b] : llvm::zip_equal(first, second))
    std::tie(a, b) = std::pair(at.make<arith::SelectOp>(isEarlier, b, a),
                               at.make<arith::SelectOp>(isEarlier, a, b));
  return at.make<arith::XOrIOp>(order.precedes(at, first, second), isEarlier);
}

/// Whether the element at `other` ends before this one.
Value MergeSorter::isBefore(const Place &place, Value other) const {
  IndexBuilder &at = place.at;
  const SmallVector<Value> theirs = read(place, other),
                           own = read(place, place.index);
  if (order.isDistinct)
    return order.precedes(at, theirs, own);
  Value precedes = precedesStably(
      at, theirs, own, at.make<arith::CmpIOp>(Test::ult, other, place.index));
  return at.make<arith::AndIOp>(
      precedes, at.make<arith::CmpIOp>(Test::ne, other, place.index));
}

/// Sorts each `span` elements.
void MergeSorter::sortByCounting(int64_t span) {
  const int64_t length = getLength();
  const bool isWhole = span == length;
  const int64_t run = isWhole ? kept : std::min(span, kept);
  const IntegerAttr zero = builder.getI32IntegerAttr(0);
  // The index of a step through the span that holds `index`, in runs of `size`.
  auto locate = [&](const Place &place, int64_t size, Value step) {
    IndexBuilder &at = place.at;
    return isWhole
               ? step
               : at.add(at.multiply(at.divide(place.index, size), span), step);
  };
  auto ifInside = [&](IndexBuilder &at, Value index, Value condition) {
    return isWhole || length % span == 0
               ? condition
               : at.make<arith::AndIOp>(condition, at.isBelow(index, length));
  };

  Value ranks = axis.fold(
      length, zero, span, [&](const Place &place, Value step, Value count) {
        Value other = locate(place, span, step);
        return place.at.add(
            count, place.at.make<arith::ExtUIOp>(
                       zero.getType(),
                       ifInside(place.at, other, isBefore(place, other))));
      });
  const int64_t left = isWhole ? kept : getLengthAfter(span);
  Value sources = axis.fold(
      left, zero, span, [&](const Place &place, Value step, Value found) {
        IndexBuilder &at = place.at;
        Value other = locate(place, run, step);
        Value rank = at.make<arith::IndexCastOp>(
            zero.getType(),
            isWhole ? place.index : at.remainder(place.index, run));
        Value isWanted =
            at.make<arith::CmpIOp>(Test::eq, place.read(ranks, other), rank);
        return at.make<arith::OrIOp>(
            found, at.make<arith::SelectOp>(
                       ifInside(at, other, isWanted),
                       at.make<arith::IndexCastOp>(zero.getType(), other),
                       at.make<arith::ConstantOp>(zero)));
      });
  gather(left, [&](const Place &place) {
    return place.at.make<arith::IndexCastOp>(builder.getIndexType(),
                                             place.read(sources, place.index));
  });
}

/// An i64 for each block of outputs. Bit `i` says that output `i` is from the
/// pair's left run, and the high half counts that run's elements up to the
/// block's end.
///
/// Both stages ask whether the first `outputs` outputs hold `taken` elements of
/// the left run: a binary search finds where the block starts, and each later
/// step adds one output.
Value MergeSorter::planMerges(int64_t run, int64_t blocksPerPair) const {
  const int64_t length = getLength();
  const int64_t searches = blocksPerPair == 1 ? 0 : llvm::Log2_64(run) + 1;
  const Type i64 = builder.getI64Type();
  return axis.fold(
      scaleloom::divideCeil(length, 2 * run) * blocksPerPair,
      builder.getI64IntegerAttr(0),
      searches + std::min({kBlock, 2 * run, kept}),
      [&](const Place &place, Value step, Value plan) {
        IndexBuilder &at = place.at;
        auto subtract = [&](Value a, Value b) {
          return at.make<arith::SubIOp>(a, b);
        };
        auto clamp = [&](Value a, int64_t most) {
          return clampIndex(at, a, at.get(most));
        };
        Value left =
                  at.multiply(at.divide(place.index, blocksPerPair), 2 * run),
              right = at.add(left, run);
        Value merged = clamp(at.add(step, 1 - searches), kBlock);
        Value outputs = at.add(
            at.multiply(at.remainder(place.index, blocksPerPair), kBlock),
            merged);
        Value stride = at.make<arith::ShLIOp>(
            at.get(1), clamp(subtract(at.get(searches - 1), step), searches));
        Value state = at.make<arith::IndexCastOp>(builder.getIndexType(), plan);
        Value taken =
            at.add(at.make<arith::ShRUIOp>(state, at.get(kBlock)), stride);
        Value others = subtract(outputs, taken);

        Value isPossible = at.make<arith::CmpIOp>(
            Test::sle, taken,
            at.make<arith::MinSIOp>(
                outputs, clamp(subtract(at.get(length), left), run)));
        Value hasRival = at.make<arith::CmpIOp>(
            Test::slt, others, clamp(subtract(at.get(length), right), run));
        const SmallVector<Value> rival = read(place, at.add(right, others)),
                                 last = read(place,
                                             at.add(at.add(left, -1), taken));
        Value isBeaten =
            at.make<arith::AndIOp>(hasRival, order.precedes(at, rival, last));
        Value bit = at.make<arith::ShRUIOp>(
            at.make<arith::ShLIOp>(at.get(1), merged), at.get(1));
        Value gain = at.make<arith::IndexCastOp>(
            i64, at.add(at.make<arith::ShLIOp>(stride, at.get(kBlock)), bit));
        // Masked and not selected: a branch here would be mispredicted half of
        // the time.
        Value holds = at.make<arith::CmpIOp>(Test::ugt, isPossible, isBeaten);
        return at.add(plan, at.make<arith::AndIOp>(
                                gain, at.make<arith::ExtSIOp>(i64, holds)));
      });
}

void MergeSorter::mergePairs(int64_t run) {
  const int64_t next = std::min(2 * run, kept),
                blocksPerPair = scaleloom::divideCeil(next, kBlock);
  Value plans = planMerges(run, blocksPerPair);
  gather(getLengthAfter(2 * run), [&](const Place &place) {
    IndexBuilder &at = place.at;
    const Type i32 = builder.getI32Type(), index = builder.getIndexType();
    Value pair = at.divide(place.index, next),
          output = at.remainder(place.index, next);
    Value plan = place.read(plans, at.add(at.multiply(pair, blocksPerPair),
                                          at.divide(output, kBlock)));
    Value laterBits = at.make<arith::ShRUIOp>(
        at.make<arith::TruncIOp>(i32, plan),
        at.make<arith::IndexCastOp>(i32, at.remainder(output, kBlock)));
    Value taken = at.make<arith::SubIOp>(
        at.make<arith::ShRUIOp>(at.make<arith::IndexCastOp>(index, plan),
                                at.get(kBlock)),
        at.make<arith::IndexCastOp>(index, at.make<math::CtPopOp>(laterBits)));
    return at.add(at.multiply(pair, 2 * run),
                  at.make<arith::SelectOp>(
                      at.make<arith::TruncIOp>(builder.getI1Type(), laterBits),
                      taken,
                      at.make<arith::SubIOp>(at.add(output, run), taken)));
  });
}

/// The index of the element that comes here, of this one and its partner. If
/// there may be ties, the last of `rows` has each element's first place.
Value MergeSorter::findSource(const Place &place, ValueRange rows,
                              Value mask) const {
  IndexBuilder &at = place.at;
  Value partner = at.make<arith::XOrIOp>(place.index, mask);
  Value lower = at.make<arith::MinUIOp>(place.index, partner),
        upper = at.make<arith::MaxUIOp>(place.index, partner);
  SmallVector<Value> low, high;
  for (Value row : rows) {
    low.push_back(place.read(row, lower));
    high.push_back(place.read(row, upper));
  }
  Value swaps;
  if (order.isDistinct) {
    swaps = order.precedes(at, high, low);
  } else {
    Value highStart = high.pop_back_val(), lowStart = low.pop_back_val();
    swaps = precedesStably(
        at, high, low, at.make<arith::CmpIOp>(Test::ult, highStart, lowStart));
  }
  Value exists = at.make<arith::CmpIOp>(Test::ult, upper, axis.getSize(at));
  return at.make<arith::SelectOp>(at.make<arith::AndIOp>(exists, swaps),
                                  partner, place.index);
}

/// Batcher's bitonic network, whose passes all have one shape and so can be a
/// loop's body. Every pair is put in ascending order, so elements past the end
/// act as the greatest, and need not exist.
void MergeSorter::sortByNetwork() {
  SmallVector<Value> rows = tensors;
  if (!order.isDistinct)
    rows.push_back(axis.generate(getLength(), builder.getI32Type(),
                                 [&](const Place &place) {
                                   return place.at.make<arith::IndexCastOp>(
                                       builder.getI32Type(), place.index);
                                 }));
  // Runs of `run` are merged by comparing each element with its mirror image,
  // and then at distances that halve from `run / 2`.
  auto exchange = [&](IndexBuilder &at, MutableArrayRef<Value> counters,
                      MutableArrayRef<Value> current) {
    Value &run = counters[0], &distance = counters[1];
    Value twice = at.add(run, run);
    Value mask = at.make<arith::SelectOp>(
        at.make<arith::CmpIOp>(Test::eq, distance, run), at.add(twice, -1),
        distance);
    const SmallVector<Value> old(current);
    for (Value &row : current)
      row = axis.generate(
          getLength(), getElementTypeOrSelf(row), [&](const Place &place) {
            return place.read(row, findSource(place, old, mask));
          });
    Value isLast = at.make<arith::CmpIOp>(Test::eq, distance, at.get(1));
    distance = at.make<arith::SelectOp>(isLast, twice, at.divide(distance, 2));
    run = at.make<arith::SelectOp>(isLast, twice, run);
  };
  rows = axis.repeat({1, 1}, rows, exchange);
  tensors.assign(rows.begin(), rows.begin() + tensors.size());
  if (kept != getLength())
    gather(kept, [](const Place &place) { return place.index; });
}

SmallVector<Value> MergeSorter::run() {
  if (ShapedType::isDynamic(getLength())) {
    sortByNetwork();
    return tensors;
  }
  if (getLength() <=
      (order.isDistinct ? kLongestDistinctCount : kLongestCount)) {
    sortByCounting(getLength());
    return tensors;
  }
  sortByCounting(kFirstRun);
  for (int64_t run = std::min(kFirstRun, kept); run < getLength();
       run = std::min(2 * run, kept))
    mergePairs(run);
  return tensors;
}

SmallVector<Value> sl::createSort(const Axis &axis, ValueRange tensors,
                                  const SortOrder &order, int64_t kept) {
  return MergeSorter(axis, tensors, order, kept).run();
}
