//===- DotRewrites.cpp - One dot as a sum of others -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "DotRewrites.h"
#include "scaleloom/Dialect/SL/Utils/Codes.h"
#include "scaleloom/Dialect/SL/Utils/HostIR.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::sl;

static SmallVector<int64_t> getAllDims(size_t rank) {
  return llvm::to_vector(llvm::seq(int64_t(rank)));
}

/// A dot with no epilogue, and with the pins of `source`.
static DotOp createSums(OpBuilder &builder, DotOp source, Value lhs,
                        Value rhs) {
  SmallVector<int64_t> shape(getShape(lhs.getType()));
  shape.back() = getShape(rhs.getType()).end()[-2];
  auto dot = DotOp::create(builder, source.getLoc(),
                           RankedTensorType::get(shape, source.getAcc()), lhs,
                           rhs, source.getAcc());
  dot.inheritPins(source);
  return dot;
}

/// Replaces `dot` by its epilogue on `sums`.
static void replaceSums(OpBuilder &builder, DotOp dot, Value sums) {
  const ArrayRef<int64_t> shape = dot.getType().getShape();
  if (!dot.getEpilogue().empty()) {
    SmallVector<Value> inputs = {sums};
    for (Value extra : dot.getExtras())
      inputs.push_back(createBroadcast(builder, dot.getLoc(), extra, shape,
                                       getAllDims(shape.size())));
    sums = createElementwise(
        builder, dot.getLoc(), inputs, shape, dot.getType().getElementType(),
        [&](OpBuilder &inner, Location, ValueRange x) {
          return cloneBody(inner, dot.getEpilogue().front(), x);
        });
  }
  dot.replaceAllUsesWith(sums);
  dot.erase();
}

static Value addSums(OpBuilder &builder, Value a, Value b) {
  return createElementwise(
      builder, a.getLoc(), {a, b}, getShape(a.getType()), builder.getF32Type(),
      [](OpBuilder &inner, Location location, ValueRange x) -> Value {
        return arith::AddFOp::create(inner, location, x[0], x[1]);
      });
}

/// `x` times all of `scales`, in f32. They have one shape.
static Value applyScales(OpBuilder &builder, Value x, ValueRange scales) {
  if (scales.empty())
    return x;
  SmallVector<Value> inputs = {x};
  llvm::append_range(inputs, scales);
  const Type f32 = builder.getF32Type();
  Value product = createElementwise(
      builder, x.getLoc(), inputs, getShape(x.getType()), f32,
      [&](OpBuilder &inner, Location location, ValueRange factors) {
        Value total = createFloatCast(inner, location, factors[0], f32);
        for (Value factor : factors.drop_front())
          total = arith::MulFOp::create(
              inner, location, total,
              createFloatCast(inner, location, factor, f32));
        return total;
      });
  product.getDefiningOp()->setDiscardableAttr(CodeTracer::kAppliesScalesAttr,
                                              builder.getUnitAttr());
  return product;
}

/// What `offset`, `[batch.., blocks, K]`, adds to the sums of each row of `x`,
/// `[batch.., blocks, rows, K]`.
static Value sumOffsets(OpBuilder &builder, Value x, Value offset) {
  const Location location = offset.getLoc();
  const ArrayRef<int64_t> shape = getShape(x.getType());
  const ElementFormula formula(x);
  const Type f32 = builder.getF32Type();
  return createFold(
      builder, location,
      createSplat(builder, location, shape.drop_back(),
                  builder.getZeroAttr(f32)),
      shape.back(),
      [&](IndexBuilder &at, ValueRange row, ValueRange step, Value sum) {
        SmallVector<Value> position(row), block(row.drop_back());
        position.push_back(step[0]);
        block.push_back(step[0]);
        Value element = createFloatCast(
            at.builder, location,
            formula.cloneAt(at.builder, formula.getResult(), position), f32);
        Value addend = createFloatCast(at.builder, location,
                                       at.extract(offset, block), f32);
        return at.make<arith::AddFOp>(sum,
                                      at.make<arith::MulFOp>(element, addend));
      });
}

