//===- ModelConfig.h - A decoder's hyperparameters --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_LIB_MODELS_MODELCONFIG_H
#define SCALELOOM_LIB_MODELS_MODELCONFIG_H

#include "weights/Checkpoint.h"

namespace scaleloom {

/// What the families name each weight. A layer's are `layer + index + "." +
/// name`.
struct WeightNames {
  const char *embedding, *norm, *output, *layer;
  const char *attentionNorm, *query, *key, *value, *queryNorm, *keyNorm,
      *attentionOutput;
  const char *mlpNorm, *gate, *up, *down;
};

struct ModelConfig {
  /// From `config.json`, or from GGUF's metadata. Throws, naming it, for
  /// another architecture or for a setting that we would not follow.
  static ModelConfig read(const Checkpoint &checkpoint);

  const WeightNames *names = nullptr;
  int64_t layers = 0, hiddenSize = 0, mlpSize = 0, heads = 0, keyHeads = 0,
          headSize = 0;
  /// Nothing where the tensors alone decide.
  std::optional<int64_t> vocabulary;
  std::optional<bool> hasQkvBias, hasOutputBias, hasMlpBias;
  bool mayTieEmbeddings = true, normalizesHeads = false;
  float epsilon = 0;

  /// The context that it was trained for.
  int64_t context = 0;
  /// The sliding window of each layer; 0 for none.
  std::vector<int64_t> windows;
  std::vector<float> ropeFrequencies;
  bool isRopeInterleaved = false;

  std::vector<std::string> warnings;
};

} // namespace scaleloom

#endif // SCALELOOM_LIB_MODELS_MODELCONFIG_H
