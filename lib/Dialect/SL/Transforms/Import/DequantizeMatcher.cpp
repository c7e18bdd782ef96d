//===- DequantizeMatcher.cpp - Finding codes and scales -------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Walks back from a dot's operand, through reshapes and the bodies of pointwise
// ops, until it reaches narrow codes. On the way out, each multiply adds a
// scale to the match, each add a zero point or an offset, and each narrowing
// cast a rounding. MoveMatcher handles slices, gathers and joins, and
// TableMatcher handles codes that are decoded in any other way.
//
//===----------------------------------------------------------------------===//

#include "DequantizeMatcher.h"
#include "ElementFormula.h"
#include "MoveMatcher.h"
#include "TableMatcher.h"
#include "Tabulation.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::sl;

using Match = std::optional<Dequantization>;
using Scales = SmallVector<MatchedScale, 2>;

namespace {
class Matcher {
public:
  Matcher(bool mayRegroup, MatchMisses &misses)
      : mayRegroup(mayRegroup), misses(misses) {}

  Match matchTensor(Value tensor);

private:
  Match matchStructure(Value tensor);
  /// Whether `value` is computed only from integers, narrow floats and
  /// constants, so that it may be the output of a table.
  bool isMadeOfIntegers(Value value);
  Match matchScalar(Value scalar, linalg::LinalgOp owner);
  Match matchCast(Operation *cast, linalg::LinalgOp owner);
  Match matchConstantZero(Operation *op, linalg::LinalgOp owner);
  Match matchAddend(Operation *op, linalg::LinalgOp owner, unsigned codesSide);
  Match matchProduct(Operation *op, linalg::LinalgOp owner, unsigned codesSide);
  Scales matchScaleTensor(Value tensor);
  Scales matchScaleScalar(Value scalar, linalg::LinalgOp owner);
  /// Takes one step from the budget. False if the search must stop here.
  bool takeStep();

  bool mayRegroup;
  MatchMisses &misses;
  /// Bounds on the steps and on the depth of the search, for graphs that are no
  /// dequantization.
  int budget = 16384, depthLeft = 128;
  /// Once a bound has been hit, a miss proves nothing to other searches.
  bool wasCutShort = false;
  DenseMap<Value, Match> matches;
  DenseMap<Value, bool> madeOfIntegers;
};
} // namespace

/// Inserts after the op that defines `tensor`, and takes sizes from it.
static ExtentBuilder buildAfter(Value tensor) {
  OpBuilder builder(tensor.getContext());
  builder.setInsertionPointAfterValue(tensor);
  return {builder, tensor};
}

static void forEachView(Dequantization &match,
                        function_ref<void(TensorView &)> apply) {
  apply(match.codes);
  for (MatchedScale &scale : match.scales)
    apply(scale.view);
  for (auto *part : {&match.zeros, &match.offset, &match.validity})
    if (*part)
      apply((*part)->view);
}

/// Records that the values are rounded to `type`, unless it holds them exactly.
/// Fails if a format cannot express that rounding.
static Match roundTo(Match match, Type type) {
  ElementType element = getElementType(type);
  if (!match || getBitWidth(element) >= 32)
    return match;
  if (getBitWidth(element) < 16)
    return std::nullopt;
  if (match->fitsIn(element))
    return match;
  if (match->rounding)
    return std::nullopt;
  match->rounding = element;
  return match;
}

/// Views the scales of one level in the shape of the codes.
static std::optional<TensorView> expandScales(Value scales, ScaledType type,
                                              const ScaleLevel &level) {
  TensorView view(scales);
  SmallVector<int64_t> shape(type.getShape()), targets;
  if (!level.isGlobal()) {
    if (level.rows > 1 && type.getRows() % level.rows != 0)
      return std::nullopt;
    shape.assign(getShape(scales.getType()));
    targets = llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape)));
    ++targets.back();
    shape.insert(shape.end() - 1,
                 level.rows == ScaleLevel::kAll ? type.getRows() : level.rows);
    shape.push_back(level.getBlockColumns(type.getColumns()));
  }
  view.broadcast(shape, targets);
  return view.reshape(type.getShape()) ? std::optional(view) : std::nullopt;
}

