//===- BlockedOperand.cpp - From a match to a format ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "BlockedOperand.h"
#include "scaleloom/Dialect/SL/IR/SLOps.h"
#include "scaleloom/Layout/DotKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::sl;

Value ScaledParts::assemble(OpBuilder &builder) const {
  SmallVector<Value> parts = {codes};
  parts.append(levels);
  return AssembleOp::create(builder, codes.getLoc(),
                            ScaledType::getUnpacked(builder.getContext(),
                                                    getShape(codes.getType()),
                                                    format),
                            parts);
}

static Value widenCode(IndexBuilder &at, Value code, ElementType element) {
  const Type i32 = at.builder.getI32Type();
  return getLowest(element) < 0 ? at.make<arith::ExtSIOp>(i32, code)
                                : at.make<arith::ExtUIOp>(i32, code);
}

/// `code - shift`, where that is an f32 that holds an integer, as a `to`.
static Value shiftCode(IndexBuilder &at, Value code, ElementType from,
                       Value shift, ElementType to) {
  return at.make<arith::TruncIOp>(
      getScalarType(code.getContext(), to),
      at.make<arith::SubIOp>(
          widenCode(at, code, from),
          at.make<arith::FPToSIOp>(at.builder.getI32Type(), shift)));
}

static bool isExactInF32(Dequantization match) {
  match.rounding.reset();
  return match.fitsIn(ElementType::F32);
}

/// Puts integer zero points into wider codes, if those have at most 8 bits.
static bool subtractZeroPoints(OpBuilder &builder, Location location,
                               Dequantization &match) {
  if (!match.zeroRange || isFloat(match.element))
    return false;
  const int64_t least = int64_t(getLowest(match.element)) - match.zero -
                        match.zeroRange->max,
                most = int64_t(getMax(match.element)) - match.zero -
                       match.zeroRange->min;
  for (const Format &format :
       {Format{ElementType::U5, {}, 16}, Format{ElementType::U6, {}, 32},
        Format{ElementType::I8}}) {
    const int64_t limit = int64_t(1) << (getBitWidth(format.element) - 1);
    if (least < -limit || most >= limit)
      continue;
    Value codes = createElementwise(
        builder, location,
        {match.codes.materialize(builder, location),
         match.zeros->materialize(builder, location, match.zeros->view)},
        match.codes.getShape(),
        getScalarType(builder.getContext(), format.element),
        [&](OpBuilder &inner, Location, ValueRange x) {
          IndexBuilder at = {inner, location};
          Value shift = at.make<arith::AddFOp>(
              x[1], at.make<arith::ConstantOp>(inner.getF32FloatAttr(
                        float(match.zero - format.zero))));
          return shiftCode(at, x[0], match.element, shift, format.element);
        });
    match.codes = TensorView(createInlined(builder, location, codes));
    match.element = format.element;
    match.zero = format.zero;
    match.zeros.reset();
    return true;
  }
  return false;
}

std::unique_ptr<BlockedOperand> BlockedOperand::match(OpBuilder &builder,
                                                      Value operand,
                                                      bool mayRegroup,
                                                      MatchMisses &misses) {
  std::optional<Dequantization> found =
      matchDequantization(operand, mayRegroup, misses);
  if (!found)
    return nullptr;
  auto create = [&] {
    return std::unique_ptr<BlockedOperand>(
        new BlockedOperand(builder, operand.getLoc(), *found));
  };
  std::unique_ptr<BlockedOperand> blocked = create();
  // Zero points normally become an offset. But before a rounding, that can
  // change the last bit unless f32 holds every product, and an offset cannot
  // change with each column. In those cases they are subtracted from the codes.
  if (found->rounding && found->zeros &&
      (!isExactInF32(*found) || !blocked->markAcross().empty()) &&
      subtractZeroPoints(builder, operand.getLoc(), *found))
    return create();
  return blocked;
}

BlockedOperand::BlockedOperand(OpBuilder &builder, Location location,
                               Dequantization match)
    : builder(builder), location(location), found(std::move(match)) {
  for (const MatchedScale &scale : found.scales)
    scales.emplace_back(builder, scale);
  if (found.zeros)
    zeros.emplace(builder, *found.zeros);
  if (found.offset)
    offset.emplace(builder, *found.offset);
}

