//===- TensorOps.cpp - linalg and tensor ops, an element at a time --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Values.h"
#include "scaleloom/Dialect/SL/Utils/Reductions.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::interpreter;

/// One code for each index of `shape`.
static Codes generate(ArrayRef<int64_t> shape,
                      function_ref<uint64_t(ArrayRef<int64_t>)> getCode) {
  Codes codes;
  codes.reserve(llvm::product_of(shape));
  forEachIndex(
      shape, [&](ArrayRef<int64_t> index) { codes.push_back(getCode(index)); });
  return codes;
}

/// Gives the inputs' block arguments, and each `linalg.index`, a value for
/// every element of the result at each of `steps`. A step is an index of all
/// the loops, with 0 for the parallel ones.
static void bindInputs(linalg::LinalgOp op, ArrayRef<Shape> steps,
                       State &state) {
  AffineMap resultMap = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  const Shape shape = state.getShape(op->getResult(0));
  auto bind = [&](Value value, function_ref<uint64_t(ArrayRef<int64_t>)> read) {
    Codes codes;
    codes.reserve(steps.size() * llvm::product_of(shape));
    for (Shape loops : steps)
      forEachIndex(shape, [&](ArrayRef<int64_t> index) {
        for (auto [dim, position] : llvm::enumerate(index))
          loops[resultMap.getDimPosition(dim)] = position;
        codes.push_back(read(loops));
      });
    state.set(value, std::move(codes));
  };
  for (OpOperand *input : op.getDpsInputOperands()) {
    const Codes &source = state.get(input->get());
    Shape sizes = op.isScalar(input) ? Shape() : state.getShape(input->get());
    AffineMap map = op.getMatchingIndexingMap(input);
    Shape index(sizes.size());
    bind(op.getMatchingBlockArgument(input), [&](ArrayRef<int64_t> loops) {
      for (auto [position, expr] : llvm::zip_equal(index, map.getResults())) {
        auto dim = dyn_cast<AffineDimExpr>(expr);
        position = dim ? loops[dim.getPosition()] : 0;
      }
      return source[flatten(index, sizes)];
    });
  }
  for (auto index : op.getBlock()->getOps<linalg::IndexOp>())
    bind(index, [&](ArrayRef<int64_t> loops) { return loops[index.getDim()]; });
}

/// Calls `visit` with the steps of `op`'s reduction in order, `count` at a
/// time.
static LogicalResult
forEachStep(linalg::LinalgOp op, const State &state, size_t count,
            function_ref<LogicalResult(ArrayRef<Shape>)> visit) {
  Shape sizes(op.getNumLoops());
  for (auto [loop, size] : llvm::enumerate(sizes)) {
    Value operand;
    unsigned dim = 0;
    (void)op.mapIterationSpaceDimToOperandDim(loop, operand, dim);
    size = state.getShape(operand)[dim];
  }
  AffineMap resultMap = op.getMatchingIndexingMap(op.getDpsInitOperand(0));
  for (unsigned dim = 0; dim < resultMap.getNumResults(); ++dim)
    sizes[resultMap.getDimPosition(dim)] = 1;

  std::vector<Shape> steps;
  int64_t left = llvm::product_of(sizes);
  bool isOk = true;
  forEachIndex(sizes, [&](ArrayRef<int64_t> step) {
    steps.emplace_back(step);
    if (--left > 0 && steps.size() < count)
      return;
    isOk = isOk && succeeded(visit(steps));
    steps.clear();
  });
  return success(isOk);
}

/// A sum is formed in f64 and rounded once, so that it is a fair reference for
/// kernels that add in any order.
static LogicalResult evaluateSum(linalg::LinalgOp op, State &state) {
  constexpr size_t pointsAtOnce = 4096;
  Value result = op->getResult(0);
  const ElementType type = getElementType(result.getType());
  std::vector<double> sums;
  for (uint64_t code : state.get(op.getDpsInits()[0]))
    sums.push_back(decode(type, code));
  auto addTerms = [&](ArrayRef<Shape> steps) -> LogicalResult {
    bindInputs(op, steps, state);
    // From a sum of -0, the body yields each term itself.
    state.set(op.getRegionOutputArgs()[0], {encode(type, -0.0)});
    FailureOr<Codes> terms = evaluateBody(
        *op.getBlock(), int64_t(steps.size() * sums.size()), state);
    if (failed(terms))
      return failure();
    for (auto [point, term] : llvm::enumerate(*terms))
      sums[point % sums.size()] += decode(type, term);
    return success();
  };
  if (failed(
          forEachStep(op, state, pointsAtOnce / (sums.size() + 1), addTerms)))
    return failure();
  Codes codes;
  for (double sum : sums)
    codes.push_back(encode(type, sum));
  state.set(result, std::move(codes));
  return success();
}

