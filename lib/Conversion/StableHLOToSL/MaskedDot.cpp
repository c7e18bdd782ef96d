//===- MaskedDot.cpp - JAX's ragged dot for a CPU -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// For a CPU, JAX lowers `ragged_dot` to a dense dot. It copies the left operand
// once for each group, zeroes the rows of the other groups, and contracts over
// the groups too. This file matches that, and recovers the groups' sizes.
//
//===----------------------------------------------------------------------===//

#include "Producers.h"
#include "RaggedDot.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

static bool isSourceZero(Value value) {
  const TypedAttr splat = findSourceSplat(value);
  return splat && (matchPattern(splat, m_Zero()) ||
                   matchPattern(splat, m_AnyZeroFloat()));
}

/// What `value` is a broadcast of along the dimensions `kept`; or null.
static Value getBroadcastInput(Value value, ArrayRef<int64_t> kept) {
  Operation *op = getProducer(value, "broadcast_in_dim");
  if (!op || readDimensions(op, "broadcast_dimensions") != kept)
    return {};
  const auto sizes = llvm::map_range(
      kept, [&](int64_t dim) { return getShape(value.getType())[dim]; });
  return llvm::equal(getShape(op->getOperand(0).getType()), sizes)
             ? op->getOperand(0)
             : Value();
}

static bool hasIntegers(const SourceOp &source, StringRef attribute,
                        ArrayRef<int64_t> values, bool isDefault = false) {
  if (!getSourceAttr(source.op, attribute))
    return isDefault;
  return source.getIntegers(attribute, values.size())
             .value_or(SmallVector<int64_t>()) == values;
}

/// The vector of which `ends` is the cumulative sum; or null.
static Value findSummands(Value ends, const SourceOp &user) {
  Operation *op = getProducer(ends, "reduce_window");
  if (!op || op->getNumOperands() != 2 ||
      op->getOperand(0).getType() != ends.getType() ||
      !isSourceZero(op->getOperand(1)))
    return {};
  Block &body = op->getRegion(0).front();
  Operation *sum = getProducer(body.back().getOperand(0), "add");
  const SourceOp window = reread(op, user);
  const int64_t count = window.getShape().front();
  return sum && llvm::equal(sum->getOperands(), body.getArguments()) &&
                 hasIntegers(window, "window_dimensions", count) &&
                 hasIntegers(window, "padding", {count - 1, 0}, count == 1) &&
                 llvm::all_of(ArrayRef<StringRef>{"window_strides",
                                                  "base_dilations",
                                                  "window_dilations"},
                              [&](StringRef name) {
                                return hasIntegers(window, name, 1, true);
                              })
             ? op->getOperand(0)
             : Value();
}

/// Whether `starts` is a zero, and then all of `ends` but the last.
static bool areShiftedEnds(Value starts, Value ends, const SourceOp &user) {
  Operation *join = getProducer(starts, "concatenate");
  if (!join)
    return getShape(ends.getType()).front() == 1 && isSourceZero(starts);
  if (join->getNumOperands() != 2 || !isSourceZero(join->getOperand(0)) ||
      getShape(join->getOperand(0).getType()).front() != 1)
    return false;
  Operation *slice = getProducer(join->getOperand(1), "slice");
  return getShape(ends.getType()).front() == 1 ||
         (slice && slice->getOperand(0) == ends &&
          hasIntegers(reread(slice, user), "start_indices", 0) &&
          hasIntegers(reread(slice, user), "strides", 1));
}

