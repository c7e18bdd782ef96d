//===- Windows.h - Windows at computed positions ----------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_WINDOWS_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_WINDOWS_H

#include "SourceOp.h"

namespace mlir::sl {

/// An element of operand `operand`, of any integer type, as an index that is
/// kept far from overflow.
Value readIndex(IndexBuilder &at, const SourceOp &source, size_t operand,
                ValueRange position);

/// Checks that `window` fits in the first operand, where both sizes are static.
/// Inference has made the rest a condition of each call.
LogicalResult checkWindow(SourceOp &source, ArrayRef<int64_t> window);

/// What a `real_dynamic_slice` takes along one dimension, as far as that
/// follows from sizes and constants.
struct SliceRange {
  static SliceRange read(const SourceOp &source, size_t dim);

  std::optional<Extent> start, length;
};

/// The dimension numbers of a gather or a scatter. Both pair the operand with a
/// tensor of windows: the gather's result, or the scatter's updates.
class WindowMap {
public:
  using Index = SmallVector<Value>;
  using Dims = SmallVector<int64_t>;

  /// `names` are the attribute and its fields, in the order of the members.
  static FailureOr<WindowMap> read(SourceOp &source, ArrayRef<int64_t> windows,
                                   ArrayRef<StringRef> names);
  static FailureOr<WindowMap> readGather(SourceOp &source);
  static FailureOr<WindowMap> readScatter(SourceOp &source);

  /// The last place along `dim` of the operand at which a window can start.
  /// `windows` is the shape of the tensor of windows.
  Extent getLastStart(const SourceOp &source, ArrayRef<Extent> windows,
                      int64_t dim) const;

  /// Where the window at `step`, an index into `stepSizes`, starts in the
  /// operand.
  Index getStarts(IndexBuilder &at, const SourceOp &source,
                  ValueRange step) const;

  /// The dimensions of the tensor of windows that run within one window.
  Dims windowDims;
  /// The operand's dimensions that a window lacks, and those of its batch.
  Dims collapsedDims, batchDims;
  /// The batch's dimensions in the indices.
  Dims indexBatchDims;
  /// The operand's dimension for each element of an index vector.
  Dims indexedDims;
  int64_t vectorDim = 0;

  /// A window's size in each dimension of the operand, and the dimensions that
  /// it has.
  Dims sizes, keptDims;
  /// The other dimensions of the tensor of windows.
  Dims stepDims, stepSizes;
};

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_WINDOWS_H
