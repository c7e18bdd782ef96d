//===- RaiseDequantize.cpp - Dequantize-then-dot as a dot -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DecodeInLoops.h"
#include "DotRewrites.h"
#include "SortedRows.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include <numeric>

namespace mlir::sl {
#define GEN_PASS_DEF_RAISEDEQUANTIZE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
/// Raises one operand of a dense or a ragged dot.
class OperandRaiser {
public:
  /// With `mayReplace`, `run` may erase the dot.
  OperandRaiser(OpOperand &operand, bool mayReplace, MatchMisses &misses)
      : dot(operand.getOwner()), operand(operand),
        other(dot->getOpOperand(1 - operand.getOperandNumber())),
        shape(getShape(operand.get().getType())),
        builder(OpBuilder(dot), dot->getOperand(0)), mayReplace(mayReplace),
        misses(misses) {}

  enum class Outcome : uint8_t { Unchanged, Raised, Replaced };
  Outcome run();

  /// Whether routing would report a fallback if the operand stayed floats.
  /// Otherwise it is activations, which are not worth rewriting the dot for.
  bool isWeight() const;

private:
  Outcome raise(BlockedOperand &blocked);
  bool raiseInPlace(BlockedOperand &blocked);
  bool raisePadded(BlockedOperand &blocked, bool mayReorder);
  Outcome raiseAcross(BlockedOperand &blocked, ArrayRef<ScaleBlocks *> across);
  /// Matches `value`, which stands for the operand `factor` of the dot.
  std::unique_ptr<BlockedOperand> matchFactor(OpOperand &factor, Value value,
                                              bool mayRegroup);
  /// Null unless the other operand is dequantized too, or is already scaled.
  std::unique_ptr<BlockedOperand> matchOther();

  Operation *dot;
  OpOperand &operand, &other;
  ArrayRef<int64_t> shape;
  ExtentBuilder builder;
  bool mayReplace;
  MatchMisses &misses;
};
} // namespace

/// Whether `operand` is the left one of a ragged dot. Its rows go to different
/// groups, so they cannot share scales.
static bool isRaggedRows(OpOperand &operand) {
  return isa<RaggedDotOp>(operand.getOwner()) &&
         operand.getOperandNumber() == 0;
}

std::unique_ptr<BlockedOperand>
OperandRaiser::matchFactor(OpOperand &factor, Value value, bool mayRegroup) {
  std::unique_ptr<BlockedOperand> blocked =
      BlockedOperand::match(builder, value, mayRegroup, misses);
  if (blocked)
    blocked->keepsRowsApart = isRaggedRows(factor);
  return blocked;
}

bool OperandRaiser::isWeight() const {
  auto function = dot->getParentOfType<func::FuncOp>();
  return function && CodeTracer(function).isExpandedFromCodes(
                         operand.get(), operand.getOperandNumber() == 1);
}

std::unique_ptr<BlockedOperand> OperandRaiser::matchOther() {
  Value value = other.get();
  if (ShapedType::isDynamicShape(getShape(value.getType())) &&
      !knowsExtents(dot))
    return nullptr;
  if (auto type = dyn_cast<ScaledType>(value.getType())) {
    if (type.getPacked())
      return nullptr;
    value = DequantizeOp::create(
        builder, dot->getLoc(),
        RankedTensorType::get(type.getShape(), builder.getF32Type()), value);
  }
  for (bool mayRegroup : {true, false})
    if (auto blocked = matchFactor(other, value, mayRegroup);
        blocked && !blocked->getMatch().isLookedUp &&
        blocked->markAcross().empty())
      return blocked;
  return nullptr;
}

bool OperandRaiser::raiseInPlace(BlockedOperand &blocked) {
  std::optional<ScaledParts> parts =
      blocked.build(AxisOrder(shape.end()[-2]), AxisOrder(shape.back()));
  if (parts)
    operand.set(parts->assemble(builder));
  return parts.has_value();
}