/// Looks through broadcasts and transposes.
static Value skipSpreading(Value value) {
  while (getProducer(value, "broadcast_in_dim") ||
         getProducer(value, "transpose"))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

namespace {
/// `select(starts <= iota && iota < ends, copies, 0)`, where `ends` are sums.
struct GroupMask {
  static std::optional<GroupMask> match(Value masked);

  Value copies, starts, iota, ends;
};
} // namespace

std::optional<GroupMask> GroupMask::match(Value masked) {
  Operation *select = getProducer(masked, "select");
  Operation *both = select && isSourceZero(select->getOperand(2))
                        ? getProducer(select->getOperand(0), "and")
                        : nullptr;
  if (!both)
    return std::nullopt;
  Operation *from = getProducer(both->getOperand(0), "compare"),
            *to = getProducer(both->getOperand(1), "compare");
  if (!from || !to || getDirection(from) != "le" || getDirection(to) != "lt" ||
      !areSameComputation(from->getOperand(1), to->getOperand(0)) ||
      !getProducer(skipSpreading(to->getOperand(0)), "iota") ||
      !getProducer(skipSpreading(to->getOperand(1)), "reduce_window"))
    return std::nullopt;
  return GroupMask{select->getOperand(1), from->getOperand(0),
                   to->getOperand(0), to->getOperand(1)};
}

/// The ragged dot that the factors spell, if `mask` has its groups first and
/// one vector of sizes. The left tensor is still to be filled in.
static std::optional<RaggedRows> findRaggedRows(const SourceOp &source,
                                                const GroupMask &mask,
                                                DotFactor lhs, DotFactor rhs,
                                                const EarlierOps &earlier) {
  Value ends = getBroadcastInput(mask.ends, 0),
        starts = getBroadcastInput(mask.starts, 0),
        sizes = ends ? findSummands(ends, source) : Value();
  Operation *iota = getProducer(mask.iota, "iota");
  auto counted = dyn_cast_or_null<IntegerAttr>(
      iota ? getSourceAttr(iota, "iota_dimension") : Attribute());
  const size_t place = llvm::find(lhs.contracting, 0) - lhs.contracting.begin();
  if (!sizes || !starts || !areShiftedEnds(starts, ends, source) || !counted ||
      !llvm::is_contained(lhs.free, counted.getInt()) ||
      place == lhs.contracting.size() ||
      isFloat(getElementType(sizes.getType())))
    return std::nullopt;
  rhs.group = {rhs.contracting[place]};
  for (DotFactor *side : {&lhs, &rhs})
    side->contracting.erase(side->contracting.begin() + place);
  for (int64_t &dim :
       llvm::concat<int64_t>(lhs.batch, lhs.free, lhs.contracting))
    --dim;
  return RaggedRows{lhs, rhs, counted.getInt() - 1, earlier.lookup(sizes),
                    getElementType(sizes.getType())};
}

LogicalResult sl::raiseMaskedDot(SourceOp &source, const EarlierOps &earlier) {
  // JAX converts the operand after masking it, and transposes it under vmap.
  Value masked = source.op->getOperand(0);
  SmallVector<ElementType> casts;
  for (; getProducer(masked, "convert");
       masked = masked.getDefiningOp()->getOperand(0))
    casts.push_back(getElementType(masked.getType()));
  const std::optional<GroupMask> mask = GroupMask::match(skipSpreading(masked));
  if (!mask)
    return success();
  FailureOr<DotFactor> lhs, rhs;
  if (failed(lhs = DotFactor::read(source, 0)) ||
      failed(rhs = DotFactor::read(source, 1)) ||
      failed(checkFactors(source, *lhs, *rhs)))
    return failure();

  std::optional<RaggedRows> rows;
  Value x = getBroadcastInput(
      mask->copies, llvm::to_vector(llvm::seq<int64_t>(
                        1, std::ssize(getShape(mask->copies.getType())))));
  if (x && masked == skipSpreading(masked))
    rows = findRaggedRows(source, *mask, *lhs, *rhs, earlier);
  if (!rows)
    return translateDenseDot(
        source, *lhs, *rhs,
        "the ragged dot has a batch, a dimension before its "
        "ragged one, or groups along K");

  ElementType type = getElementType(x.getType());
  x = earlier.lookup(x);
  for (ElementType to : llvm::reverse(casts))
    x = convertTensor(source.builder, source.getLoc(), x,
                      std::exchange(type, to), to);
  const FailureOr<DotFactor> unmasked =
      DotFactor::create(source, 0, rows->lhs, x);
  if (failed(unmasked))
    return failure();
  rows->lhs = *unmasked;
  const std::optional<std::string> obstacle = rows->prepare(source);
  return obstacle ? translateDenseDot(source, *lhs, *rhs, *obstacle)
                  : rows->translate(source);
}