/// Splits the rows of codes and of their levels into `count` blocks.
static void groupRows(OpBuilder &builder, ScaledParts &parts, int64_t count) {
  auto split = [&](Value &part) {
    SmallVector<int64_t> shape(getShape(part.getType()));
    if (shape.empty())
      return;
    shape.end()[-2] /= count;
    shape.insert(shape.end() - 2, count);
    part = createReshape(builder, part.getLoc(), part, shape);
  };
  split(parts.codes);
  llvm::for_each(parts.levels, split);
}

bool sl::moveScalesAcross(OpBuilder &outer, OpOperand &weight,
                          ScaledParts parts, const AxisOrder &rows,
                          int64_t block) {
  auto dot = cast<DotOp>(weight.getOwner());
  const Location location = dot.getLoc();
  const bool isLeft = weight.getOperandNumber() == 0;
  OpOperand &other = *dot.getFactors()[isLeft];
  Value x = other.get();
  ExtentBuilder builder(outer, dot.getLhs());
  const ArrayRef<int64_t> matrix = getShape(parts.codes.getType()),
                          own = getShape(x.getType());
  const size_t numBatch = matrix.size() - 2;
  const int64_t count = rows.getLength() / block;

  if (count == 1 && rows.isIdentity() && !parts.acrossOffset &&
      own.size() >= matrix.size()) {
    SmallVector<int64_t> targets = getAllDims(own.size());
    targets.erase(targets.begin(), targets.end() - matrix.size());
    other.set(applyScales(
        builder, x, llvm::map_to_vector(parts.acrossScales, [&](Value scale) {
          return createBroadcast(builder, location, scale, own, targets);
        })));
    weight.set(parts.assemble(builder));
    return true;
  }

  // A weight of rank 2 multiplies every matrix of the batch, so the batch is
  // flattened into rows.
  SmallVector<int64_t> flat(own);
  if (own.size() > matrix.size()) {
    if (ShapedType::isDynamicShape(own))
      return false;
    flat = {llvm::product_of(own.drop_back()), own.back()};
  }
  SmallVector<int64_t> shape(matrix.take_front(numBatch));
  shape.append({count, flat.end()[-2], flat.back()});
  if (!isSupportedTensor(RankedTensorType::get(shape, dot.getAcc())))
    return false;
  SmallVector<int64_t> targets = getAllDims(flat.size() - 2),
                       scaleTargets = getAllDims(numBatch + 1);
  targets.append({int64_t(numBatch) + 1, int64_t(numBatch) + 2});
  scaleTargets.push_back(int64_t(numBatch) + 2);
  x = createBroadcast(builder, location,
                      createReshape(builder, location, x, flat), shape,
                      targets);
  Value scaled = applyScales(
      builder, x, llvm::map_to_vector(parts.acrossScales, [&](Value scale) {
        return createBroadcast(builder, location, scale, shape, scaleTargets);
      }));
  groupRows(builder, parts, count);
  Value codes = parts.assemble(builder);

  // The sums are `[batch.., blocks, rows of x, block]`, or for a left weight
  // have the last two swapped.
  Value sums = isLeft ? createSums(builder, dot, codes, scaled)
                      : createSums(builder, dot, scaled, codes);
  if (parts.acrossOffset) {
    targets = getAllDims(numBatch + 2);
    targets.back() += isLeft;
    sums = addSums(builder, sums,
                   createBroadcast(builder, location,
                                   sumOffsets(builder, x, parts.acrossOffset),
                                   getShape(sums.getType()), targets));
  }
  if (!isLeft) {
    SmallVector<int64_t> order = getAllDims(numBatch + 3);
    std::swap(order[numBatch], order[numBatch + 1]);
    sums = createTranspose(builder, location, sums, order);
  }
  shape.assign(dot.getType().getShape());
  const size_t dim = shape.size() - 1 - isLeft;
  shape[dim] = rows.getLength();
  replaceSums(
      builder, dot,
      rows.undo(builder, createReshape(builder, location, sums, shape), dim));
  return true;
}