static Match matchDequantizeOp(DequantizeOp op) {
  // A Dequantization cannot express a format's offset levels or integer scales.
  const Format &source = op.getInput().getType().getFormat();
  if (source.hasOffset() ||
      llvm::any_of(source.levels, [](const ScaleLevel &level) {
        return !isFloat(level.type);
      }))
    return std::nullopt;
  OpBuilder builder(op);
  ScaledType type = op.getInput().getType().withLayout({});
  Value rowMajor =
      RelayoutOp::create(builder, op.getLoc(), type, op.getInput());
  ValueRange parts =
      DisassembleOp::create(builder, op.getLoc(), rowMajor).getParts();

  const Format &format = type.getFormat();
  Dequantization match = {
      TensorView(parts[0]), format.element, format.zero, {}, format.rounding};
  for (auto [level, scales] :
       llvm::zip_equal(format.levels, parts.drop_front())) {
    std::optional<TensorView> view = expandScales(scales, type, level);
    if (!view)
      return std::nullopt;
    match.scales.push_back({*view});
  }
  // The op rounds once, and a rounded format goes through f32.
  match.isRegrouped = !match.fitsIn(ElementType::F32);
  return roundTo(match, op.getType());
}

/// Codes that are packed into wider integers come out through a mask.
static Match matchMask(arith::AndIOp op, linalg::LinalgOp owner) {
  APInt mask;
  if (!matchPattern(op.getRhs(), m_ConstantInt(&mask)) || mask.ugt(UINT8_MAX) ||
      owner.getBlock()->getTerminator()->getOperand(0) != op)
    return std::nullopt;
  ElementType element = mask.ult(16) ? ElementType::U4 : ElementType::U8;
  if (int(mask.getBitWidth()) <= getBitWidth(element))
    return std::nullopt;
  OpBuilder builder(owner);
  builder.setInsertionPointAfter(owner);
  Value masked = owner->getResult(0);
  Type type = getScalarType(builder.getContext(), element);
  Value codes = createElementwise(
      builder, op.getLoc(), masked, getShape(masked.getType()), type,
      [&](OpBuilder &inner, Location location, ValueRange x) -> Value {
        return arith::TruncIOp::create(inner, location, type, x[0]);
      });
  return Dequantization{TensorView(codes), element};
}

bool Matcher::takeStep() {
  const bool isWithinBounds = --budget >= 0 && depthLeft >= 0;
  wasCutShort |= !isWithinBounds;
  return isWithinBounds;
}

bool Matcher::isMadeOfIntegers(Value value) {
  const Type type = getElementTypeOrSelf(value);
  if (!isa<FloatType>(type) || type.getIntOrFloatBitWidth() <= 8 ||
      matchPattern(value, m_Constant()) ||
      value.getDefiningOp<tensor::EmptyOp>())
    return true;
  if (misses.madeOfFloats.contains(value))
    return false;
  if (auto known = madeOfIntegers.find(value); known != madeOfIntegers.end())
    return known->second;
  const llvm::SaveAndRestore deeper(depthLeft, depthLeft - 1);
  wasCutShort |= depthLeft < 0;
  Operation *op = value.getDefiningOp();
  if (depthLeft < 0 || !(ElementFormula::canInline(value) ||
                         !Tabulation::getCopiedTensors(op).empty()))
    return false;
  const SetVector<Value> used = getEverythingUsed(op);
  const bool result = llvm::all_of(
      used, [&](Value operand) { return isMadeOfIntegers(operand); });
  if (!result && !wasCutShort)
    misses.madeOfFloats.insert(value);
  return madeOfIntegers[value] = result;
}

