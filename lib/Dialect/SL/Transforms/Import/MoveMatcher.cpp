//===- MoveMatcher.cpp - Moves that follow a dequantization ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "MoveMatcher.h"
#include "Rearrangement.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::sl;

static Value convertCode(OpBuilder &builder, Location location, Value code,
                         const Dequantization &from, ElementType to) {
  IndexBuilder at = {builder, location};
  const Type f32 = builder.getF32Type(),
             type = getScalarType(builder.getContext(), to);
  Value value =
      isFloat(from.element) ? createFloatCast(builder, location, code, f32)
      : getLowest(from.element) < 0 ? at.make<arith::SIToFPOp>(f32, code)
                                    : at.make<arith::UIToFPOp>(f32, code);
  value = at.make<arith::SubFOp>(
      value,
      at.make<arith::ConstantOp>(builder.getF32FloatAttr(float(from.zero))));
  return isFloat(to) ? createFloatCast(builder, location, value, type)
                     : at.make<arith::FPToSIOp>(type, value);
}

/// Gives the pieces one element type and one zero point.
static bool unifyCodes(OpBuilder &builder, Location location,
                       ArrayRef<Dequantization *> pieces) {
  if (llvm::all_equal(llvm::map_range(pieces, [](const Dequantization *piece) {
        return std::pair(piece->element, piece->zero);
      })))
    return true;
  for (ElementType common : {ElementType::I4, ElementType::I8,
                             ElementType::E4M3, ElementType::E5M2}) {
    auto fits = [&](const Dequantization *piece) {
      // A table's codes are integers in the IR, with no cast to its values.
      if (isFloat(piece->element) &&
          getElementTypeOrSelf(piece->codes.source).isInteger())
        return false;
      return llvm::all_of(
          llvm::seq(1U << getBitWidth(piece->element)), [&](unsigned code) {
            const double value =
                             decode(piece->element, code) - double(piece->zero),
                         held = roundTo(common, value);
            return held == value || (std::isnan(held) && std::isnan(value));
          });
    };
    if (!llvm::all_of(pieces, [&](const Dequantization *piece) {
          return getBitWidth(piece->element) <= 8 && fits(piece);
        }))
      continue;
    for (Dequantization *piece : pieces) {
      Value &source = piece->codes.source;
      if (piece->element != common || piece->zero != 0)
        source = createElementwise(
            builder, location, source, getShape(source.getType()),
            getScalarType(builder.getContext(), common),
            [&](OpBuilder &inner, Location, ValueRange x) {
              return convertCode(inner, location, x[0], *piece, common);
            });
      piece->element = common;
      piece->zero = 0;
    }
    return true;
  }
  return false;
}

/// Moves one level of each piece. A piece that lacks it has `neutral`.
static std::optional<MatchedScale>
moveLevel(OpBuilder &builder, const Rearrangement &move,
          ArrayRef<std::optional<MatchedScale>> levels, double neutral) {
  std::optional<ElementType> type;
  for (const std::optional<MatchedScale> &level : levels)
    if (level) {
      const ElementType own =
          level->isDivisor ? ElementType::F32 : level->getType();
      type = type.value_or(own) == own && roundTo(own, neutral) == neutral
                 ? own
                 : ElementType::F32;
    }
  if (!type)
    return std::nullopt;
  SmallVector<TensorView> views;
  for (auto [level, source] : llvm::zip_equal(levels, move.sources))
    views.push_back((level ? level->withType(builder, *type)
                           : MatchedScale::getConstant(
                                 builder, source.getLoc(),
                                 getShape(source.getType()), *type, neutral))
                        .view);
  return MatchedScale{
      move.apply(views, getScalarAttr(builder.getContext(), *type, neutral))};
}

static bool isZeroOrNaN(Attribute constant) {
  auto real = dyn_cast_or_null<FloatAttr>(constant);
  return real && (real.getValue().isZero() || real.getValue().isNaN());
}

