//===- TensorOps.cpp - linalg and tensor ops, an element at a time --------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Values.h"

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

/// Evaluates the body over the whole result, once for each step of a reduction.
static LogicalResult evaluate(linalg::LinalgOp op, State &state) {
  Value result = op->getResult(0);
  OpOperand *init = op.getDpsInitOperand(0);
  AffineMap resultMap = op.getMatchingIndexingMap(init);
  Shape shape = state.getShape(result);
  Shape steps = op.getStaticLoopRanges();
  llvm::replace(steps, ShapedType::kDynamic, state.getExtent());
  for (size_t dim = 0; dim < shape.size(); ++dim)
    steps[resultMap.getDimPosition(dim)] = 1;

  Codes codes = state.get(init->get());
  bool isOk = true;
  forEachIndex(steps, [&](ArrayRef<int64_t> step) {
    if (!isOk)
      return;
    // Gives a block argument or an index its value at every point.
    auto bind = [&](Value value,
                    function_ref<uint64_t(ArrayRef<int64_t>)> read) {
      Shape loops(step);
      state.set(value, generate(shape, [&](ArrayRef<int64_t> index) {
                  for (auto [dim, position] : llvm::enumerate(index))
                    loops[resultMap.getDimPosition(dim)] = position;
                  return read(loops);
                }));
    };
    for (OpOperand *input : op.getDpsInputOperands()) {
      Codes source = state.get(input->get());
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
      bind(index,
           [&](ArrayRef<int64_t> loops) { return loops[index.getDim()]; });
    state.set(op.getMatchingBlockArgument(init), codes);

    FailureOr<Codes> next =
        evaluateBody(*op.getBlock(), std::ssize(codes), state);
    isOk = succeeded(next);
    if (isOk)
      codes = std::move(*next);
  });
  state.set(result, std::move(codes));
  return success(isOk);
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
      .Case<linalg::LinalgOp, tensor::PadOp>(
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