static bool isProduct(Value tensor) {
  linalg::LinalgOp op = asPointwise(tensor.getDefiningOp());
  return op && op.getBlock()
                   ->getTerminator()
                   ->getOperand(0)
                   .getDefiningOp<arith::MulFOp>();
}

Match Matcher::matchTensor(Value tensor) {
  // A dot's result never matches. It stays out of `misses`, as raising may
  // erase the dot.
  if (tensor.getDefiningOp<DotOp>() ||
      misses.unmatched[mayRegroup].contains(tensor))
    return std::nullopt;
  if (auto known = matches.find(tensor); known != matches.end())
    return known->second;
  const llvm::SaveAndRestore deeper(depthLeft, depthLeft - 1);
  if (!takeStep() || !isSupportedTensor(tensor.getType()))
    return std::nullopt;
  Match match = matchStructure(tensor);
  // Codes that were rounded but not scaled may fit a table of another type.
  const bool isSettled = match && (!match->rounding || !match->scales.empty());
  // A factor that differs for each element is no block scale. It may be part of
  // the code, as a sign is, so a table is tried too.
  const bool hasOwnFactors = isSettled && !match->scales.empty() &&
                             !match->scales.back().view.hasBroadcast() &&
                             isProduct(tensor);
  if ((!isSettled || hasOwnFactors) &&
      getBitWidth(getElementType(tensor.getType())) > 8 &&
      (ElementFormula::canInline(tensor) || tensor.getDefiningOp<PickOp>()) &&
      isMadeOfIntegers(tensor)) {
    ExtentBuilder builder = buildAfter(tensor);
    if (Match table = matchTable(builder, tensor);
        table &&
        (!hasOwnFactors || table->scales.size() < match->scales.size()))
      match = table;
  }
  if (!match && !wasCutShort)
    misses.unmatched[mayRegroup].insert(tensor);
  return matches[tensor] = match;
}

Match Matcher::matchStructure(Value tensor) {
  if (auto dequantize = tensor.getDefiningOp<DequantizeOp>())
    return matchDequantizeOp(dequantize);
  if (Value source = getReshapeSource(tensor)) {
    Match match = matchTensor(source);
    ExtentBuilder builder = buildAfter(tensor);
    // If the new rows end within a block, no view describes the result, so the
    // reshape is built as an op.
    if (match)
      forEachView(*match, [&](TensorView &view) {
        if (!view.reshape(getShape(tensor.getType())))
          view = TensorView(
              createReshape(builder, tensor.getLoc(),
                            view.materialize(builder, tensor.getLoc()),
                            getShape(tensor.getType())));
      });
    return match;
  }
  if (linalg::LinalgOp op = asPointwise(tensor.getDefiningOp()))
    if (Match match =
            matchScalar(op.getBlock()->getTerminator()->getOperand(0), op))
      return match;
  // A narrow tensor is the codes themselves, so its moves need no matching.
  if (getBitWidth(getElementType(tensor.getType())) <= 8 ||
      !tensor.getDefiningOp())
    return std::nullopt;
  ExtentBuilder builder = buildAfter(tensor);
  return matchMove(builder, tensor,
                   [&](Value source) { return matchTensor(source); });
}

/// A dynamic size counts as 1.
static int64_t countStatic(Value tensor) {
  return llvm::product_of(llvm::make_filter_range(getShape(tensor.getType()),
                                                  ShapedType::isStatic));
}

/// The size of the largest tensor that `tensor` is computed from, or its own if
/// that is less.
static int64_t countStored(Value tensor) {
  const ElementFormula formula(tensor);
  int64_t largest = 1;
  for (Operation *op : formula.getOps())
    if (auto read = dyn_cast<tensor::ExtractOp>(op))
      largest = std::max(largest, countStatic(read.getTensor()));
  return std::min(largest, countStatic(tensor));
}

