//===- SlidingWindow.h - Windows of convolution and pooling -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SLIDINGWINDOW_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SLIDINGWINDOW_H

#include "SourceOp.h"

namespace mlir::sl {

/// Of a convolution or a reduce_window.
struct Window {
  static FailureOr<Window> read(SourceOp &source, ArrayRef<int64_t> sizes,
                                StringRef inputDilation,
                                StringRef windowDilation);
  /// How many windows fit along each dimension.
  SmallVector<int64_t> getCounts(ArrayRef<int64_t> padded) const;

  SmallVector<int64_t> sizes, strides, dilations;
  /// The input's padding.
  SmallVector<int64_t> low, high, interior;
};

/// Whether each window is one element along `dim`, and none is left out.
bool isTrivialWindow(const Window &window, size_t dim);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SLIDINGWINDOW_H