std::optional<Dequantization>
sl::matchMove(OpBuilder &builder, Value tensor,
              function_ref<std::optional<Dequantization>(Value)> matchSource) {
  const Location location = tensor.getLoc();
  std::optional<Rearrangement> move = Rearrangement::match(builder, tensor);
  if (auto pad = tensor.getDefiningOp<tensor::PadOp>();
      !move ||
      (pad && !matchPattern(pad.getConstantPaddingValue(), m_AnyZeroFloat())))
    return std::nullopt;

  // Constants take the format of the other pieces.
  std::vector<std::optional<Dequantization>> pieces(move->sources.size());
  SmallVector<Dequantization *> matched;
  for (auto [piece, source] : llvm::zip_equal(pieces, move->sources)) {
    if (isZeroOrNaN(getSplat(source)))
      continue;
    piece = matchSource(source);
    if (!piece ||
        ShapedType::isDynamicShape(getShape(piece->codes.source.getType())))
      return std::nullopt;
    matched.push_back(&*piece);
  }
  if (matched.empty() || !unifyCodes(builder, location, matched))
    return std::nullopt;

  Dequantization result = {matched[0]->codes, matched[0]->element,
                           matched[0]->zero};
  result.isJoined = matched.size() > 1;
  result.isLookedUp = move->dependsOnData();
  result.zeroRange = {0, 0};
  size_t numLevels = 0;
  for (const Dequantization *piece : matched) {
    result.rounding = result.rounding ? result.rounding : piece->rounding;
    result.isRegrouped |= piece->isRegrouped;
    result.isJoined |= piece->isJoined;
    result.isLookedUp |= piece->isLookedUp;
    if (piece->zeros && !piece->zeroRange)
      result.zeroRange.reset();
    else if (piece->zeros && result.zeroRange)
      result.zeroRange = {
          std::min(result.zeroRange->min, piece->zeroRange->min),
          std::max(result.zeroRange->max, piece->zeroRange->max)};
    numLevels = std::max(numLevels, piece->scales.size());
  }
  for (Dequantization *piece : matched) {
    if (piece->rounding != result.rounding &&
        (piece->rounding || !piece->fitsIn(*result.rounding)))
      return std::nullopt;
    // Sort each piece's scales from finest to coarsest, so that levels of the
    // same kind are joined, in whatever order the pieces multiplied them.
    auto count = [](const MatchedScale &scale) {
      return llvm::product_of(toSizes(getShape(scale.view.source.getType())));
    };
    if (matched.size() > 1 && !result.rounding) {
      auto isLarger = [&](const MatchedScale &a, const MatchedScale &b) {
        return count(a) > count(b);
      };
      result.isRegrouped |= !llvm::is_sorted(piece->scales, isLarger);
      for (auto *next = piece->scales.begin(); next != piece->scales.end();
           ++next)
        std::rotate(
            std::upper_bound(piece->scales.begin(), next, *next, isLarger),
            next, next + 1);
    }
  }

  SmallVector<TensorView> codes;
  for (auto [piece, source] : llvm::zip_equal(pieces, move->sources)) {
    auto getConstant = [&](ElementType type, double value) {
      return MatchedScale::getConstant(builder, location,
                                       getShape(source.getType()), type, value);
    };
    if (!piece) {
      piece = {getConstant(result.element, double(result.zero)).view,
               result.element};
      if (cast<FloatAttr>(getSplat(source)).getValue().isNaN())
        piece->validity = getConstant(ElementType::E8M0, NAN);
    }
    codes.push_back(piece->codes);
  }
  result.codes =
      move->apply(codes, getScalarAttr(builder.getContext(), result.element,
                                       double(result.zero)));
  auto moveEach = [&](double neutral, auto getLevel) {
    SmallVector<std::optional<MatchedScale>, 2> levels;
    for (const std::optional<Dequantization> &piece : pieces)
      levels.push_back(std::invoke(getLevel, *piece));
    return moveLevel(builder, *move, levels, neutral);
  };
  for (size_t index = 0; index < numLevels; ++index)
    result.scales.push_back(*moveEach(1, [&](const Dequantization &piece) {
      return index < piece.scales.size() ? std::optional(piece.scales[index])
                                         : std::nullopt;
    }));
  result.zeros = moveEach(0, &Dequantization::zeros);
  result.offset = moveEach(0, &Dequantization::offset);
  result.validity = moveEach(1, &Dequantization::validity);
  return result;
}
