//===- Convolution.cpp - Windows, and convolution -------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SourceOp.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::sl;

using Dims = SmallVector<int64_t>;

FailureOr<Window> Window::read(SourceOp &source, ArrayRef<int64_t> sizes,
                               StringRef inputDilation,
                               StringRef windowDilation) {
  const size_t rank = sizes.size();
  Window window = {Dims(sizes), Dims(rank, 1), Dims(rank, 1),
                   Dims(rank),  Dims(rank),    Dims(rank, 1)};
  for (auto [name, values] :
       {std::pair(StringRef("window_strides"), &window.strides),
        std::pair(windowDilation, &window.dilations),
        std::pair(inputDilation, &window.interior),
        std::pair(StringRef(), &window.sizes)}) {
    FailureOr<Dims> given = !name.empty() && getSourceAttr(source.op, name)
                                ? source.getIntegers(name, rank)
                                : *values;
    if (failed(given))
      return failure();
    if (llvm::any_of(*given, [](int64_t value) { return value < 1; }))
      return source.error()
             << "needs positive window sizes, strides and dilations";
    *values = *given;
  }
  for (int64_t &between : window.interior)
    --between;
  FailureOr<Dims> padding = getSourceAttr(source.op, "padding")
                                ? source.getIntegers("padding", 2 * rank)
                                : Dims(2 * rank);
  if (failed(padding))
    return failure();
  for (size_t dim = 0; dim < rank; ++dim)
    std::tie(window.low[dim], window.high[dim]) =
        std::pair((*padding)[2 * dim], (*padding)[2 * dim + 1]);
  return window;
}

Dims Window::getCounts(ArrayRef<int64_t> padded) const {
  Dims counts;
  for (auto [length, size, stride, dilation] :
       llvm::zip_equal(padded, sizes, strides, dilations))
    counts.push_back(
        ShapedType::isDynamic(length)
            ? length
            : scaleloom::divideCeil(
                  std::max<int64_t>(length - (size - 1) * dilation, 0),
                  stride));
  return counts;
}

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

LogicalResult sl::translateConvolution(SourceOp &source) {
  if (failed(source.expectCounts(2)) || failed(source.expectStatic()))
    return failure();
  const size_t rank = source.getShape().size();
  const std::string numbers = source.getText("dimension_numbers");
  StringRef text = numbers;
  Dims inputOrder = readOrder(text, rank, "b", "f"),
       kernelOrder = readOrder(text, rank, "o", "i"),
       resultOrder = readOrder(text, rank, "b", "f");
  if (rank < 3 || rank > 5 ||
      inputOrder.size() != source.getOperandShape(0).size() ||
      kernelOrder.size() != source.getOperandShape(1).size() ||
      inputOrder.empty() || kernelOrder.empty() || resultOrder.empty())
    return source.error() << "is supported with 1 to 3 spatial dimensions, and "
                             "dimension numbers that name each dimension once";
  for (ElementType type :
       {source.getOperandType(0), source.getOperandType(1), source.getType()})
    if (type != ElementType::F32 && type != ElementType::F16 &&
        type != ElementType::BF16)
      return source.error() << "is supported on f32, f16 and bf16";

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
  if (batchGroups->front() != 1)
    return source.error()
           << "is not supported with a 'batch_group_count' other than 1";
  if (kernel.back() * groups->front() != input.back() ||
      kernel[0] % groups->front() != 0)
    return source.error()
           << "needs its groups to divide its channels and its outputs";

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

  // K keeps the kernel's own order, and so its blocks of scales stay whole.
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