/// Picks the operand that is more likely to be the codes. Narrow scales look
/// like codes too, but there are fewer of them.
static Match chooseLikelier(Match first, Match second) {
  if (!first || !second)
    return first ? first : second;
  const bool isTie =
      countStatic(first->codes.source) == countStatic(second->codes.source);
  auto countCodes = [&](const TensorView &codes) {
    return (isTie ? countStored : countStatic)(codes.source) *
           (codes.hasBroadcast() ? 1 : 2);
  };
  return countCodes(first->codes) >= countCodes(second->codes) ? first : second;
}

/// A sign commutes with any rounding, so it is simply the last scale.
static Match negate(Match match, linalg::LinalgOp owner) {
  if (!match || match->offset)
    return std::nullopt;
  Value result = owner->getResult(0);
  ExtentBuilder builder = buildAfter(result);
  match->scales.push_back(MatchedScale::getConstant(builder, owner.getLoc(),
                                                    getShape(result.getType()),
                                                    ElementType::E5M2, -1));
  return match;
}

Match Matcher::matchScalar(Value scalar, linalg::LinalgOp owner) {
  if (!takeStep())
    return std::nullopt;
  if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    OpOperand *input = owner.getMatchingOpOperand(argument);
    Match match = matchTensor(input->get());
    if (match)
      forEachView(*match,
                  [&](TensorView &view) { view.applyIndexing(*input); });
    return match;
  }

  Operation *op = scalar.getDefiningOp();
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::ExtSIOp, arith::ExtUIOp,
          arith::SIToFPOp, arith::UIToFPOp>(op))
    return matchCast(op, owner);
  if (isa<arith::SubFOp, arith::AddFOp, arith::SubIOp, arith::AddIOp>(op)) {
    if (Match match = matchConstantZero(op, owner))
      return match;
    Match first = matchAddend(op, owner, 0);
    return chooseLikelier(first, matchAddend(op, owner, 1));
  }
  if (isa<arith::NegFOp>(op))
    return negate(matchScalar(op->getOperand(0), owner), owner);
  if (auto mask = dyn_cast<arith::AndIOp>(op))
    return matchMask(mask, owner);
  if (isa<arith::DivFOp>(op))
    return matchProduct(op, owner, 0);
  if (!isa<arith::MulFOp>(op))
    return std::nullopt;
  Match first = matchProduct(op, owner, 0);
  return chooseLikelier(first, matchProduct(op, owner, 1));
}

/// Codes are the narrow tensor at the start of a chain of casts.
Match Matcher::matchCast(Operation *cast, linalg::LinalgOp owner) {
  Value operand = cast->getOperand(0);
  ElementType from = getElementType(operand.getType());
  if (isa<arith::ExtUIOp, arith::UIToFPOp>(cast))
    from = makeUnsigned(from);

  Match match = matchScalar(operand, owner);
  // Integer arithmetic wraps; only a cast says how to read its result.
  if (match && !isFloat(from) && !match->fitsIn(from))
    match.reset();
  auto argument = dyn_cast<BlockArgument>(operand);
  if (!match && argument && getBitWidth(from) <= 8 &&
      !Format{from}.findFault()) {
    OpOperand *input = owner.getMatchingOpOperand(argument);
    match = {TensorView::trace(input->get()), from};
    match->codes.applyIndexing(*input);
  }
  Type to = cast->getResult(0).getType();
  return to.isInteger() ? match : roundTo(match, to);
}

