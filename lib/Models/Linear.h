//===- Linear.h - Linear layers, and those of experts -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_LINEAR_H
#define SCALELOOM_LIB_MODELS_LINEAR_H

#include "Model.h"
#include "weights/Views.h"

namespace mlir::sl::models {

struct Linear;
using LinearList = SmallVector<Linear, 3>;

/// Rows of a stored matrix, or of each expert's.
struct Linear {
  /// Deals the rows out in runs of `widths`, over and over: q, k and v of one
  /// fused matrix, or with {1, 1} its even and odd rows.
  LinearList split(ArrayRef<int64_t> widths) const;
  /// The name of the view that has only these rows.
  std::string getView() const;
  int64_t getRows() const;

  /// The tensors' names. `bias` may be empty.
  std::string weight, bias;
  /// The rows of the stored matrix, before `slices` apply.
  int64_t storedRows = 0;
  SmallVector<scaleloom::RowSlice, 1> slices = {};
};

/// transformers' config says whether there is a bias. GGUF has one if it
/// stores one.
Linear findLinear(Model &model, Name name, int64_t rows, bool hasBias = false);

/// For each token, the experts that it goes to and their weights.
struct Routing {
  /// Multiplies each weight by its expert's entry of `factors`.
  void scaleBy(Model &model, Value factors);

  int64_t experts = 0;
  /// `[tokens, slots]`.
  Value ids, weights;
};

/// Applies each layer to `input`, narrowed as its weight's format asks. With
/// `routing` they are experts, and each result is `[tokens, slots, rows]`.
SmallVector<Value> project(Model &model, Value input, ArrayRef<Linear> siblings,
                           const Routing &routing = {});
Value project(Model &model, Value input, Name name, int64_t rows,
              bool hasBias = false);

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_LINEAR_H