SmallVector<ScaleBlocks *> BlockedOperand::getFactors() {
  auto factors =
      llvm::to_vector_of<ScaleBlocks *>(llvm::make_pointer_range(scales));
  for (std::optional<ScaleBlocks> *addend : {&zeros, &offset})
    if (*addend)
      factors.push_back(&**addend);
  return factors;
}

SmallVector<ScaleBlocks *> BlockedOperand::markAcross() {
  const int64_t columns = found.codes.getShape().back();
  bool hasAny = false;
  for (ScaleBlocks *factor : getFactors()) {
    factor->isAcross = factor->getColumns().isFine(columns);
    hasAny |= factor->isAcross;
  }
  // Zero points are multiplied by every scale, and the offset by none.
  for (ScaleBlocks &scale : scales)
    scale.isAcross |= zeros && zeros->isAcross;
  if (offset)
    offset->isAcross = hasAny;
  return llvm::filter_to_vector(
      getFactors(), [](const ScaleBlocks *factor) { return factor->isAcross; });
}

std::pair<ScaleLevel, Value>
BlockedOperand::buildLevel(ScaleBlocks &factor, const AxisOrder &rows,
                           const AxisOrder &columns, bool isPerRow) {
  const MatchedScale &scale = factor.getScale();
  TensorView view = scale.view;
  const size_t rowDim = view.getShape().size() - 2, columnDim = rowDim + 1;
  const int64_t block = columns.getBlock(factor.getColumns());
  ScaleLevel level = {ElementType::F32, 1,
                      block == columns.getLength() ? ScaleLevel::kAll : block};
  Value tensor;
  if (canReshape(getShape(view.source.getType()), {})) {
    TensorView scalar(view.source);
    scalar.reshape({});
    level.rows = ScaleLevel::kAll;
    tensor = scale.materialize(builder, location, scalar);
  } else if (!isPerRow && columns.isIdentity() &&
             view.getRepeat(columnDim) == block &&
             // `[*, *]` would be one scale for the whole batch.
             (level.variesAlongK() ||
              ShapedType::isStatic(view.getRepeat(rowDim)))) {
    level.rows = ShapedType::isDynamic(view.getRepeat(rowDim))
                     ? ScaleLevel::kAll
                     : view.getRepeat(rowDim);
    view.dropRepeat(columnDim);
    view.dropRepeat(rowDim);
    tensor = scale.materialize(builder, location, view);
  } else {
    if (factor.isAcross && !keepsRowsApart)
      level.rows = rows.getBlock(factor.getRows());
    tensor = factor.sample(rows, level.rows, columns, block);
  }
  level.type = getElementType(tensor.getType());
  return {level, tensor};
}

template <typename Op>
static Value combineInF32(OpBuilder &builder, Location location, Value a,
                          Value b) {
  const Type f32 = builder.getF32Type();
  return createElementwise(
      builder, location, {a, b}, getShape(a.getType()), f32,
      [&](OpBuilder &inner, Location, ValueRange x) -> Value {
        Value lhs = createFloatCast(inner, location, x[0], f32);
        Value rhs = createFloatCast(inner, location, x[1], f32);
        return Op::create(inner, location, lhs, rhs);
      });
}

