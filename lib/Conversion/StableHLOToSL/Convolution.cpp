//===- Convolution.cpp - StableHLO's convolution --------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Products.h"
#include "SlidingWindow.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::sl;

using Dims = SmallVector<int64_t>;

/// From a list such as `[b, 0, 1, f]` at the start of `text`: where `outer`,
/// each spatial dimension and `inner` are. Empty if it is malformed.
static Dims readOrder(StringRef &text, size_t rank, StringRef outer,
                      StringRef inner) {
  StringRef list;
  std::tie(list, text) = text.split('[').second.split(']');
  auto labels = llvm::map_to_vector(
      llvm::split(list, ','), [](StringRef label) { return label.trim(); });
  Dims order;
  for (size_t dim = 0; dim < rank; ++dim)
    order.push_back(llvm::find(labels, dim == 0 ? outer.str()
                                       : dim + 1 == rank
                                           ? inner.str()
                                           : std::to_string(dim - 1)) -
                    labels.begin());
  return labels.size() == rank && isPermutationVector(order) ? order : Dims();
}

namespace {
/// A convolution that `sl.conv` does not take, as one loop. Each order lists
/// the batch or the outputs, the spatial dimensions, and then the channels.
struct ConvolutionLoop {
  LogicalResult check() const {
    Dims padded(ArrayRef<int64_t>(input).drop_front().drop_back());
    for (auto [size, low, high, interior] :
         llvm::zip_equal(padded, window.low, window.high, window.interior))
      size += (size - 1) * interior + low + high;
    Dims shape = window.getCounts(padded);
    // Only the result's type tells how much a dynamic_conv pads at the end.
    if (hasPaddingOperand())
      for (auto [index, size] : llvm::enumerate(shape))
        size = source.getShape()[resultOrder[index + 1]];
    if (hasPaddingOperand() &&
        (source.getOperandShape(2) != ArrayRef<int64_t>{std::ssize(shape), 2} ||
         isFloat(source.getOperandType(2))))
      return source.error() << "needs two integers for each spatial dimension";
    shape.insert(shape.begin(), input[0] / batchGroups);
    shape.push_back(kernel[0]);
    return source.expectResult(
        applyPermutation(shape, invertPermutationVector(resultOrder)),
        source.getType());
  }

  bool hasPaddingOperand() const { return source.operands.size() == 3; }
  Value getLowPadding(IndexBuilder &at, size_t index) const {
    if (!hasPaddingOperand())
      return at.get(window.low[index]);
    Value amount =
        at.extract(source.operands[2], {at.get(int64_t(index)), at.get(0)});
    return at.make<arith::IndexCastOp>(
        at.builder.getIndexType(),
        convertScalar(at.builder, at.location, amount, source.getOperandType(2),
                      ElementType::I64));
  }

  /// The two factors at `step`, which indexes the kernel after its outputs.
  std::pair<Value, Value> read(IndexBuilder &at, ValueRange position,
                               ValueRange step) const {
    SmallVector<Value> from(input.size()), tap(input.size());
    Value output = position[resultOrder.back()];
    auto getGroupStart = [&](int64_t count, int64_t size) {
      return at.multiply(at.divide(output, kernel[0] / count), size / count);
    };
    from[inputOrder[0]] =
        at.add(getGroupStart(batchGroups, input[0]), position[resultOrder[0]]);
    from[inputOrder.back()] =
        at.add(getGroupStart(groups, input.back()), step.back());
    tap[kernelOrder[0]] = output;
    tap[kernelOrder.back()] = step.back();
    Value isInside = at.make<arith::ConstantIntOp>(1, 1);
    for (auto [index, size] : llvm::enumerate(window.sizes)) {
      const int64_t spacing = window.interior[index] + 1,
                    last = (input[index + 1] - 1) * spacing;
      Value offset =
          at.multiply(position[resultOrder[index + 1]], window.strides[index]);
      offset =
          at.add(offset, at.multiply(step[index], window.dilations[index]));
      offset = at.make<arith::SubIOp>(offset, getLowPadding(at, index));
      isInside = at.make<arith::AndIOp>(isInside, at.isBelow(offset, last + 1));
      isInside = at.make<arith::AndIOp>(
          isInside, at.isBelow(at.remainder(offset, spacing), 1));
      from[inputOrder[index + 1]] =
          at.divide(clampIndex(at, offset, at.get(last)), spacing);
      tap[kernelOrder[index + 1]] =
          reversal[index]
              ? at.make<arith::SubIOp>(at.get(size - 1), step[index])
              : step[index];
    }
    Value zero = at.make<arith::ConstantOp>(
        getScalarAttr(at.builder.getContext(), source.getOperandType(0), 0));
    return {at.make<arith::SelectOp>(
                isInside, at.extract(source.operands[0], from), zero),
            at.extract(source.operands[1], tap)};
  }

  LogicalResult translate() const {
    if (failed(check()))
      return failure();
    const FailureOr<ProductSum> sum = ProductSum::create(
        source, source.getOperandType(0), source.getOperandType(1));
    if (failed(sum))
      return failure();
    return source.replaceWith(sum->toResult(
        createFold(source.builder, source.getLoc(), sum->createStart(),
                   ArrayRef(kernel).drop_front(),
                   [&](IndexBuilder &at, ValueRange position, ValueRange step,
                       Value sofar) {
                     const auto [a, b] = read(at, position, step);
                     return sum->addProduct(at.builder, sofar, a, b);
                   })));
  }