/// The dimension of `view` that each one of its source becomes, if it is a
/// transpose.
static std::optional<SmallVector<int64_t>>
findTranspose(const TensorView &view) {
  const ArrayRef<int64_t> from = getShape(view.source.getType());
  const SmallVector<int64_t> shape = view.getShape(),
                             strides = computeSuffixProduct(from);
  SmallVector<int64_t> targets(from.size());
  for (auto [target, runs] : llvm::enumerate(view.view.getDimensions())) {
    bool isFound = runs.empty();
    for (size_t dim = 0; dim < from.size() && runs.size() == 1; ++dim)
      if (runs[0] == scaleloom::View::Run{from[dim], strides[dim]}) {
        targets[dim] = int64_t(target);
        isFound = true;
      }
    if (!isFound)
      return std::nullopt;
  }
  return targets;
}

/// Later passes take no `tensor` slice or concatenation with a dynamic shape,
/// so this and `joinSums` build a loop for those.
static Value sliceColumns(OpBuilder &builder, Value tensor, int64_t start,
                          int64_t size) {
  SmallVector<int64_t> shape(getShape(tensor.getType())), starts(shape.size());
  shape.back() = size;
  starts.back() = start;
  if (ShapedType::isStaticShape(shape))
    return createSlice(builder, tensor.getLoc(), tensor, starts, shape);
  return createGenerated(builder, tensor.getLoc(),
                         cast<RankedTensorType>(tensor.getType()).clone(shape),
                         [&](IndexBuilder &at, ValueRange position) {
                           SmallVector<Value> from(position);
                           from.back() = at.add(from.back(), start);
                           return at.extract(tensor, from);
                         });
}

static Value joinSums(OpBuilder &builder, ValueRange parts,
                      RankedTensorType type, int64_t dim) {
  const Location location = parts.front().getLoc();
  if (type.hasStaticShape())
    return tensor::ConcatOp::create(builder, location, dim, parts);
  return createGenerated(
      builder, location, type, [&](IndexBuilder &at, ValueRange position) {
        SmallVector<Value> from(position);
        Value sum;
        int64_t start = 0;
        for (Value part : parts) {
          const int64_t size = getShape(part.getType())[dim];
          Value offset = at.add(position[dim], -start);
          from[dim] = at.make<arith::MinUIOp>(offset, at.get(size - 1));
          Value next = at.extract(part, from);
          sum = sum ? at.make<arith::SelectOp>(at.isBelow(offset, size), next,
                                               sum)
                    : next;
          start += size;
        }
        return sum;
      });
}

SmallVector<DotOp> sl::splitAtJoin(OpOperand &operand) {
  auto dot = cast<DotOp>(operand.getOwner());
  const bool isLeft = operand.getOperandNumber() == 0;
  Value other = dot.getFactors()[isLeft]->get();
  const TensorView view = TensorView::trace(operand.get());
  auto join = view.source.getDefiningOp<tensor::ConcatOp>();
  if (!join || !ElementFormula::canInline(join))
    return {};
  std::optional<SmallVector<int64_t>> targets = findTranspose(view);
  SmallVector<int64_t> shape = view.getShape();
  const int64_t columnDim = std::ssize(shape) - 1,
                dim = targets ? (*targets)[join.getDim()] : -1;
  if (dim < columnDim - 1 || join.getInputs().size() < 2 ||
      (dim == columnDim && isa<ScaledType>(other.getType())))
    return {};

  ExtentBuilder builder(OpBuilder(dot), dot.getLhs());
  const Location location = dot.getLoc();
  int64_t start = 0;
  SmallVector<DotOp> dots;
  for (Value input : join.getInputs()) {
    shape[dim] = getShape(input.getType())[join.getDim()];
    Value piece = createBroadcast(builder, location, input, shape, *targets),
          partner = other;
    if (dim == columnDim) {
      partner = sliceColumns(builder, other, start, shape[dim]);
      start += shape[dim];
    }
    dots.push_back(isLeft ? createSums(builder, dot, piece, partner)
                          : createSums(builder, dot, partner, piece));
  }
  auto sums =
      llvm::map_to_vector(dots, [](DotOp part) -> Value { return part; });
  Value total = sums.front();
  if (dim == columnDim)
    for (Value part : llvm::drop_begin(sums))
      total = addSums(builder, total, part);
  else
    total = joinSums(builder, sums, dot.getType().clone(dot.getAcc()),
                     dot.getType().getRank() - 1 - isLeft);
  replaceSums(builder, dot, total);
  return dots;
}