/// Pads K so that blocks are whole. Both operands get the same padding, and in
/// one of them it must dequantize to 0.
bool OperandRaiser::raisePadded(BlockedOperand &blocked, bool mayReorder) {
  std::unique_ptr<BlockedOperand> partner = matchOther();
  if (partner && partner->hasOffset() && blocked.hasOffset())
    partner.reset();
  if (!partner && isa<ScaledType>(other.get().getType()))
    return false;
  SmallVector<ScaleBlocks *> factors = blocked.getFactors();
  if (partner)
    factors.append(partner->getFactors());
  const std::optional<AxisOrder> columns =
      AxisOrder::choose(shape.back(),
                        llvm::map_to_vector(factors,
                                            [](const ScaleBlocks *factor) {
                                              return &factor->getColumns();
                                            }),
                        mayReorder);
  if (!columns)
    return false;

  const ArrayRef<int64_t> otherShape = getShape(other.get().getType());
  std::optional<ScaledParts> parts = blocked.build(AxisOrder(shape.end()[-2]),
                                                   *columns),
                             otherParts;
  if (partner)
    otherParts = partner->build(AxisOrder(otherShape.end()[-2]), *columns);
  if (!parts || (!otherParts && isa<ScaledType>(other.get().getType())))
    return false;
  operand.set(parts->assemble(builder));
  other.set(otherParts
                ? otherParts->assemble(builder)
                : columns->apply(
                      builder, other.get(), otherShape.size() - 1,
                      builder.getZeroAttr(getElementTypeOrSelf(other.get()))));
  return true;
}

/// Scales that change with each column either multiply the other operand, or
/// stay in the format with blocks one column wide, which take more memory.
OperandRaiser::Outcome
OperandRaiser::raiseAcross(BlockedOperand &blocked,
                           ArrayRef<ScaleBlocks *> across) {
  const int64_t size = shape.end()[-2];
  if (!mayReplace || ShapedType::isDynamic(size))
    return Outcome::Unchanged;
  const auto keys = llvm::map_to_vector(
      across, [](ScaleBlocks *factor) { return &factor->getRows(); });
  auto getBlock = [&](const AxisOrder &order) {
    int64_t block = 0;
    for (const ScaleKeys *factor : keys)
      block = std::gcd(block, order.getBlock(*factor));
    return block;
  };
  const int64_t plainBlock = getBlock(AxisOrder(size));
  std::optional<AxisOrder> rows = AxisOrder(size);
  if ((plainBlock == 1 && size > 1) ||
      llvm::any_of(keys, [&](const ScaleKeys *factor) {
        return !factor->isRegular(size);
      }))
    rows = AxisOrder::choose(size, keys, blocked.getMatch().isJoined);
  if (!rows || !isWeight())
    return Outcome::Unchanged;

  // The other operand is copied once for each block of rows, which is cheap
  // only if it has few rows itself.
  const int64_t block = getBlock(*rows);
  const ArrayRef<int64_t> otherShape = getShape(other.get().getType());
  const ArrayRef<int64_t> otherRows = otherShape.drop_back().drop_front(
      std::min(shape.size(), otherShape.size()) - 2);
  const bool isCheap =
      block == size || (ShapedType::isStaticShape(otherRows) &&
                        llvm::product_of(otherRows) <= block / 4);
  const bool canMove = isa<DotOp>(dot) && !blocked.getMatch().rounding &&
                       !isa<ScaledType>(other.get().getType());
  if (!(canMove && isCheap && !matchOther()) && !blocked.hasOffset() &&
      (plainBlock > 1 || !canMove) && raiseInPlace(blocked))
    return Outcome::Raised;
  std::optional<ScaledParts> parts =
      canMove ? blocked.build(*rows, AxisOrder(shape.back()), block)
              : std::nullopt;
  return parts && moveScalesAcross(builder, operand, *parts, *rows, block)
             ? Outcome::Replaced
             : Outcome::Unchanged;
}

OperandRaiser::Outcome OperandRaiser::raise(BlockedOperand &blocked) {
  // Looked-up activations are embeddings, and stay floats. In front of a ragged
  // dot, though, a lookup only sorts the rows.
  if (blocked.getMatch().isLookedUp && !isRaggedRows(operand) && !isWeight())
    return Outcome::Unchanged;
  const SmallVector<ScaleBlocks *> across = blocked.markAcross();
  if (!across.empty()) {
    if (const Outcome outcome = raiseAcross(blocked, across);
        outcome != Outcome::Unchanged)
      return outcome;
    // Weights that were interleaved along K have their blocks interleaved too.
    for (ScaleBlocks *factor : across)
      factor->isAcross = false;
    return blocked.getMatch().isJoined &&
                   raisePadded(blocked, /*mayReorder=*/true)
               ? Outcome::Raised
               : Outcome::Unchanged;
  }
  bool isRegular = true, hasBlocks = true;
  for (const ScaleBlocks *factor : blocked.getFactors()) {
    isRegular &= factor->getColumns().isRegular(shape.back());
    hasBlocks &= AxisOrder(shape.back()).getBlock(factor->getColumns()) > 1;
  }
  return (isRegular && raiseInPlace(blocked)) ||
                 raisePadded(blocked, blocked.getMatch().isJoined) ||
                 (!isRegular && hasBlocks && raiseInPlace(blocked))
             ? Outcome::Raised
             : Outcome::Unchanged;
}