Value BlockedOperand::center(ScaledParts &parts, Value points, int64_t rowBlock,
                             int64_t columnBlock) {
  const ElementType from = parts.format.element;
  const SmallVector<int64_t> shape(getShape(points.getType()));
  const Type f32 = builder.getF32Type();
  auto getConstant = [&](double value) {
    return createSplat(builder, location, shape,
                       builder.getF32FloatAttr(float(value)));
  };
  if (isFloat(from))
    return combineInF32<arith::SubFOp>(builder, location, getConstant(0),
                                       points);
  if (parts.format.zero != 0)
    points = combineInF32<arith::AddFOp>(builder, location, points,
                                         getConstant(parts.format.zero));

  // The largest or the least code of each block.
  auto findExtreme = [&](bool isLargest) {
    Value start = createSplat(builder, location, shape,
                              builder.getI32IntegerAttr(int32_t(
                                  isLargest ? getLowest(from) : getMax(from))));
    return createFold(
        builder, location, start, {rowBlock, columnBlock},
        [&](IndexBuilder &at, ValueRange block, ValueRange step,
            Value extreme) {
          SmallVector<Value> index(block);
          index.end()[-2] =
              at.add(at.multiply(index.end()[-2], rowBlock), step[0]);
          index.back() =
              at.add(at.multiply(index.back(), columnBlock), step[1]);
          Value code = widenCode(at, at.extract(parts.codes, index), from);
          return isLargest ? at.make<arith::MaxSIOp>(extreme, code)
                           : at.make<arith::MinSIOp>(extreme, code);
        });
  };
  const ElementType to =
      getBitWidth(from) == 4 ? ElementType::I4 : ElementType::I8;
  Value shifts = createElementwise(
      builder, location, {points, findExtreme(true), findExtreme(false)}, shape,
      f32, [&](OpBuilder &inner, Location, ValueRange x) {
        IndexBuilder at = {inner, location};
        auto getShift = [&](Value code, double target) {
          return at.make<arith::SIToFPOp>(
              f32, at.make<arith::SubIOp>(code, at.make<arith::ConstantIntOp>(
                                                    int64_t(target), 32)));
        };
        Value shift =
            at.make<arith::MaxNumFOp>(x[0], getShift(x[1], getMax(to)));
        shift = at.make<arith::MinNumFOp>(shift, getShift(x[2], getLowest(to)));
        // An f32 near 1.5 * 2^23 has no fraction bits, so adding that and
        // subtracting it rounds to the nearest integer.
        Value large =
            at.make<arith::ConstantOp>(inner.getF32FloatAttr(0x1.8p23F));
        return at.make<arith::SubFOp>(at.make<arith::AddFOp>(shift, large),
                                      large);
      });
  parts.codes =
      createGenerated(builder, location,
                      cast<RankedTensorType>(parts.codes.getType())
                          .clone(getScalarType(builder.getContext(), to)),
                      [&](IndexBuilder &at, ValueRange position) {
                        SmallVector<Value> block(position);
                        block.end()[-2] = at.divide(block.end()[-2], rowBlock);
                        block.back() = at.divide(block.back(), columnBlock);
                        Value shift = at.extract(shifts, block);
                        return shiftCode(at, at.extract(parts.codes, position),
                                         from, shift, to);
                      });
  parts.format.element = to;
  parts.format.zero = 0;
  return combineInF32<arith::SubFOp>(builder, location, shifts, points);
}

/// `codes * scale - zero * scale` would cancel where codes lie near their zero
/// point. Once they are centred, a block's offset is no larger than its values.
void BlockedOperand::addZeroPoints(ScaledParts &parts, const AxisOrder &rows,
                                   const AxisOrder &columns,
                                   int64_t acrossBlock) {
  const bool isAcross = zeros->isAcross;
  const auto factors =
      llvm::filter_to_vector(getFactors(), [&](ScaleBlocks *factor) {
        return factor->isAcross == isAcross;
      });
  const int64_t rowBlock = isAcross ? acrossBlock : 1;
  int64_t columnBlock = isAcross ? 1 : 0;
  for (const ScaleBlocks *factor : factors)
    columnBlock = std::gcd(columnBlock, columns.getBlock(factor->getColumns()));
  auto sample = [&](ScaleBlocks &factor) {
    return factor.sample(rows, rowBlock, columns, columnBlock);
  };

  Value total = center(parts, sample(*zeros), rowBlock, columnBlock);
  for (ScaleBlocks &scale : scales)
    if (scale.isAcross == isAcross)
      total =
          combineInF32<arith::MulFOp>(builder, location, total, sample(scale));
  if (offset && offset->isAcross == isAcross)
    total =
        combineInF32<arith::AddFOp>(builder, location, total, sample(*offset));
  if (isAcross) {
    parts.acrossOffset = total;
    return;
  }
  parts.format.levels.push_back(
      {ElementType::F32, 1,
       columnBlock == columns.getLength() ? ScaleLevel::kAll : columnBlock,
       /*isOffset=*/true});
  parts.levels.push_back(total);
}

