//===- RaiseDequantize.cpp - Dequantize-then-dot as a dot -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DequantizeMatcher.h"
#include "scaleloom/Dialect/SL/Transforms/Passes.h"
#include "scaleloom/Dialect/SL/Utils/Builders.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"
#include "scaleloom/Layout/DotKernel.h"

namespace mlir::sl {
#define GEN_PASS_DEF_RAISEDEQUANTIZE
#include "scaleloom/Dialect/SL/Transforms/Passes.h.inc"
} // namespace mlir::sl

using namespace mlir;
using namespace mlir::sl;

namespace {
struct Level {
  ScaleLevel level;
  const MatchedScale *scale;
  /// In the shape that `sl.assemble` takes.
  TensorView compact;
};
} // namespace

/// Reads the block size off the repeats in a scale's view.
static std::optional<Level> findLevel(const MatchedScale &scale) {
  TensorView view = scale.view;
  SmallVector<int64_t> shape = view.getShape();
  size_t rowDim = shape.size() - 2, columnDim = shape.size() - 1;
  ElementType type = scale.isDivisor ? ElementType::F32 : scale.getType();
  ScaleLevel level = {type, ScaleLevel::kAll, ScaleLevel::kAll};
  if (canReshape(getShape(view.source.getType()), {})) {
    TensorView scalar(view.source);
    scalar.reshape({});
    return Level{level, &scale, scalar};
  }

  if (view.getRepeat(columnDim) != shape[columnDim])
    level.columns = view.getRepeat(columnDim);
  if (level.columns == 1)
    return std::nullopt;
  view.dropRepeat(columnDim);
  // `[*, *]` would be one scale for the whole batch.
  level.rows = view.getRepeat(rowDim);
  if (ShapedType::isDynamic(level.rows) && !level.variesAlongK()) {
    level.rows = 1;
    return Level{level, &scale, view};
  }
  if (ShapedType::isDynamic(level.rows))
    level.rows = ScaleLevel::kAll;
  view.dropRepeat(rowDim);
  return Level{level, &scale, view};
}

/// Null unless `operand` is a dequantization that a kernel can take.
static Value raise(OpBuilder &builder, Value operand, bool mayRegroup) {
  std::optional<Dequantization> match =
      matchDequantization(operand, mayRegroup);
  if (!match)
    return {};
  SmallVector<Level, 2> levels;
  for (const MatchedScale &scale : match->scales) {
    std::optional<Level> level = findLevel(scale);
    if (!level)
      return {};
    levels.push_back(*level);
  }
  // Kernels want the block scales first; a rounded product has a fixed order.
  auto *blocks = llvm::find_if(
      levels, [](const Level &level) { return level.level.variesAlongK(); });
  if (!match->rounding && blocks != levels.end())
    std::rotate(levels.begin(), blocks, blocks + 1);

  Format format = {match->element, {}, int32_t(match->zero), match->rounding};
  for (const Level &level : levels)
    format.levels.push_back(level.level);
  if (format.findFault() ||
      findKernelObstacle(scaleloom::DotKernel::Fma, format, format,
                         ElementType::F32))
    return {};

  Location location = operand.getLoc();
  SmallVector<Value> parts = {match->codes.materialize(builder, location)};
  for (const Level &level : levels)
    parts.push_back(level.scale->materialize(builder, location, level.compact));
  return AssembleOp::create(builder, location,
                            ScaledType::getUnpacked(builder.getContext(),
                                                    getShape(operand.getType()),
                                                    format),
                            parts);
}

void sl::raiseDequantizedOperands(DotOp dot, bool knowsExtent) {
  ExtentBuilder builder(OpBuilder(dot), dot.getLhs());
  for (OpOperand *operand : dot.getFactors()) {
    const Type type = operand->get().getType();
    // A dot that fell back was dequantized on purpose.
    if (!isSupportedTensor(type) || dot.getFallback() ||
        (!knowsExtent && ShapedType::isDynamicShape(getShape(type))))
      continue;
    Value scaled = raise(builder, operand->get(), /*mayRegroup=*/true);
    if (!scaled)
      scaled = raise(builder, operand->get(), /*mayRegroup=*/false);
    if (auto dequantize = operand->get().getDefiningOp<DequantizeOp>();
        dequantize && dequantize.getType().getElementType().isF32())
      scaled = dequantize.getInput();
    if (scaled)
      operand->set(scaled);
  }
}

namespace {
struct RaiseDequantizePass
    : sl::impl::RaiseDequantizeBase<RaiseDequantizePass> {
  void runOnOperation() override {
    const bool knowsExtent = knowsExtents(getOperation());
    for (DotOp dot : collectOps<DotOp>(getOperation()))
      raiseDequantizedOperands(dot, knowsExtent);
  }
};
} // namespace
