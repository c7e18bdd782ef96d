//===- ReduceWindow.cpp - Pooling, and scans such as cumsum ---------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Combiner.h"
#include "Scan.h"
#include "SlidingWindow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::sl;

using Index = SmallVector<Value>;

/// The dimension along which each window runs from one end to its own element.
static std::optional<size_t> findScanDimension(const Window &window,
                                               ArrayRef<int64_t> shape) {
  const auto dims =
      llvm::filter_to_vector(llvm::seq(shape.size()), [&](size_t dim) {
        return !isTrivialWindow(window, dim);
      });
  if (dims.size() != 1)
    return std::nullopt;
  const size_t dim = dims.front();
  const auto [less, more] = std::minmax(window.low[dim], window.high[dim]);
  if (window.sizes[dim] != shape[dim] || less != 0 || more != shape[dim] - 1 ||
      window.strides[dim] != 1 || window.dilations[dim] != 1 ||
      window.interior[dim] != 0)
    return std::nullopt;
  return dim;
}

static FailureOr<Value> reduceEachWindow(SourceOp &source, Combiner &combine,
                                         const Window &window, Value start) {
  FailureOr<Value> input =
      padTensor(source, source.operands[0], window.low, window.high,
                window.interior, source.operands[1]);
  if (failed(input) ||
      failed(source.expectResult(window.getCounts(getShape(input->getType())),
                                 source.getType())))
    return failure();
  return createFold(
      source.builder, source.getLoc(),
      createBroadcast(source.builder, source.getLoc(), start, source.getShape(),
                      {}),
      window.sizes,
      [&](IndexBuilder &at, ValueRange position, ValueRange step,
          Value partial) {
        Index from;
        for (size_t dim = 0; dim < position.size(); ++dim)
          from.push_back(at.add(at.multiply(position[dim], window.strides[dim]),
                                at.multiply(step[dim], window.dilations[dim])));
        return combine(at.builder, partial, at.extract(*input, from))[0];
      });
}

/// With several inputs, each one's windows are laid out along a new last
/// dimension, and reduced there.
static LogicalResult reduceWindowsTogether(SourceOp &source, Combiner &combine,
                                           const Window &window) {
  const size_t count = source.resultTypes.size();
  auto error = [&] { return source.error(); };
  if (failed(checkShape(error, window.sizes)))
    return failure();
  SmallVector<int64_t> shape(source.getShape());
  shape.push_back(llvm::product_of(window.sizes));
  if (failed(checkShape(error, shape)))
    return failure();
  SmallVector<Value> windows;
  for (size_t index = 0; index < count; ++index) {
    FailureOr<Value> input =
        padTensor(source, source.operands[index], window.low, window.high,
                  window.interior, source.operands[count + index]);
    if (failed(input) ||
        failed(source.expectResult(window.getCounts(getShape(input->getType())),
                                   source.getType())))
      return failure();
    windows.push_back(createGenerated(
        source.builder, source.getLoc(),
        RankedTensorType::get(shape, getElementTypeOrSelf(*input)),
        [&](IndexBuilder &at, ValueRange position) {
          Index from(position.drop_back());
          Value number = position.back();
          for (size_t dim : llvm::reverse(llvm::seq(from.size()))) {
            Value step = at.remainder(number, window.sizes[dim]);
            number = at.divide(number, window.sizes[dim]);
            step = at.multiply(step, window.dilations[dim]);
            from[dim] =
                at.add(at.multiply(from[dim], window.strides[dim]), step);
          }
          return at.extract(*input, from);
        }));
  }
  source.results =
      reduceInTree(source, combine, windows, std::ssize(shape) - 1);
  return combine.getStatus();
}

LogicalResult sl::translateReduceWindow(SourceOp &source) {
  if (isDynamicWindow(source.op))
    return translateDynamicWindow(source);
  const size_t count = std::max<size_t>(source.resultTypes.size(), 1);
  FailureOr<Window> window;
  FailureOr<SmallVector<int64_t>> sizes;
  if (failed(checkReductionInputs(source, count)) ||
      failed(sizes = source.getIntegers("window_dimensions",
                                        source.getOperandShape(0).size())) ||
      failed(window = Window::read(source, *sizes, "base_dilations",
                                   "window_dilations")))
    return failure();
  ArrayRef<int64_t> shape = source.getOperandShape(0);
  for (auto [dim, size] : llvm::enumerate(shape))
    if (ShapedType::isDynamic(size) && !isTrivialWindow(*window, dim))
      return source.refuseAlongDynamic();

  Combiner combine(source);
  if (count > 1)
    return reduceWindowsTogether(source, combine, *window);
  Value start = combine.toPartial(source.operands[1]);
  const std::optional<size_t> dim = findScanDimension(*window, shape);
  FailureOr<Value> result;
  if (dim && canScan(combine, start)) {
    if (succeeded(source.expectResult(shape, source.getType())))
      result = createScan(source, combine, start, *dim,
                          /*isReversed=*/window->low[*dim] == 0);
  } else {
    result = reduceEachWindow(source, combine, *window, start);
  }
  return failed(result) ? failure()
                        : source.replaceWith(combine.toResult(*result),
                                             combine.getStatus());
}
