//===- SlidingWindow.cpp - Windows of convolution and pooling -------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "SlidingWindow.h"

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

bool sl::isTrivialWindow(const Window &window, size_t dim) {
  return window.sizes[dim] == 1 && window.strides[dim] == 1 &&
         window.low[dim] == 0 && window.high[dim] == 0 &&
         window.interior[dim] == 0;
}