Match Matcher::matchConstantZero(Operation *op, linalg::LinalgOp owner) {
  bool isSum = isa<arith::AddFOp, arith::AddIOp>(op);
  Value codes = op->getOperand(0), offset = op->getOperand(1);
  if (isSum && matchPattern(codes, m_Constant()))
    std::swap(codes, offset);
  APFloat real(0.0);
  APInt integer;
  double amount = NAN;
  if (matchPattern(offset, m_ConstantFloat(&real)))
    amount = real.convertToDouble();
  else if (matchPattern(offset, m_ConstantInt(&integer)))
    amount = double(integer.getSExtValue());
  if (amount != std::trunc(amount) || std::abs(amount) > UINT8_MAX)
    return std::nullopt;

  Match match = matchScalar(codes, owner);
  if (!match || !match->scales.empty() || match->offset || match->rounding)
    return std::nullopt;
  match->zero += int64_t(isSum ? -amount : amount);
  if (Format{match->element, {}, int32_t(match->zero)}.findFault())
    return std::nullopt;
  return codes.getType().isInteger() ? match : roundTo(match, codes.getType());
}

/// `a` and `b` combined by `Op` in f32, at their full size. Only one element of
/// each block of the result is ever computed.
template <typename Op>
static MatchedScale combineAtFullSize(OpBuilder &builder, const MatchedScale &a,
                                      const MatchedScale &b) {
  const Location location = a.view.source.getLoc();
  auto inputs = llvm::map_to_vector(std::array{a, b}, [&](const auto &part) {
    return part.withType(builder, ElementType::F32)
        .view.materialize(builder, location);
  });
  return {TensorView(createElementwise(
      builder, location, inputs, a.view.getShape(), builder.getF32Type(),
      [&](OpBuilder &inner, Location, ValueRange x) -> Value {
        return Op::create(inner, location, x[0], x[1]);
      }))};
}

/// Matches a sum whose operand `codesSide` has the codes. The other term is a
/// zero point if the codes are unscaled so far, and otherwise an offset.
Match Matcher::matchAddend(Operation *op, linalg::LinalgOp owner,
                           unsigned codesSide) {
  const bool isSum = isa<arith::AddFOp, arith::AddIOp>(op);
  const Type type = op->getResult(0).getType();
  const bool isReversed = !isSum && codesSide == 1;
  if (type.isInteger() && (isReversed || !mayRegroup))
    return std::nullopt;
  Match match = matchScalar(op->getOperand(codesSide), owner);
  if (!match || match->rounding || (isReversed && !match->scales.empty()))
    return std::nullopt;
  const llvm::SaveAndRestore whole(mayRegroup, false);
  const Scales addends = matchScaleScalar(op->getOperand(1 - codesSide), owner);
  if (addends.size() != 1)
    return std::nullopt;
  MatchedScale addend = addends.front();
  if (Value source = addend.view.source;
      !addend.view.hasBroadcast() && countStored(source) == countStatic(source))
    return std::nullopt;

  ExtentBuilder builder = buildAfter(owner->getResult(0));
  const bool isZero = match->scales.empty() && !match->offset;
  addend = isZero || !isSum ? addend.withType(builder, ElementType::F32)
                            : addend.withStepsApplied(builder);
  if (isZero == isSum)
    addend = addend.mapSource(
        builder, builder.getF32Type(),
        [](OpBuilder &inner, Location location, ValueRange x) -> Value {
          return arith::NegFOp::create(inner, location, x[0]);
        });
  std::optional<MatchedScale> &total = isZero ? match->zeros : match->offset;
  total = total ? combineAtFullSize<arith::AddFOp>(builder, *total, addend)
                : addend;
  if (isZero)
    match->zeroRange = findIntegerRange(total->view.source);
  if (type.isInteger())
    return match;
  match = roundTo(match, type);
  return isReversed ? negate(match, owner) : match;
}

