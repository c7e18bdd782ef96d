//===- Rules.cpp - What our own GPU kernels take --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "scaleloom/Backend/GPU/Rules.h"

#include "scaleloom/Backend/Cudnn/Rules.h"
#include "scaleloom/Dialect/SL/Utils/Entry.h"
#include "scaleloom/Layout/FragmentLayout.h"
#include "scaleloom/Target/Kernels.h"

using namespace mlir;
using namespace mlir::sl;
using Obstacle = std::optional<std::string>;

static constexpr int kBf16Precision = 8, kF32Pieces = 3;

int rules::countBf16Pieces(const Format &format) {
  if (format.hasOffset() && !format.rounding)
    return kF32Pieces;
  int bits = getInfo(format.rounding.value_or(format.element)).precision;
  if (!format.rounding && !isFloat(format.element))
    bits = llvm::bit_width(uint64_t(
        format.getIntegerRange() ? format.getIntegerRange()->getMagnitude() - 1
                                 : INT32_MAX));
  for (const ScaleLevel &level :
       ArrayRef(format.levels).take_front(format.getNumInnerLevels()))
    if (!format.rounding && level.type != ElementType::E8M0)
      bits += getInfo(level.type).precision;
  return std::clamp<int>(scaleloom::divideCeil(bits, kBf16Precision), 1,
                         kF32Pieces);
}

/// Whether the product of a block's scales can underflow in f32, although its
/// codes are large enough to bring the values back into range.
static bool mayLoseScales(const Format &format) {
  const auto factors = llvm::count_if(
      ArrayRef(format.levels).take_front(format.getNumInnerLevels()),
      [](const ScaleLevel &level) { return !level.isOffset; });
  return factors > 1 && !format.rounding &&
         llvm::is_contained({ElementType::F32, ElementType::BF16},
                            format.element);
}

Obstacle rules::checkRunsOfAnyBlocks(DotOp dot, const Target &) {
  if (!dot.getAcc().isF32())
    return "it sums in f32";
  for (OpOperand *operand : dot.getFactors())
    if (mayLoseScales(getFormat(operand->get().getType())))
      return "it multiplies levels of scales in f32, which lacks the range for "
             "those of f32 or bf16 codes";
  if (int64_t k = getShape(dot.getRhs().getType()).back(); k % 16 != 0)
    return "it needs a K that is a multiple of 16, and K = " +
           std::to_string(k);
  return std::nullopt;
}

Obstacle rules::checkRuns(DotOp dot, const Target &target) {
  if (Obstacle obstacle = checkRunsOfAnyBlocks(dot, target))
    return obstacle;
  for (OpOperand *operand : dot.getFactors())
    for (Format format = getFormat(operand->get().getType());
         const ScaleLevel &level : format.levels)
      if (level.columns % 16 != 0)
        return "a block is no multiple of 16 elements";
  return std::nullopt;
}

Obstacle rules::checkFragments(DotOp dot, const Target &target) {
  const Format lhs = getFormat(dot.getLhs().getType()),
               rhs = getFormat(dot.getRhs().getType());
  const ArrayRef<int64_t> shape = getShape(dot.getRhs().getType());
  const scaleloom::MmaType mma = chooseFragments(dot);
  if (ShapedType::isDynamicShape(shape))
    return "the right operand's shape is dynamic";
  if (Obstacle fault = scaleloom::FragmentLayout::findFault(rhs, mma))
    return fault;
  // The smallest stage has four records, and 16 rows of activations.
  constexpr int64_t pieceBytes = 16 * scaleloom::FragmentLayout::kColumns * 2,
                    slack = 2048;
  if (2 * (4 * scaleloom::FragmentLayout(rhs, mma).getRecordBytes() +
           countBf16Pieces(lhs) * pieceBytes + slack) >
      target.sharedBytes)
    return "two stages of these formats do not fit the shared memory";
  // Weights are normally packed at load. An integer dot of bytes may pack them
  // in each call, because that is cheap and no other kernel would give it
  // tensor cores.
  const bool packsPerCall =
      !dot.getAcc().isF32() && getBitWidth(rhs.element) == 8;
  auto stored = dyn_cast<ScaledType>(dot.getRhs().getType());
  if (!(stored && stored.getFragments()) && !packsPerCall &&
      !isKnownAtLoad(dot.getRhs()))
    return "it repacks weights at load, and its right operand is no weight";
  if (mma == scaleloom::MmaType::BF16 || shape.back() % 16 != 0)
    return checkRuns(dot, target);
  if (lhs.getNumInnerLevels() + rhs.getNumInnerLevels() == 0 &&
      !sumFitsInt32(lhs, rhs, shape.back()))
    return "a sum might overflow an i32";
  return std::nullopt;
}