OperandRaiser::Outcome OperandRaiser::run() {
  if (auto dequantize = operand.get().getDefiningOp<DequantizeOp>();
      dequantize && dequantize.getType().getElementType().isF32()) {
    const ScaledType type = dequantize.getInput().getType();
    if (!isRaggedRows(operand)) {
      operand.set(dequantize.getInput());
      return Outcome::Raised;
    }
    if (llvm::all_of(type.getFormat().levels, [](const ScaleLevel &level) {
          return level.rows == 1 || level.isGlobal();
        })) {
      operand.set(builder.createOrFold<RelayoutOp>(
          dot->getLoc(), type.withLayout({}), dequantize.getInput()));
      return Outcome::Raised;
    }
  }
  for (bool mayRegroup : {true, false})
    if (auto blocked = matchFactor(operand, operand.get(), mayRegroup))
      if (const Outcome outcome = raise(*blocked);
          outcome != Outcome::Unchanged)
        return outcome;
  const std::optional<ScaledParts> sorted =
      isRaggedRows(operand) && knowsExtents(dot)
          ? gatherScaledRows(builder, operand.get(), misses)
          : std::nullopt;
  if (sorted)
    operand.set(sorted->assemble(builder));
  return sorted ? Outcome::Raised : Outcome::Unchanged;
}

template <typename Dot>
static void raiseOperands(Dot dot, bool knowsExtent, bool mayReplace,
                          MatchMisses &misses) {
  // A dot that fell back was dequantized on purpose.
  if (dot.getFallback())
    return;
  SmallVector<OpOperand *> unraised;
  for (OpOperand *operand : dot.getFactors()) {
    const Type type = operand->get().getType();
    if (!isSupportedTensor(type) ||
        ShapedType::isDynamic(getShape(type).back()) ||
        (!knowsExtent && ShapedType::isDynamicShape(getShape(type))))
      continue;
    const OperandRaiser::Outcome outcome =
        OperandRaiser(*operand, mayReplace, misses).run();
    if (outcome == OperandRaiser::Outcome::Replaced)
      return;
    if (outcome == OperandRaiser::Outcome::Unchanged)
      unraised.push_back(operand);
  }

  // Pieces that share no format, or that are floats, get a dot each.
  for (OpOperand *operand : unraised) {
    if (!mayReplace || !std::is_same_v<Dot, DotOp> ||
        isa<ScaledType>(operand->get().getType()) ||
        !TensorView::trace(operand->get())
             .source.getDefiningOp<tensor::ConcatOp>() ||
        !OperandRaiser(*operand, mayReplace, misses).isWeight())
      continue;
    const SmallVector<DotOp> pieces = splitAtJoin(*operand);
    for (DotOp piece : pieces)
      raiseOperands(piece, knowsExtent, mayReplace, misses);
    if (!pieces.empty())
      return;
  }
}

void sl::raiseDequantizedOperands(DotOp dot, bool knowsExtent) {
  MatchMisses misses;
  raiseOperands(dot, knowsExtent, /*mayReplace=*/false, misses);
}

namespace {
struct RaiseDequantizePass
    : sl::impl::RaiseDequantizeBase<RaiseDequantizePass> {
  void runOnOperation() override {
    const bool knowsExtent = knowsExtents(getOperation());
    MatchMisses misses;
    for (DotOp dot : collectOps<DotOp>(getOperation()))
      raiseOperands(dot, knowsExtent, /*mayReplace=*/true, misses);
    for (RaggedDotOp dot : collectOps<RaggedDotOp>(getOperation()))
      raiseOperands(dot, knowsExtent, /*mayReplace=*/true, misses);
    eraseDeadKnownOps(getOperation());
    decodeInLoops(getOperation(), knowsExtent);
  }
};
} // namespace