/// Reduces `validity` to one scale for each row. That is enough, because one
/// NaN turns every sum over its row into NaN.
Value BlockedOperand::buildValidity() {
  const ElementFormula formula(
      found.validity->materialize(builder, location, found.validity->view));
  SmallVector<int64_t> shape = found.codes.getShape();
  const int64_t columns = std::exchange(shape.back(), 1);
  const Type byte = builder.getI8Type(), type = formula.getResult().getType();
  Value largest = createFold(
      builder, location,
      createSplat(builder, location, shape, builder.getZeroAttr(byte)), columns,
      [&](IndexBuilder &at, ValueRange row, ValueRange step, Value exponent) {
        SmallVector<Value> position(row);
        position.back() = step[0];
        return at.make<arith::MaxUIOp>(
            exponent, at.make<arith::BitcastOp>(
                          byte, formula.cloneAt(at.builder, formula.getResult(),
                                                position)));
      });
  return createElementwise(
      builder, location, largest, shape, type,
      [&](OpBuilder &inner, Location, ValueRange x) -> Value {
        return arith::BitcastOp::create(inner, location, type, x[0]);
      });
}

std::optional<ScaledParts> BlockedOperand::build(const AxisOrder &rows,
                                                 const AxisOrder &columns,
                                                 int64_t acrossBlock) {
  MLIRContext *context = builder.getContext();
  const size_t rowDim = found.codes.getShape().size() - 2;
  const TypedAttr fill =
      hasOffset() ? TypedAttr()
                  : getScalarAttr(context, found.element, double(found.zero));
  ScaledParts parts = {{found.element, {}, int32_t(found.zero), found.rounding},
                       found.codes.materialize(builder, location)};
  parts.codes =
      columns.apply(builder, rows.apply(builder, parts.codes, rowDim, fill),
                    rowDim + 1, fill);

  SmallVector<std::pair<ScaleLevel, Value>> levels;
  for (ScaleBlocks &scale : scales)
    if (scale.isAcross && acrossBlock)
      parts.acrossScales.push_back(scale.sample(rows, acrossBlock, columns, 1));
    else
      levels.push_back(
          buildLevel(scale, rows, columns, acrossBlock != 0 || keepsRowsApart));
  // Kernels want the finest scales first; a rounded product has a fixed order.
  auto *finest = llvm::min_element(levels, [](const auto &a, const auto &b) {
    return a.first.getBlockColumns(kMaxExtent) <
           b.first.getBlockColumns(kMaxExtent);
  });
  if (!found.rounding && finest != levels.end())
    std::rotate(levels.begin(), finest, finest + 1);
  if (found.validity)
    levels.emplace_back(ScaleLevel{ElementType::E8M0, 1, ScaleLevel::kAll},
                        rows.apply(builder, buildValidity(), rowDim));
  // A format with an offset must have a scale, so add a global scale of 1.
  if (levels.empty() &&
      ((zeros && !zeros->isAcross) || (offset && !offset->isAcross)))
    levels.emplace_back(
        ScaleLevel{ElementType::F32, ScaleLevel::kAll, ScaleLevel::kAll},
        createSplat(builder, location, {}, builder.getF32FloatAttr(1)));
  if (offset && !zeros && !offset->isAcross) {
    levels.push_back(buildLevel(*offset, rows, columns, keepsRowsApart));
    levels.back().first.isOffset = true;
  }
  for (auto [level, tensor] : levels) {
    parts.format.levels.push_back(level);
    parts.levels.push_back(tensor);
  }
  if (offset && offset->isAcross)
    parts.acrossOffset = offset->sample(rows, acrossBlock, columns, 1);
  if (zeros)
    addZeroPoints(parts, rows, columns, acrossBlock);

  if (parts.format.findFault() ||
      findKernelObstacle(scaleloom::DotKernel::Fma, parts.format, parts.format,
                         ElementType::F32))
    return std::nullopt;
  return parts;
}
