//===- Rope.h - Rotary position embeddings ----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_ROPE_H
#define SCALELOOM_LIB_MODELS_ROPE_H

#include "Model.h"

namespace mlir::sl::models {

/// Where a family keeps the settings of a layer's RoPE.
struct RopeSource {
  /// Gemma has settings for each type of layer.
  enum Layers : uint8_t { All, Full, Sliding } layers = All;
  /// Whether the family may rotate only the start of a head.
  bool mayBePartial = false;
  /// Whether neighbours make a pair, and not the two halves.
  bool isInterleaved = false;
  /// Whether YaRN rounds the ends of its ramp, if a GGUF file does not say.
  bool truncatesInGguf = true;
};

struct Rope {
  /// Rotates `[tokens, heads, size]`.
  Value apply(Model &model, Value heads) const;

  Value frequencies;
  bool isInterleaved = false;
  /// How many of a head's elements are rotated.
  int64_t size = 0;
  /// The factor of both the sine and the cosine. `apply` leaves it out, since
  /// attention can take it into its scale.
  double magnitude = 1;
  /// What DeepSeek multiplies its scores by, under YaRN.
  double scoreFactor = 1;
};

Rope readRope(Model &model, int64_t headSize, RopeSource source = {});

} // namespace mlir::sl::models

#endif // SCALELOOM_LIB_MODELS_ROPE_H
