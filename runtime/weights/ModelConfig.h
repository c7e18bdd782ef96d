//===- ModelConfig.h - A decoder's hyperparameters --------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef SCALELOOM_RUNTIME_WEIGHTS_MODELCONFIG_H
#define SCALELOOM_RUNTIME_WEIGHTS_MODELCONFIG_H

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

  /// Whether it has a config at all, beyond a quantizer's.
  static bool isIn(const Checkpoint &checkpoint);

  /// The layers that hold the embedding and the output matrix. Of two that are
  /// tied, a checkpoint may keep either.
  std::pair<std::string, std::string>
  findEnds(const Checkpoint &checkpoint) const;

  std::string family;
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
  /// What those were computed from. The second is empty, or the kind of scaling
  /// and its numbers.
  double ropeBase = 0;
  Json ropeScaling = Json::object();
  bool isRopeInterleaved = false;

  std::vector<std::string> warnings;
};

/// What the activations of a quantized layer become unless the user says.
std::string_view getImpliedActivations(const Checkpoint &checkpoint,
                                       const Weight &weight);

/// Whether a tensor only serves to quantize activations or the cache, or holds
/// what the config gives. Leaving it out does not change the model.
bool isAuxiliary(std::string_view name);

} // namespace scaleloom

#endif // SCALELOOM_RUNTIME_WEIGHTS_MODELCONFIG_H
