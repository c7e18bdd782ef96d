//===- Llama.cpp - Llama, Mistral and Mixtral -----------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "Decoder.h"

using namespace mlir;
using namespace mlir::sl;
using namespace mlir::sl::models;

/// transformers ignores a Llama's `sliding_window`, and other engines apply it.
/// So we refuse a config.json in which it would make a difference.
static int64_t readLlamaWindow(Model &model) {
  Settings &settings = model.settings;
  const int64_t window = settings.getCountOrNone(kWindow);
  if (!window || settings.getType() != "llama")
    return window;
  if (window >= settings.peek(kContext, 2048))
    return 0;
  if (!settings.isGguf())
    settings.refuse(kWindow);
  return window;
}

static constexpr MlpNames kMixtralNames = {
    {"block_sparse_moe.experts.*.w1|mlp.experts.*.gate_proj", "ffn_gate_exps"},
    {"block_sparse_moe.experts.*.w3|mlp.experts.*.up_proj", "ffn_up_exps"},
    {"block_sparse_moe.experts.gate_up_proj|mlp.experts.gate_up_proj"},
    {"block_sparse_moe.experts.*.w2|block_sparse_moe.experts.down_proj|"
     "mlp.experts.down_proj|mlp.experts.*.down_proj",
     "ffn_down_exps"}};

static void buildLlama(Model &model) {
  Settings &settings = model.settings;
  const bool isLlama = settings.getType() == "llama";
  const bool isMixtral = settings.getType() == "mixtral" ||
                         settings.get({nullptr, "expert_count"}, 0) != 0;
  if (isMixtral)
    settings.setDefaults({{"rms_norm_eps", 1e-5},
                          {"rope_theta", 1e6},
                          {"num_key_value_heads", 8},
                          {"max_position_embeddings", 131072},
                          {"num_local_experts", 8},
                          {"num_experts_per_tok", 2}});
  else if (!isLlama)
    settings.setDefaults({{"sliding_window", 4096}});
  model.start();

  // GGUF's converter reorders the rows of q and k so that RoPE pairs
  // neighbours.
  Attention attention =
      Attention::read(model, {.isInterleaved = settings.isGguf()});
  attention.hasQkvBias = attention.hasOutputBias =
      isLlama && settings.getFlag({"attention_bias"});
  const bool hasMlpBias = isLlama && settings.getFlag({"mlp_bias"});
  const int64_t window = readLlamaWindow(model);

  Value hidden = applyLayers(model, embed(model), [&](Value x) {
    attention.window =
        hasLayerType(model, "sliding_attention").value_or(true) ? window : 0;
    x = model.add(x,
                  attention.apply(model, model.normalize(x, kAttentionNorm)));

    Value input = model.normalize(x, kMlpNorm);
    const Mlp mlp =
        Mlp::find(model, isMixtral ? kMixtralNames : kMlpNames,
                  settings.getCount(kMlpSize), readSilu(model), hasMlpBias);
    if (!isMixtral)
      return model.add(x, mlp.apply(model, input));
    Router router = Router::read(model);
    router.name = {"block_sparse_moe.gate|mlp.gate", "ffn_gate_inp"};
    return mlp.addMixture(model, x, input, router.apply(model, input));
  });
  model.finish(computeLogits(model, hidden));
}

const Family models::kLlama = {{"llama|mistral|mixtral", "llama"}, buildLlama};