/// Whether each code, less the zero point, is a whole number of units from
/// `min` to `max`.
static bool isWithin(const Format &format, int64_t min, int64_t max) {
  std::optional<scaleloom::IntegerRange> range = format.getIntegerRange();
  return range && !format.rounding && getBitWidth(format.element) <= 8 &&
         range->min >= min && range->max <= max;
}

Obstacle rules::checkDot4(DotOp dot, const Target &target) {
  const Format lhs = getFormat(dot.getLhs().getType()),
               rhs = getFormat(dot.getRhs().getType());
  if (!isWithin(lhs, INT8_MIN, INT8_MAX) || lhs.hasOffset())
    return "the left operand's values are not scaled signed bytes";
  if (!isWithin(rhs, INT8_MIN, INT8_MAX))
    return "the right operand's values are not scaled signed bytes";
  return lhs.getNumInnerLevels() + rhs.getNumInnerLevels() > 0
             ? checkRuns(dot, target)
             : std::nullopt;
}

Obstacle rules::checkDot2(DotOp dot, const Target &target) {
  for (OpOperand *operand : dot.getFactors()) {
    const Format format = getFormat(operand->get().getType());
    const bool fits = isFloat(format.element)
                          ? holdsAllValuesOf(ElementType::F16, format.element)
                          : isWithin(format, -2048, 2048);
    if (!fits || format.rounding || format.hasOffset())
      return "f16 does not hold an operand's codes, or they have an offset";
  }
  return checkRuns(dot, target);
}

/// MXFP4, MXFP6 or MXFP8, with any global scales.
static bool isMx(const Format &format) {
  using enum ElementType;
  return llvm::is_contained({E2M1, E2M3, E3M2, E4M3, E5M2}, format.element) &&
         format.getNumInnerLevels() == 1 && !format.rounding &&
         format.levels[0] == ScaleLevel{E8M0, 1, 32} &&
         llvm::all_of(llvm::drop_begin(format.levels),
                      [](const ScaleLevel &level) { return level.isGlobal(); });
}

Obstacle rules::checkBlockScaledMma(DotOp dot, const Target &target) {
  const Format lhs = getFormat(dot.getLhs().getType()),
               rhs = getFormat(dot.getRhs().getType());
  // kind::mxf8f6f4 takes any two, once each 16 codes are padded to 16 bytes.
  if (const int bits = getBitWidth(lhs.element);
      isMx(lhs) && isMx(rhs) &&
      (bits == 6 || bits != getBitWidth(rhs.element))) {
    if (int64_t k = getShape(dot.getRhs().getType()).back();
        target.has(feature::kTcgen05) && k % 128 != 0)
      return "TMA pads FP4 and FP6 codes only if K is a multiple of 128, and K "
             "= " +
             std::to_string(k);
    return std::nullopt;
  }
  // For any other pair of formats we accept what cuDNN accepts, ignoring its
  // limits on versions.
  Target newest = target;
  newest.cudnnVersion = INT_MAX;
  return cudnn::checkBlockScaledMatmul(dot, newest);
}

Obstacle rules::checkFewRows(DotOp dot, const Target &) {
  const int64_t rows = dot.getType().getShape().end()[-2];
  if (!ShapedType::isDynamic(rows) && rows <= kSmallM)
    return std::nullopt;
  return "it is for up to " + std::to_string(kSmallM) + " rows";
}

Obstacle rules::checkFewPieces(DotOp dot, const Target &) {
  const int pairs = countBf16Pieces(getFormat(dot.getLhs().getType())) *
                    countBf16Pieces(getFormat(dot.getRhs().getType()));
  // Decoding narrow codes costs more on any other kernel.
  if (pairs <= kF32Pieces || hasQuantizedOperand(dot))
    return std::nullopt;
  return "each product would take " + std::to_string(pairs) + " in bf16";
}