Match Matcher::matchProduct(Operation *op, linalg::LinalgOp owner,
                            unsigned codesSide) {
  bool isDivision = isa<arith::DivFOp>(op);
  Match match = matchScalar(op->getOperand(codesSide), owner);
  if (!match || match->rounding || (isDivision && !mayRegroup))
    return std::nullopt;
  Scales scales = matchScaleScalar(op->getOperand(1 - codesSide), owner);
  if (scales.empty())
    return std::nullopt;
  match->isRegrouped |= isDivision || scales.size() > 1;
  for (MatchedScale &scale : scales) {
    scale.isDivisor ^= isDivision;
    ExtentBuilder builder = buildAfter(owner->getResult(0));
    if (match->offset)
      match->offset =
          combineAtFullSize<arith::MulFOp>(builder, *match->offset, scale);
    if (getBitWidth(scale.getType()) > 8 && isMadeOfIntegers(scale.view.source))
      narrowToExponents(builder, scale, *match);
    match->scales.push_back(scale);
  }
  return roundTo(match, op->getResult(0).getType());
}

/// Empty if `scalar` is computed in a way that no tensor holds.
Scales Matcher::matchScaleScalar(Value scalar, linalg::LinalgOp owner) {
  scalar = skipWidening(scalar);
  if (auto argument = dyn_cast<BlockArgument>(scalar)) {
    OpOperand *input = owner.getMatchingOpOperand(argument);
    Scales scales = matchScaleTensor(input->get());
    for (MatchedScale &scale : scales)
      scale.view.applyIndexing(*input);
    return scales;
  }
  if (TypedAttr constant; matchPattern(scalar, m_Constant(&constant))) {
    OpBuilder builder(owner);
    TensorView view(createSplat(builder, owner.getLoc(), {}, constant));
    view.broadcast(getShape(owner->getResult(0).getType()), {});
    return {{view}};
  }

  Operation *op = scalar.getDefiningOp();
  if (!mayRegroup || !scalar.getType().isF32() || !takeStep() ||
      !isa<arith::MulFOp, arith::DivFOp>(op))
    return {};
  Scales scales = matchScaleScalar(op->getOperand(0), owner);
  Scales others = matchScaleScalar(op->getOperand(1), owner);
  if (scales.empty() || others.empty())
    return {};
  for (MatchedScale &other : others) {
    other.isDivisor ^= isa<arith::DivFOp>(op);
    scales.push_back(other);
  }
  return scales;
}

/// Never empty: at worst the tensor itself is the scale.
Scales Matcher::matchScaleTensor(Value tensor) {
  Scales itself = {{TensorView(tensor)}};
  const llvm::SaveAndRestore deeper(depthLeft, depthLeft - 1);
  if (!takeStep())
    return itself;
  if (Value source = getReshapeSource(tensor)) {
    Scales scales = matchScaleTensor(source);
    auto reshape = [&](MatchedScale &scale) {
      return scale.view.reshape(getShape(tensor.getType()));
    };
    return llvm::all_of(scales, reshape) ? scales : itself;
  }
  linalg::LinalgOp op = asPointwise(tensor.getDefiningOp());
  if (!op)
    return itself;

  Value yielded = op.getBlock()->getTerminator()->getOperand(0);
  if (op.getNumDpsInputs() != 1 || isa<BlockArgument>(skipWidening(yielded))) {
    Scales scales = matchScaleScalar(yielded, op);
    if (scales.size() == 1 && op.getNumDpsInputs() == 1)
      scales[0].steps.push_back(op);
    return scales.empty() || (scales.size() == 1 && op.getNumDpsInputs() != 1)
               ? itself
               : scales;
  }
  // Any other unary op matters only if it comes after the broadcast.
  Scales scales = matchScaleScalar(op.getBlock()->getArgument(0), op);
  if (scales.size() != 1 || !scales[0].view.hasBroadcast())
    return itself;
  scales[0].steps.push_back(op);
  scales[0].numNeeded = scales[0].steps.size();
  return scales;
}

Match sl::matchDequantization(Value tensor, bool mayRegroup,
                              MatchMisses &misses) {
  Match match = Matcher(mayRegroup, misses).matchTensor(tensor);
  if (!match || (match->rounding && match->isRegrouped))
    return std::nullopt;
  ExtentBuilder builder = buildAfter(tensor);
  narrowToNibbles(builder, *match);
  return match;
}