/// Evaluates the body over the whole result, once for each step of a reduction.
static LogicalResult evaluate(linalg::LinalgOp op, State &state) {
  if (isFloatSum(op))
    return evaluateSum(op, state);
  Codes codes = state.get(op.getDpsInits()[0]);
  auto takeStep = [&](ArrayRef<Shape> step) -> LogicalResult {
    bindInputs(op, step, state);
    state.set(op.getRegionOutputArgs()[0], codes);
    FailureOr<Codes> next =
        evaluateBody(*op.getBlock(), std::ssize(codes), state);
    if (succeeded(next))
      codes = std::move(*next);
    return next;
  };
  LogicalResult status = forEachStep(op, state, 1, takeStep);
  state.set(op->getResult(0), std::move(codes));
  return status;
}

static LogicalResult evaluate(ScatterOp op, State &state) {
  Codes codes = state.get(op.getInput());
  const Codes rows = state.get(op.getRows()),
              updates = state.get(op.getUpdates());
  const Shape shape = state.getShape(op);
  const int64_t width = shape.back();
  Block &body = op.getCombiner().front();
  for (auto [number, row] : llvm::enumerate(rows)) {
    if (row >= uint64_t(llvm::product_of(ArrayRef(shape).drop_back())))
      continue;
    const auto old = codes.begin() + int64_t(row) * width;
    const auto update = updates.begin() + int64_t(number) * width;
    state.set(body.getArgument(0), Codes(old, old + width));
    state.set(body.getArgument(1), Codes(update, update + width));
    FailureOr<Codes> next = evaluateBody(body, width, state);
    if (failed(next))
      return failure();
    llvm::copy(*next, old);
  }
  state.set(op, std::move(codes));
  return success();
}

static Codes evaluate(tensor::ExtractSliceOp op, const State &state) {
  const Codes &source = state.get(op.getSource());
  return generate(op.getStaticSizes(), [&](ArrayRef<int64_t> index) {
    Shape from(index);
    for (auto [position, offset, stride] :
         llvm::zip_equal(from, op.getStaticOffsets(), op.getStaticStrides()))
      position = offset + position * stride;
    return source[flatten(from, op.getSourceType().getShape())];
  });
}

static Codes evaluate(tensor::ConcatOp op, const State &state) {
  return generate(op.getType().getShape(), [&](ArrayRef<int64_t> index) {
    Shape from(index);
    auto input = op.getInputs().begin();
    for (; from[op.getDim()] >= getShape((*input).getType())[op.getDim()];
         ++input)
      from[op.getDim()] -= getShape((*input).getType())[op.getDim()];
    return state.get(*input)[flatten(from, getShape((*input).getType()))];
  });
}

static LogicalResult evaluate(tensor::PadOp op, State &state) {
  Value padding = op.getConstantPaddingValue();
  if (op->isAncestor(padding.getParentBlock()->getParentOp()) &&
      failed(evaluateScalarOp(padding.getDefiningOp(), state)))
    return failure();
  const Codes &source = state.get(op.getSource());
  ArrayRef<int64_t> sizes = op.getSourceType().getShape();
  state.set(op, generate(op.getType().getShape(), [&](ArrayRef<int64_t> index) {
              Shape from(index);
              for (auto [position, low, size] :
                   llvm::zip_equal(from, op.getStaticLow(), sizes)) {
                position -= low;
                if (position < 0 || position >= size)
                  return state.get(padding).front();
              }
              return source[flatten(from, sizes)];
            }));
  return success();
}

LogicalResult interpreter::evaluateTensorOp(Operation *op, State &state) {
  auto set = [&](Codes codes) {
    state.set(op->getResult(0), std::move(codes));
    return success();
  };
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case<linalg::LinalgOp, ScatterOp, tensor::PadOp>(
          [&](auto typed) { return evaluate(typed, state); })
      .Case<tensor::ExtractSliceOp, tensor::ConcatOp>(
          [&](auto typed) { return set(evaluate(typed, state)); })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          [&](auto reshape) { return set(state.get(reshape.getSrc())); })
      .Case([&](tensor::EmptyOp empty) {
        return set(Codes(llvm::product_of(state.getShape(empty))));
      })
      .Case([&](tensor::DimOp dim) {
        Shape shape = state.getShape(dim.getSource());
        return set({uint64_t(shape[state.get(dim.getIndex()).front()])});
      })
      .Default([](Operation *other) {
        return other->emitOpError("is not supported");
      });
}
