//===- SlidingWindow.h - Windows of convolution and pooling -----*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SLIDINGWINDOW_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_SLIDINGWINDOW_H

#include "SourceOp.h"

namespace mlir::sl {

/// The window that a convolution, a reduce_window or a select_and_scatter
/// slides over its input.
struct Window {
  /// Reads the op's strides, padding and dilations. The last two arguments name
  /// the attributes of the dilations, and are empty if the op has none.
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
