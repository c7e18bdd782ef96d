//===- MergeSort.h - A stable sort as parallel loops ------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Every loop computes each element of its result alone, so the same loops serve
// a CPU's threads, a GPU and the interpreter. Short runs are ordered by
// counting what precedes each element. Pairs of runs are then merged,
// in n log n steps. A dynamic length takes a network instead, of n log^2 n.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_MERGESORT_H
#define SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_MERGESORT_H

#include "Axis.h"

namespace mlir::sl {

struct SortOrder {
  /// Whether one element comes strictly before another. Each is a scalar of
  /// every tensor.
  function_ref<Value(IndexBuilder &, ValueRange, ValueRange)> precedes;
  /// No two elements are equal, so there are no ties to break.
  bool isDistinct = false;
};

/// Sorts `tensors` together, and gives the first `kept` elements of each row.
SmallVector<Value> createSort(const Axis &axis, ValueRange tensors,
                              const SortOrder &order, int64_t kept);

} // namespace mlir::sl

#endif // SCALELOOM_LIB_CONVERSION_STABLEHLOTOSL_MERGESORT_H
