//===- Attention.h - The attention block of a decoder -----------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_ATTENTION_H
#define SCALELOOM_LIB_MODELS_ATTENTION_H

#include "Linear.h"
#include "Rope.h"

namespace mlir::sl::models {

struct Attention {
  /// Reads the numbers and the size of the heads, and RoPE.
  static Attention read(Model &model, RopeSource source = {});
  /// Checks the sizes, sets the usual scale, and reads RoPE.
  static Attention get(Model &model, int64_t heads, int64_t keyHeads,
                       int64_t headSize, RopeSource source = {});

  /// The whole block, from its normalized input to its output projection.
  Value apply(Model &model, Value input) const;

  // The steps of `apply`, for families that differ between them.

  /// q, k and v, stored apart or as one. q has `queryRows` if that is given.
  LinearList findProjections(Model &model, int64_t queryRows = 0) const;
  /// From a projection to `[tokens, heads, size]`.
  Value splitHeads(Model &model, Value rows) const;
  /// Splits a projection into heads, normalizes them, and applies RoPE.
  Value makeQueries(Model &model, Value rows) const;
  Value makeKeys(Model &model, Value rows) const;
  /// Gives `[tokens, heads * size]`.
  Value attend(Model &model, Value queries, Value keys, Value values) const;
  Value projectOutput(Model &model, Value attended) const;

  int64_t heads = 0, keyHeads = 0, headSize = 0;
  Rope rope;
  double scale = 0;
  /// The sliding window, or 0 for none.
  int64_t window = 0;
  bool hasQkvBias = false, hasOutputBias = false, normalizesHeads = false,
       hasSinks = false;
};

/// Whether the present layer is a sliding one, by `layer_types` or GGUF's
/// pattern. Where there is no list, every `period`th layer is full.
bool isSlidingLayer(Model &model, int64_t period);

/// Whether `layer_types` gives the present layer `type`, and not full
/// attention; nothing if there is no such list.
std::optional<bool> hasLayerType(Model &model, StringRef type);

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_ATTENTION_H
