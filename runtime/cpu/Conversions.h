//===- Conversions.h - Quantize, dequantize and relayout ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_CPU_CONVERSIONS_H
#define SCALELOOM_RUNTIME_CPU_CONVERSIONS_H

#include "cpu/ScaledMatrix.h"
#include "cpu/Workspace.h"

namespace scaleloom::cpu {

/// Zeroes the first level's scales if their layout may have padding. Call it
/// before the scales are written.
void clearScalePadding(const ScaledMatrix &matrix);

ScratchSize getQuantizeScratchSize(const ScaledMatrix &input);

/// A format's global scale is `givenGlobal`, or if that is null is chosen from
/// the whole input. Padding is written as zero bytes.
void quantize(const ScaledMatrix &input, QuantizeRule rule,
              const uint8_t *givenGlobal, const ScaledMatrix &output,
              const Workspace &workspace);

void dequantize(const ScaledMatrix &input, const ScaledMatrix &output,
                const Workspace &workspace);

/// Copies the first level's scales into the layout of `output`, and zeroes its
/// padding.
void relayoutScales(const ScaledMatrix &input, const ScaledMatrix &output,
                    const Workspace &workspace);

/// Throws for an index outside a table of `rows`, and calls it `indexName`.
void checkIndices(const ScaledMatrix &indices, int64_t rows,
                  std::string_view indexName);

/// Copies the rows that `indices` names, after checking them. `output` has the
/// table's format, except that each row has its own scales (`Format::perRow`).
void gatherRows(const ScaledMatrix &table, bool inPanels,
                const ScaledMatrix &indices, std::string_view indexName,
                const ScaledMatrix &output, const Workspace &workspace);

} // namespace scaleloom::cpu

#endif // SCALELOOM_RUNTIME_CPU_CONVERSIONS_H
