//===- Tools.h - The commands of sl-weights ---------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// Each prints its findings to `out`, and throws an Error if it cannot go on.
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHT_TOOLS_TOOLS_H
#define SCALELOOM_RUNTIME_WEIGHT_TOOLS_TOOLS_H

#include "weight_tools/Rounder.h"

#include <functional>
#include <ostream>

namespace scaleloom::weights {

/// Returns the fault of each weight that cannot be read.
std::vector<std::string> inspect(const Checkpoint &checkpoint, bool asJson,
                                 std::ostream &out);

struct Findings {
  std::vector<std::string> faults, warnings;
};
Findings lint(const Checkpoint &checkpoint, int64_t ranks, ThreadPool &pool);

/// Writes float32. Returns how many values are NaN.
int64_t dequantize(const Weight &weight, const std::string &path,
                   ThreadPool &pool);

void quantize(const Checkpoint &checkpoint, const QuantizeOptions &options,
              const std::string &path, ThreadPool &pool, std::ostream &out);

void pack(const Checkpoint &checkpoint, const std::string &target,
          int64_t ranks, const std::string &path, ThreadPool &pool,
          std::ostream &out);

struct DiagnoseOptions {
  std::string tensor, input, observed;
  /// The relative error below which an output counts as reproduced.
  double tolerance = 0.02;
};
void diagnose(const Checkpoint &checkpoint, const DiagnoseOptions &options,
              ThreadPool &pool, std::ostream &out);

/// A buffer's sizes, and unless `element` is empty, the offset of each of its
/// fields. `layout` is "panels", "fragments" or the layout of the scales.
Json queryLayout(const Format &format, std::span<const int64_t> shape,
                 const std::string &layout, std::span<const int64_t> element);
/// The same for the text of a RecordLayout.
Json queryRecords(const std::string &layout, std::span<const int64_t> shape,
                  std::span<const int64_t> element);
/// Whether `queryLayout`, given the name of the tensor's own layout, describes
/// the bytes that the tensor has. A file may order or pad its codes otherwise.
bool isStoredAsQueried(const Tensor &tensor);

/// One of those, for a fixed layout and shape.
using LayoutQuery = std::function<Json(std::span<const int64_t> element)>;
/// Writes an SVG of the offsets of `field`, or of the scales if that is empty.
/// `marked` may name an element.
void drawLayout(const LayoutQuery &query, std::span<const int64_t> shape,
                std::string field, std::span<const int64_t> marked,
                std::ostream &out);

} // namespace scaleloom::weights

#endif // SCALELOOM_RUNTIME_WEIGHT_TOOLS_TOOLS_H