  SourceOp &source;
  const Window &window;
  ArrayRef<int64_t> inputOrder, kernelOrder, resultOrder;
  /// The operands' shapes, in those orders.
  ArrayRef<int64_t> input, kernel;
  ArrayRef<int64_t> reversal;
  int64_t groups, batchGroups;
};
} // namespace

static bool hasConvolutionKernel(ElementType type) {
  return type == ElementType::F32 || type == ElementType::F16 ||
         type == ElementType::BF16;
}

LogicalResult sl::translateConvolution(SourceOp &source) {
  const bool isDynamic = source.name == "dynamic_conv";
  if (failed(source.expectCounts(2 + isDynamic)) ||
      failed(source.expectStatic()))
    return failure();
  const size_t rank = source.getShape().size();
  const std::string numbers = source.getText("dimension_numbers");
  StringRef text = numbers;
  Dims inputOrder = readOrder(text, rank, "b", "f"),
       kernelOrder = readOrder(text, rank, "o", "i"),
       resultOrder = readOrder(text, rank, "b", "f");
  if (rank < 2 || !source.resultTypes[0].hasStaticShape() ||
      inputOrder.size() != source.getOperandShape(0).size() ||
      kernelOrder.size() != source.getOperandShape(1).size() ||
      inputOrder.empty() || kernelOrder.empty() || resultOrder.empty())
    return source.error() << "needs a static result, and dimension numbers "
                             "that name each dimension once";

  Dims input = applyPermutation(source.getOperandShape(0), inputOrder),
       kernel = applyPermutation(source.getOperandShape(1), kernelOrder);
  FailureOr<Window> window;
  FailureOr<Dims> groups, batchGroups, reversal = Dims(rank - 2);
  if (failed(window = Window::read(source, ArrayRef(kernel).slice(1, rank - 2),
                                   "lhs_dilation", "rhs_dilation")) ||
      failed(groups = source.getIntegers("feature_group_count", 1)) ||
      failed(batchGroups = source.getIntegers("batch_group_count", 1)) ||
      (getSourceAttr(source.op, "window_reversal") &&
       failed(reversal = source.getIntegers("window_reversal", rank - 2))))
    return failure();
  if (batchGroups->front() < 1 || input[0] % batchGroups->front() != 0 ||
      kernel[0] % batchGroups->front() != 0)
    return source.error()
           << "needs its batch groups to divide its batch and its outputs";
  if (kernel.back() * groups->front() != input.back() ||
      kernel[0] % groups->front() != 0)
    return source.error()
           << "needs its groups to divide its channels and its outputs";
  if (isDynamic || rank < 3 || rank > 5 || batchGroups->front() != 1 ||
      !llvm::all_of(std::array{source.getOperandType(0),
                               source.getOperandType(1), source.getType()},
                    hasConvolutionKernel))
    return ConvolutionLoop{
        source, *window, inputOrder, kernelOrder,     resultOrder,
        input,  kernel,  *reversal,  groups->front(), batchGroups->front()}
        .translate();

  OpBuilder &builder = source.builder;
  Location location = source.getLoc();
  Dims low(rank), high(rank), interior(rank), reversed;
  for (size_t index = 0; index + 2 < rank; ++index) {
    int64_t dim = inputOrder[index + 1];
    std::tie(low[dim], high[dim], interior[dim]) = std::tie(
        window->low[index], window->high[index], window->interior[index]);
    if ((*reversal)[index])
      reversed.push_back(kernelOrder[index + 1]);
  }
  FailureOr<Value> padded =
      padTensor(source, source.operands[0], low, high, interior,
                createSplat(builder, location, {},
                            builder.getZeroAttr(
                                getElementTypeOrSelf(source.operands[0]))));
  if (failed(padded))
    return failure();
  Dims shape = window->getCounts(
      ArrayRef(applyPermutation(getShape(padded->getType()), inputOrder))
          .slice(1, rank - 2));
  shape.insert(shape.begin(), input[0]);
  shape.push_back(kernel[0]);
  if (failed(source.expectResult(
          applyPermutation(shape, invertPermutationVector(resultOrder)),
          source.getType())))
    return failure();

  // K follows the kernel's own order of dimensions, so that its blocks of
  // scales stay whole.
  const bool isChannelsFirst = kernelOrder.back() < kernelOrder[1];
  for (Dims *dims : {&inputOrder, &kernelOrder, &resultOrder, &shape})
    if (isChannelsFirst)
      std::rotate(dims->begin() + 1, dims->end() - 1, dims->end());
  Value matrix = createReshape(
      builder, location,
      createTranspose(builder, location,
                      createReverse(source, source.operands[1], reversed),
                      kernelOrder),
      {kernel[0], llvm::product_of(kernel) / kernel[0]});
  const Dims none(rank - 2);
  Value sums = ConvOp::create(
      builder, location, RankedTensorType::get(shape, builder.getF32Type()),
      createTranspose(builder, location, *padded, inputOrder), matrix,
      window->sizes, window->strides, window->dilations, none, none,
      groups->front(), isChannelsFirst);
  return source.replaceWith(
      convertTensor(builder, location,
                    createTranspose(builder, location, sums,
                                    invertPermutationVector(resultOrder)),
                    ElementType::F32, source.getType()));
}
