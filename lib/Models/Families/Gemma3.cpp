//===- Gemma3.cpp - Gemma 3 -----------------------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Gemma.h"

#include <cmath>

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

static Attention readGemma3Attention(Model &model, bool isSliding) {
  Settings &settings = model.settings;
  Attention attention = Attention::read(
      model, {isSliding ? RopeSource::Sliding : RopeSource::Full});
  attention.window = isSliding ? settings.getCount(kWindow) : 0;
  attention.normalizesHeads = true;
  attention.hasQkvBias = attention.hasOutputBias =
      settings.getFlag({"attention_bias"});
  // GGUF does not store this. It is the head size, except in the 27B model.
  constexpr int64_t kLayersOf27B = 62;
  const int64_t usual = model.layers == kLayersOf27B
                            ? model.hiddenSize / attention.heads
                            : attention.headSize;
  attention.scale =
      1 / std::sqrt(settings.getNumber({"query_pre_attn_scalar"}, usual));
  return attention;
}

static void buildGemma3(Model &model) {
  Settings &settings = model.settings;
  gemma::setCommonDefaults(settings);
  settings.setDefaults({{"vocab_size", 262208},
                        {"num_hidden_layers", 26},
                        {"query_pre_attn_scalar", 256},
                        {"sliding_window", 4096}});
  model.hasZeroCentredNorms = true;
  model.start();
  const bool hasWindow = settings.getCountOrNone(kWindow) != 0;
  const int64_t period = settings.getCount({"sliding_window_pattern"}, 6);
  const Attention full = readGemma3Attention(model, false),
                  sliding = readGemma3Attention(model, hasWindow);

  Value hidden = model.scale(embed(model), std::sqrt(model.hiddenSize));
  hidden = applyLayers(model, hidden, [&](Value x) {
    Value y = (isSlidingLayer(model, period) ? sliding : full)
                  .apply(model, model.normalize(x, kAttentionNorm));
    x = model.add(x, model.normalize(y, gemma::kAfterAttention));
    y = Mlp::find(model, kMlpNames, settings.getCount(kMlpSize),
                  gemma::activate)
            .apply(model, model.normalize(x, gemma::kBeforeMlp));
    return model.add(x, model.normalize(y, gemma::kAfterMlp));
  });
  model.finish(gemma::computeCappedLogits(model, hidden));
}

const Family models::kGemma3 = {{"gemma3|gemma3_text", "gemma3"}, buildGemma3};
