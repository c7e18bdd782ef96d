//===- Staging.h - Activations, in the form that a kernel reads -----------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Staging converts a row of activations into the values that its kernel
// multiplies. It is done once, and every panel of weights reads the result.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_STAGING_H
#define SCALELOOM_RUNTIME_CPU_STAGING_H

#include "cpu/Kernels.h"
#include "cpu/ScaledMatrix.h"

namespace scaleloom::cpu {

/// What the kernels need to know about a row, besides its values.
struct RowFacts {
  /// Multiplies the row's finished sums.
  double factor;
  ExponentRange range;
};

/// The bytes that `columns` staged values take.
int64_t getStagedBytes(const DotRecipe &recipe, int64_t columns);

/// The bytes of the totals of `columns` values. A dot has totals only if its
/// weights have an offset: see kernels/OffsetKernel.h.
int64_t getTotalsBytes(const DotRecipe &recipe, int64_t columns);

/// Where a row's RowFacts are: after its values and totals.
int64_t getFactsStart(const DotRecipe &recipe, int64_t columns);

/// The least stride for rows of `bytes`. It is an odd number of cache lines, so
/// that rows do not share cache sets.
int64_t getRowStride(int64_t bytes);

/// What `stageRow` writes, as items of a RecordLayout.
std::string spellStagedRow(const DotRecipe &recipe);

/// Writes one row as Segments or as floats, padded with zeros; then any totals;
/// then its RowFacts.
void stageRow(const DotRecipe &recipe, const ScaledMatrix &matrix, int64_t row,
              uint8_t *staged);

struct StagedMatrix {
  /// Read only for the rows that are summed in f64.
  ScaledMatrix source;
  uint8_t *data;
  int64_t stride;
  /// If the rows were sorted, the row of `source` that each came from.
  const int32_t *sourceRows = nullptr;

  int64_t getSourceRow(int64_t row) const {
    return sourceRows ? sourceRows[row] : row;
  }
  uint8_t *getRow(int64_t row) const { return data + row * stride; }
};

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_STAGING_H
